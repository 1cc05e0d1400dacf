"""Rate limits and outages. The waits are a hundredth of the real ones; `benchmarks/providers.py` has the times."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_eval.errors import BudgetExhausted, ProviderError
from ci_eval.models.base import Finish, Prompt
from ci_eval.models.http import pacer
from ci_eval.models.http.failures import Retry, classify
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from ci_eval.results import Spend
from ci_eval.run.progress import LineProgress
from tests.support.profiles import error
from tests.support.provider import Fail, in_turn

PROMPT = Prompt(text="def add(a, b):")


def ask_all(model, count):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda sample: model.complete(PROMPT, SampleId(draw=str(sample))).text, range(count)))


@pytest.mark.parametrize("trouble", [Fail(503), Fail(500), Fail(0), Fail(429)])
def test_an_outage_is_sat_out_and_loses_no_call(rig, monkeypatch, trouble):
    monkeypatch.setattr(pacer, "OUTAGE_SECONDS", 60)
    server = rig.serve(lambda call: trouble if 5 <= call.number < 17 else "ok")
    assert ask_all(rig.open(rig.hosted(server)), 30) == ["ok"] * 30
    assert {wait[:2] for wait in rig.waits} == {("coder", "rate limit" if trouble.status == 429 else "outage")}


def test_one_call_outlasts_its_retries_while_a_limit_lets_others_through(rig):
    server = rig.serve(lambda call: Fail(429) if call.number % 6 else "ok")
    assert ask_all(rig.open(rig.hosted(server, retries=1)), 12) == ["ok"] * 12


def test_calls_in_flight_settle_at_what_the_server_takes(rig):
    places = threading.Semaphore(2)

    def script(call):
        if not places.acquire(blocking=False):
            return Fail(429)
        time.sleep(0.02)
        places.release()
        return "ok"

    server = rig.serve(script)
    ask_all(rig.open(rig.hosted(server, concurrency=8)), 60)
    assert len(server.calls) < 90


def test_a_prompt_that_always_breaks_the_server_gets_only_its_retries(rig, monkeypatch):
    def script(call):
        if call.prompt != "bad":
            return "ok"
        model.complete(PROMPT, SampleId(draw=str(call.number)))
        return Fail(500)

    model = rig.open(rig.hosted(rig.serve(script), retries=2))
    monkeypatch.setattr(pacer, "OUTAGE_SECONDS", 60)
    with pytest.raises(ProviderError, match="failed 3 times"):
        model.complete(Prompt(text="bad"), USUAL_SAMPLE)


@pytest.mark.parametrize("trouble", [Fail(503), Fail(429, headers={"Retry-After": "100"})])
def test_with_no_retries_nothing_waits(rig, trouble):
    model = rig.open(rig.hosted(rig.serve(in_turn(trouble, "ok")), retries=0))
    with pytest.raises(ProviderError):
        model.complete(PROMPT, USUAL_SAMPLE)
    assert (model.complete(PROMPT, USUAL_SAMPLE).text, rig.waits) == ("ok", [])


def test_a_wait_ends_with_the_run(rig):
    with pytest.raises(BudgetExhausted, match="minutes"):
        rig.open(rig.hosted(rig.serve(Fail(429, headers={"Retry-After": "100"}))), minutes=0.005).complete(
            PROMPT, USUAL_SAMPLE
        )


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        (error(413, code="rate_limit_exceeded", message="Request too large. Please try again in 1m2.5s."), 62.5),
        (error(400, code="ThrottlingException", message="Too many tokens, please wait before trying again."), None),
        (error(403, type="rate_limit_error", retry_after=7), 7),
        (error(200, code=429, message="Please retry after 6 seconds."), 6),
        (
            error(500, status="RESOURCE_EXHAUSTED", message="Please retry in 17.3s.", details=[{"retryDelay": "17s"}]),
            17.3,
        ),
        (Fail(429, [{"error": {"details": [{"retryDelay": "31s"}]}}]), 31),
        (
            Fail(200, {"status": "failed", "error": {"code": "rate_limit_exceeded", "message": "Try again in 20ms"}}),
            0.02,
        ),
    ],
)
def test_a_limit_is_known_by_its_code_and_its_wait_is_read_from_the_body(answer, wait):
    failure = classify(answer.status, {}, answer.body, {})
    assert (failure.retry, failure.wait, failure.billed) == (Retry.LIMIT, wait, False)


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Please reduce the length of the messages or completion",
        "the request exceeds the available context size, try increasing it",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context "
        "length of only 4096 tokens",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).",
        "prompt token count of 9000 exceeds the limit of 8192",
        "invalid params, context window exceeds limit",
        "Your request exceeded model token limit: 8192",
        "Input is too long for requested model.",
        "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
    ],
)
@pytest.mark.parametrize("status", [200, 400, 500])
def test_an_overflow_is_known_however_it_is_worded(status, words):
    assert classify(status, {}, {"error": words}, {"max_tokens": 1}).finish is Finish.PROMPT_TOO_LONG


@pytest.mark.parametrize(
    "answer",
    [
        error(500, message="context deadline exceeded"),
        error(400, message="max_tokens is too large: 99999. This model supports at most 16384 completion tokens."),
        error(400, message="max_tokens: 200000 > 64000, which is the maximum allowed number of output tokens"),
        error(429, message="Request too large on tokens per min (TPM): Limit 30000, Requested 50000."),
        Fail(422, {"detail": [{"msg": "Extra inputs are not permitted", "input": "say: prompt is too long"}]}),
        Fail(200, {"choices": [{"text": "raise Error('prompt is too long')", "finish_reason": "abort"}]}),
    ],
)
def test_what_only_resembles_an_overflow_is_not_the_prompt_s_fault(answer):
    assert classify(answer.status, {}, answer.body, {"max_tokens": 1}).finish is None


def test_the_progress_line_shows_the_wait():
    lines = []
    progress = LineProgress(lines.append)
    progress.advance(1, 9, Spend())
    progress.wait("coder", "rate limit", 1800)
    assert lines[-1].startswith("1 of 9 answers judged")
    assert lines[-1].endswith(", waiting 30 min for coder's rate limit")
