"""Retries, deadlines, and failing fast."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.errors import BudgetExhausted, ProviderError
from ci_eval.models.base import Prompt
from ci_eval.models.http import pacer, transport
from ci_eval.models.http.failures import asked_wait, classify
from ci_eval.models.pricing.usage import read_usage
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from tests.support.provider import Fail, Provider, Say, in_turn

pytestmark = pytest.mark.slow

PROMPT = Prompt(text="def add(a, b):")


def error(status, **fields):
    return Fail(status, {"error": fields})


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "failure",
    [
        *map(Fail, (0, 408, 409, 429, 500, 529)),
        *(Fail(200, body) for body in ({}, [], b"<html>", b'{"choices": [', {"choices": []}, {"choices": None})),
        error(200, code=502),
        error(502, message="upstream: too many tokens, try later"),
        Fail(200, {"choices": [{"message": {"content": ""}, "finish_reason": None}], "usage": {"total_tokens": 20}}),
        Fail(200, {"choices": [{"text": "", "finish_reason": "error"}]}),
    ],
)
def test_what_may_pass_is_tried_again(rig, provider, failure):
    server = rig.serve(in_turn(failure, "ok"))
    assert rig.open(rig.hosted(server, provider=provider)).complete(PROMPT, USUAL_SAMPLE).text == "ok"
    assert rig.budget.spent.calls == len(server.calls) == 2


@pytest.mark.parametrize(
    ("failure", "calls", "lasting"),
    [
        (Fail(500, headers={"x-should-retry": "false"}), 1, False),
        (Fail(429, headers={"Retry-After": "3600"}), 1, False),
        (error(429, type="insufficient_quota"), 1, False),
        (error(429, code="project_spend_limit_exceeded"), 1, False),
        (error(400, message="Your credit balance is too low"), 1, False),
        (error(400, message="API key not valid"), 1, False),
        (error(400, message="try later"), 1, False),
        (error(200, code=402), 1, False),
        (Fail(401), 1, False),
        (Fail(404, b"no such page"), 1, False),
        (error(404, code="model_not_found"), 1, True),
        (error(404, type="not_found_error", message="model: small"), 1, True),
        (Fail(410), 1, True),
        (error(400, code="unsupported_parameter", message="use max_completion_tokens"), 1, True),
        (error(400, message="max_tokens is too large"), 1, True),
    ],
)
def test_only_a_retired_model_or_rejected_settings_are_lasting(rig, failure, calls, lasting):
    server = rig.serve(failure)
    with pytest.raises(ProviderError) as caught:
        rig.open(rig.hosted(server)).complete(PROMPT, USUAL_SAMPLE)
    assert (len(server.calls), caught.value.lasting) == (calls, lasting)


def test_retry_after_is_honoured(rig):
    times = []

    def script(call):
        times.append(time.monotonic())
        return "ok" if call.number else Fail(429, headers={"Retry-After": "0.3"})

    rig.open(rig.hosted(rig.serve(script))).complete(PROMPT, USUAL_SAMPLE)
    assert times[1] - times[0] >= 0.3


def test_each_form_of_a_wait_is_read():
    assert asked_wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 900 < asked_wait({"retry-after": formatdate(time.time() + 1000, usegmt=True)}) <= 1000
    assert {asked_wait({"retry-after": value}) for value in ("soon", "-1", "nan", "")} == {None}


@pytest.mark.parametrize(("failure", "most"), [(Fail(503), 24), (Fail(429), 32), (Fail(401), 1), (Fail(400), 8)])
def test_a_server_that_keeps_failing_is_left_alone(rig, failure, most):
    server = rig.serve(failure)
    model = rig.open(rig.hosted(server))
    for sample in range(200):
        with pytest.raises(ProviderError, match=str(failure.status)):
            model.complete(PROMPT, SampleId(draw=str(sample)))
    assert len(server.calls) <= most


def test_a_server_that_recovers_is_used_again(rig, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pacer, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + now[0]))
    server = rig.serve(in_turn(*[Fail(503)] * 8, "ok"))
    model = rig.open(rig.hosted(server, retries=0))
    for _ in range(10):
        with pytest.raises(ProviderError):
            model.complete(PROMPT, USUAL_SAMPLE)
    assert len(server.calls) == 8
    now[0] += 60
    assert model.complete(PROMPT, USUAL_SAMPLE).text == "ok"


def test_a_few_bad_prompts_do_not_stop_the_others(rig):
    model = rig.open(rig.hosted(rig.serve(lambda call: Fail(500) if call.prompt == "bad" else "ok")))
    for sample in "01":
        with pytest.raises(ProviderError):
            model.complete(Prompt(text="bad"), SampleId(draw=sample))
        assert model.complete(PROMPT, SampleId(draw=sample)).text == "ok"


@pytest.mark.parametrize("answer", [Say("late", delay=600), Fail(200, b" " * 100_000, trickle=0.01)])
def test_the_time_limit_is_for_the_whole_call_and_costs_the_reservation(rig, answer):
    entry = rig.hosted(rig.serve(answer), timeout=0.2, retries=0)
    with pytest.raises(ProviderError, match=r"no reply within 0\.2 seconds"):
        rig.open(entry).complete(PROMPT, USUAL_SAMPLE)
    assert rig.budget.spent.calls == 1
    assert rig.budget.spent.usd == rig.read(entry).worst_cost(PROMPT).usd


def test_an_endless_reply_is_refused(rig, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(ProviderError, match="the reply is over"):
        rig.open(rig.hosted(rig.serve("x" * 2000))).complete(PROMPT, USUAL_SAMPLE)


def test_a_server_that_is_down_costs_no_money(rig):
    with Provider() as server:
        entry = rig.hosted(server)
    with pytest.raises(ProviderError, match="no connection"):
        rig.open(entry).complete(PROMPT, USUAL_SAMPLE)
    assert rig.budget.spent.usd == 0 < rig.budget.spent.calls


def test_a_call_in_flight_does_not_hold_up_a_stopped_run(rig):
    entry = rig.hosted(rig.serve(lambda call: rig.budget.stop("interrupted") or Say(delay=3600)))
    with pytest.raises(BudgetExhausted, match="interrupted"):
        rig.open(entry).complete(PROMPT, USUAL_SAMPLE)
    assert rig.budget.spent.usd == rig.read(entry).worst_cost(PROMPT).usd


def test_a_call_ends_with_the_cap_in_minutes(rig):
    with pytest.raises(BudgetExhausted, match="minutes"):
        rig.open(rig.hosted(rig.serve(Say(delay=3600))), minutes=0.005).complete(PROMPT, USUAL_SAMPLE)


def test_calls_run_side_by_side_up_to_the_concurrency(rig):
    together = threading.Barrier(3, timeout=120)
    server = rig.serve(lambda call: Say(str(together.wait()), delay=0.02))
    model = rig.open(rig.hosted(server, concurrency=3))
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda sample: model.complete(PROMPT, SampleId(draw=str(sample))), range(12)))
    assert server.most_at_once == 3


KEYS = ["choices", "message", "content", "text", "usage", "prompt_tokens", "completion_tokens", "error", "code", "type"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@given(st.integers(100, 599), ANY_JSON)
def test_any_reply_is_classified_and_no_count_is_negative(status, reply):
    assert classify(status, {}, reply, {"seed": 1}).message
    usage = read_usage(reply)
    assert usage is None or (usage.input > 0 and usage.output >= 0)
