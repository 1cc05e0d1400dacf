"""Whose doing a reply's end is, and room for a model that reasons."""

import json

import pytest

from ci_eval.errors import ProviderError
from ci_eval.models.base import Finish, Prompt
from ci_eval.models.diagnose import warnings_on
from ci_eval.models.providers.hosted import REASONING_MAX_TOKENS
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from tests.support.profiles import Profile, error
from tests.support.provider import Fail, Say, in_turn

PROMPT = Prompt(text="def add(a, b):")
APIS = [{}, {"api": "responses"}, {"provider": "anthropic"}]


def rewrite_stored(rig, kind, **fields):
    [key] = rig.cache.keys(kind)
    rig.cache.put(kind, key, rig.cache.get(kind, key) | fields)


def without_limit(entry):
    return {key: value for key, value in entry.items() if key != "max_tokens"}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("ending", ["abort", "insufficient_system_resource", "cancelled", "never_heard_of"])
def test_a_reply_that_the_server_ended_is_paid_for_but_neither_judged_nor_kept(rig, api, ending):
    server = rig.serve(Say("def ad", ending=ending))
    with pytest.raises(ProviderError, match=ending):
        rig.open(rig.hosted(server, retries=0, **api)).complete(PROMPT, USUAL_SAMPLE)
    assert rig.budget.spent.usd == server.bill.usd
    server.script = "whole"
    assert rig.open(rig.hosted(server, **api)).complete(PROMPT, USUAL_SAMPLE).text == "whole"


def test_gemini_s_recitation_is_a_refusal(rig):
    server = rig.serve(Fail(200, {"choices": [{"finish_reason": "content_filter: RECITATION", "index": 0}]}))
    assert rig.open(rig.hosted(server)).complete(PROMPT, USUAL_SAMPLE).finish is Finish.REFUSED


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("text", ["", "I will write it now."])
def test_an_answer_may_come_as_a_tool_call_s_argument(rig, api, text):
    call = ("submit", {"why": "Because a sum is what was asked for.", "body": "return a + b"})
    assert (
        rig.open(rig.hosted(rig.serve(Say(text, tool=call)), **api)).complete(PROMPT, USUAL_SAMPLE).text
        == "return a + b"
    )


def test_a_tool_call_that_was_stored_as_empty_is_read_again_for_free(rig):
    entry = rig.hosted(server := rig.serve(Say(tool=("submit", {"code": "a + b"}))))
    rig.open(entry).complete(PROMPT, USUAL_SAMPLE)
    rewrite_stored(rig, "exchange", text="")
    assert (rig.open(entry).complete(PROMPT, USUAL_SAMPLE).text, len(server.calls)) == ("a + b", 1)


def test_the_responses_api_gets_its_own_fields(rig):
    server = rig.serve()
    rig.open(rig.hosted(server, api="responses")).complete(Prompt(text="now", system="be brief"), USUAL_SAMPLE)
    turns = [{"role": "user", "content": "now"}]
    sent = {"model": "small", "max_output_tokens": 32, "input": turns, "instructions": "be brief", "store": False}
    assert (server.calls[0].path, server.calls[0].body) == ("/v1/responses", sent)


def test_the_wrong_api_is_named_with_its_fix(rig):
    server = rig.serve(
        error(404, message="This model is only supported in v1/responses and not in v1/chat/completions.")
    )
    with pytest.raises(ProviderError, match="set `api: responses`"):
        rig.open(rig.hosted(server)).complete(PROMPT, USUAL_SAMPLE)


def test_the_default_limit_grows_for_a_model_that_reasons_and_each_reply_replays(rig):
    server = rig.serve(Profile(lambda call: f"x = {call.number}"))
    entry = without_limit(rig.hosted(server))
    model = rig.open(entry)
    first = [model.complete(PROMPT, SampleId(draw=sample)).text for sample in "01"]
    assert [call.body["max_tokens"] for call in server.calls] == [1024, REASONING_MAX_TOKENS, REASONING_MAX_TOKENS]
    model = rig.open(entry)
    assert [model.complete(PROMPT, SampleId(draw=sample)).text for sample in "10"] == first[::-1] == ["x = 2", "x = 1"]


def test_a_limit_that_the_user_wrote_is_kept_to(rig):
    entry = rig.hosted(server := rig.serve(Profile(lambda call: "x")), max_tokens=1024)
    assert (rig.open(entry).complete(PROMPT, USUAL_SAMPLE).finish, len(server.calls)) == (Finish.TRUNCATED, 1)
    assert rig.read(entry).parts != rig.read(without_limit(entry)).parts


def test_a_context_with_no_room_for_the_larger_limit_leaves_the_reply_starved(rig):
    server = rig.serve(in_turn(Say(truncated=True), error(400, code="context_length_exceeded")))
    assert rig.open(without_limit(rig.hosted(server))).complete(PROMPT, USUAL_SAMPLE).finish is Finish.TRUNCATED


def test_a_temperature_that_the_user_wrote_is_never_dropped(rig):
    server = rig.serve(error(400, code="unsupported_value", param="temperature"))
    with pytest.raises(ProviderError) as caught:
        rig.open(rig.hosted(server, params={"temperature": 0})).complete(PROMPT, USUAL_SAMPLE)
    assert (caught.value.lasting, len(server.calls)) == (True, 1)


@pytest.mark.parametrize(
    ("entry", "fixes"),
    [
        ({"model": "gpt-5-mini", "max_tokens": 128}, ["`max_tokens`"]),
        ({"model": "claude-sonnet-5", "provider": "anthropic", "max_tokens": 1024}, ["`max_tokens`"]),
        ({"model": "mine", "max_tokens": 128, "params": {"reasoning_effort": "high"}}, ["`max_tokens`"]),
        ({"model": "gpt-5-codex"}, ["`api: responses`"]),
        ({"model": "o3-pro", "max_tokens": 64}, ["`max_tokens`", "`api: responses`"]),
        ({"model": "gpt-4.1", "api": "completions"}, ["`api: chat`"]),
        ({"model": "gpt-5-codex", "api": "responses", "max_tokens": 4096}, []),
        ({"model": "openai/gpt-5-codex", "base_url": "https://openrouter.ai/api/v1"}, []),
        ({"model": "gpt-5.1", "max_tokens": 128, "params": {"reasoning_effort": "none"}}, []),
        *(
            ({"model": name, "max_tokens": 128}, [])
            for name in ("gpt-4o", "claude-haiku-4-5", "claude-3-5-sonnet", "qwen3-coder")
        ),
    ],
)
def test_doctor_warns_of_a_small_limit_and_of_the_wrong_api(rig, entry, fixes):
    warnings = list(warnings_on(rig.read({"provider": "openai"} | entry)))
    assert len(warnings) == len(fixes), json.dumps(warnings)
    assert all(fix in warning for fix, warning in zip(fixes, warnings, strict=True))
