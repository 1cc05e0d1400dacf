"""Prices, and the bound that keeps a run under its cap."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cap import run_once
from ci_eval.errors import BudgetExhausted, ConfigError, ProviderError
from ci_eval.models.base import Prompt
from ci_eval.models.http import wires
from ci_eval.models.pricing.prices import listed_price
from ci_eval.models.pricing.tariff import usd_of
from ci_eval.models.pricing.usage import Usage, read_usage
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from tests.support.provider import Fail, Say, in_turn

pytestmark = pytest.mark.slow

PROMPT = Prompt(text="def add(a, b):")
MINI = {"provider": "openai", "model": "gpt-4.1-mini"}
LOCAL = {"provider": "openai", "model": "gpt-4.1-mini", "base_url": "http://127.0.0.1:1/v1"}
PAID = LOCAL | {"price": {"input": 7, "output": 7}}


@pytest.mark.parametrize("seed", range(3))
def test_a_hostile_server_never_bills_more_than_the_cap(seed, tmp_path):
    run = run_once(seed, tmp_path)
    assert 0 < round(run.billed, 9) <= round(run.counted, 9) <= run.cap
    assert run.stopped_by_cap


@pytest.mark.parametrize(
    "usage",
    [None, {}, {"prompt_tokens": 3}, {"prompt_tokens": -3, "completion_tokens": 1}]
    + [{"prompt_tokens": count, "completion_tokens": count} for count in ("3", 0, True, None)],
)
def test_usage_that_is_missing_or_absurd_costs_the_whole_reservation(rig, usage):
    entry = rig.hosted(rig.serve(Fail(200, {"choices": [{"text": "a"}], "usage": usage})))
    reply = rig.open(entry).complete(PROMPT, USUAL_SAMPLE)
    assert reply.cost.usd == rig.budget.spent.usd == rig.read(entry).worst_cost(PROMPT).usd > 0


def test_a_rate_limit_is_free_but_a_server_error_may_be_billed(rig):
    entry = rig.hosted(rig.serve(in_turn(Fail(429), Fail(500), Say("a", tokens=(3, 4)))))
    assert rig.open(entry).complete(PROMPT, USUAL_SAMPLE).cost.tokens == 7
    assert rig.budget.spent.tokens == 7 + rig.read(entry).worst_cost(PROMPT).tokens


def test_reasoning_that_is_counted_only_in_the_total_is_paid_for():
    usage = {
        "prompt_tokens": 5,
        "completion_tokens": 2,
        "total_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 9},
    }
    assert read_usage({"usage": usage}) == Usage(5, 15, cache_read=5, reasoning=13)


@pytest.mark.parametrize(
    ("params", "output"),
    [
        ({}, 10),
        ({"n": 5}, 50),
        ({"best_of": 7}, 70),
        ({"max_completion_tokens": 900}, 900),
        ({"n_predict": 900}, 900),
        ({"parameters": {"max_new_tokens": 20, "best_of": 2}}, 40),
        ({"options": {"num_predict": 30}}, 30),
        ({"prompt": ["a", "b", "c"]}, 30),
        ({"prediction": "x" * 98}, 110),
    ],
)
def test_every_field_that_raises_the_cost_is_reserved_for(params, output):
    assert wires.worst_usage({"max_tokens": 10, **params}, wires.OPENAI).output == output


@given(st.text())
def test_the_bound_holds_for_a_tokenizer_of_single_bytes(text):
    assert wires.worst_usage({"prompt": text, "max_tokens": 1}, wires.OPENAI).input > len(text.encode())


def test_a_call_that_does_not_fit_is_not_sent(rig):
    server = rig.serve()
    with pytest.raises(BudgetExhausted, match="does not fit"):
        rig.open(rig.hosted(server, params={"n": 100}), usd=0.001).complete(PROMPT, USUAL_SAMPLE)
    assert not server.calls


def test_a_server_that_ignores_the_limit_is_not_called_again(rig):
    server = rig.serve(Say("long", tokens=(5, 500)))
    model = rig.open(rig.hosted(server), usd=1)
    assert model.complete(PROMPT, USUAL_SAMPLE).cost.tokens == 505
    with pytest.raises(ProviderError, match="500 tokens under a limit of 32"):
        model.complete(PROMPT, SampleId(draw="1"))
    assert len(server.calls) == 1


def test_what_a_server_adds_to_a_prompt_is_reserved_for_once_seen(rig):
    server = rig.serve(Say("a", tokens=(1000, 1)))
    model = rig.open(rig.hosted(server), tokens=1900)
    model.complete(PROMPT, USUAL_SAMPLE)
    with pytest.raises(BudgetExhausted):
        model.complete(PROMPT, SampleId(draw="1"))
    assert server.bill.tokens == 1001


def test_an_unknown_price_is_an_error_only_under_a_money_cap(rig):
    with pytest.raises(ConfigError, match="price: free"):
        rig.open(LOCAL, usd=1)
    assert rig.open(LOCAL, tokens=5).description == "gpt-4.1-mini"


AZURE, BEDROCK = "https://a.openai.azure.com/openai/v1", "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1"


@pytest.mark.parametrize(
    ("url", "listed", "alike"),
    [
        (AZURE, "o4-mini-2025-04-16", "o4-mini-deep-research"),
        ("https://api.openai.com/v1", "gpt-5-nano-2025-08-07", "gpt-5-nano-pro"),
        ("https://api.openai.com/v1", "ft:gpt-4o-2024-08-06:acme::a1", "ft:gpt-3.5-turbo-16k:acme::a1"),
        ("https://api.anthropic.com/v1", "claude-opus-4-1-20250805", "claude-opus-4-10"),
        (BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "us-gov.anthropic.claude-3-haiku-20240307-v1:0"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-2.5-pro", "gemini-2.5-pro-deep-think"),
    ],
)
def test_a_name_that_only_resembles_a_listed_one_has_no_price(url, listed, alike):
    assert listed_price(url, listed).usd(Usage(1000, 0)) > 0
    assert listed_price(url, alike) is None


def test_a_host_that_only_starts_like_a_providers_has_no_price():
    assert listed_price("https://api.openai.com.gateway.example/v1", "gpt-4.1") is None


def test_a_deployment_is_charged_as_the_model_that_answers_if_that_costs_more():
    price, served = listed_price(AZURE, "gpt-4.1-mini"), ("gpt-4.1-2025-04-14", "gpt-4.1-nano", "unlisted")
    assert [usd_of({"model": each}, Usage(10**6, 0), price) for each in served] == [2, 0.4, 0.4]


def test_the_worst_case_has_the_second_call_of_a_model_that_reasons_past_the_default_limit(rig):
    usual, small, large = (
        rig.read(MINI | each).worst_cost(PROMPT) for each in ({}, {"max_tokens": 1024}, {"max_tokens": 8192})
    )
    assert usual == small + large


def test_listed_prices_follow_the_tier_and_the_size_of_the_prompt(rig):
    assert listed_price("https://api.openai.com/v1", "gpt-4.1-mini").usd(Usage(10**6, 10**6)) == 2
    assert listed_price("https://api.openai.com/v1", "no-such-model") is None
    plain, hurried = (
        rig.read(MINI | {"params": each}).worst_cost(PROMPT) for each in ({}, {"service_tier": "priority"})
    )
    assert hurried.usd > 1.5 * plain.usd
    tiered = listed_price("https://api.anthropic.com/v1", "claude-sonnet-4-5")
    assert tiered.most_usd(Usage(400_000, 0)) > 5 * tiered.most_usd(Usage(100_000, 0))


@pytest.mark.parametrize(
    ("base", "head", "rate", "noted"),
    [
        (LOCAL | {"price": {"input": 7, "output": 7}}, LOCAL | {"price": "free"}, 7, False),
        (LOCAL | {"price": {"input": 7, "output": 7}}, LOCAL, 7, False),
        (MINI, MINI | {"price": "free"}, 0.4, False),
        (MINI | {"price": "free"}, MINI | {"model": "gpt-4.1", "price": "free"}, 2, False),
        (MINI | {"price": "free"}, MINI | {"params": {"service_tier": "priority"}, "price": "free"}, 0.7, False),
        (PAID, LOCAL | {"price": "free", "params": {"service_tier": "priority"}}, 17.5, False),
        (PAID, LOCAL | {"price": "free", "params": {"service_tier": "flex"}}, 7, False),
        (PAID, LOCAL | {"price": "free", "params": {"speed": "fast", "route": "b"}}, 42, False),
        (PAID | {"params": {"service_tier": "flex"}}, LOCAL | {"price": "free"}, 14, False),
        (MINI | {"price": PAID["price"]}, MINI | {"params": {"service_tier": "priority"}}, 17.5, False),
        (PAID, LOCAL | {"prices": {"gpt-4.1-mini": "free"}}, 7, False),
        (LOCAL | {"model": "a", "prices": {"gpt-4.1-mini": PAID["price"]}}, LOCAL | {"price": "free"}, 7, False),
        (MINI, LOCAL | {"price": {"input": 3, "output": 3}}, 3, True),
    ],
)
def test_a_change_cannot_set_its_own_price_where_another_is_known(rig, base, head, rate, noted):
    priced, note = rig.read(head).priced_by((rig.read({"provider": "ngram"}), rig.read(base, "old")))
    assert priced.service.price({}).usd(Usage(1000, 0)) == pytest.approx(rate / 1000)
    assert bool(note) == noted
    assert priced.settings == rig.read(head).settings


@pytest.mark.parametrize(
    ("say", "entry", "usd"),
    [
        ({"markup": 3, "states_cost": True}, {}, 9),
        ({"markup": 0.1, "states_cost": True}, {"price": "free"}, 0.3),
        ({"counts": {"cost": 1e-6, "is_byok": True, "cost_details": {"upstream_inference_cost": 4e-6}}}, {}, 5),
        ({"counts": {"cost": -1}}, {}, 3),
        ({"fields": {"service_tier": "priority"}}, {}, 7.5),
        ({"fields": {"service_tier": "flex"}}, {}, 1.5),
        ({"fields": {"service_tier": "flex"}}, {"params": {"service_tier": "flex"}}, 3),
        ({"fields": {"service_tier": "default"}}, {"params": {"service_tier": "flex"}}, 6),
        ({"counts": {"prompt_cache_hit_tokens": 1}}, {"price": {"input": 1, "output": 2, "cache_read": 0.1}}, 2.1),
    ],
)
def test_a_call_is_settled_by_what_the_reply_says_of_its_bill(rig, say, entry, usd):
    reply = rig.open(rig.hosted(rig.serve(Say("a", tokens=(1, 1), **say)), **entry)).complete(PROMPT, USUAL_SAMPLE)
    assert reply.cost.usd == rig.budget.spent.usd == pytest.approx(usd / 10**6)


def test_listed_prices_know_the_served_tier_and_each_kind_of_cached_token():
    standard, million = listed_price("https://api.openai.com/v1", "gpt-5"), Usage(10**6, 0)
    assert [standard.at_tier(tier).usd(million) for tier in ("flex", "default", "priority")] == [0.625, 1.25, 2.5]
    claude = listed_price("https://api.anthropic.com/v1", "claude-sonnet-5")
    kinds = [Usage(10**6, 0, 10**6), Usage(10**6, 0, 0, 10**6), Usage(10**6, 0, 0, 10**6, 10**6)]
    assert [claude.usd(each) for each in kinds] == [0.2, 2.5, 4]


@pytest.mark.parametrize(
    ("say", "entry"),
    [
        (Say("a", tokens=(100, 32), markup=10, states_cost=True), {}),
        (Say("a", tokens=(100, 32), markup=10, states_cost=True), {"price": "free"}),
        (Say("a", tokens=(100, 800), reasoning=790), {}),
    ],
)
def test_a_reservation_that_proved_low_is_raised(rig, say, entry):
    model = rig.open(rig.hosted(server := rig.serve(say), **entry), usd=0.01)
    with pytest.raises(BudgetExhausted):
        for sample in range(20):
            model.complete(PROMPT, SampleId(draw=str(sample)))
    assert 0.005 < server.bill.usd <= 0.01


def test_a_gateway_s_ceiling_on_the_price_is_reserved_from_the_first_call(rig):
    entry = rig.hosted(server := rig.serve(), params={"provider": {"max_price": {"prompt": 100, "completion": 100}}})
    with pytest.raises(BudgetExhausted):
        rig.open(entry, usd=0.01).complete(PROMPT, USUAL_SAMPLE)
    assert not server.calls
