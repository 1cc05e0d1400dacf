"""What `openai` and `anthropic` send, and how they read what comes back."""

import pytest

from ci_eval.errors import ConfigError, MissingKeyError, ProviderError
from ci_eval.models.base import Finish, InfillContext, Prompt
from ci_eval.models.diagnose import describe_price, probe
from ci_eval.models.sample_id import USUAL_SAMPLE
from tests.support.provider import Fail, Say

PROMPT = Prompt(text="def add(a, b):")
GAP = InfillContext(prefix="x = ", suffix="\ny", path="a.py", language="python", related=(("b.py", "z"),))


def chat(message, reason="stop", **more):
    return Fail(200, {"choices": [{"message": message, "finish_reason": reason}], **more})


def test_chat_sends_only_what_was_configured(rig):
    server = rig.serve()
    prompt = Prompt(text="now", system="be brief", history=(("user", "a"), ("assistant", "b")))
    rig.open(rig.hosted(server, params={"seed": 3})).complete(prompt, USUAL_SAMPLE)
    turns = [("system", "be brief"), ("user", "a"), ("assistant", "b"), ("user", "now")]
    messages = [{"role": role, "content": text} for role, text in turns]
    assert server.calls[0].path == "/v1/chat/completions"
    assert server.calls[0].body == {"model": "small", "max_tokens": 32, "seed": 3, "messages": messages}
    assert server.calls[0].headers["authorization"] == f"Bearer {rig.key}"


@pytest.mark.parametrize(
    ("entry", "path", "fields"),
    [
        ({"api": "completions"}, "/v1/completions", {"prompt": "text", "max_tokens": 32}),
        (
            {"api": "infill"},
            "/infill",
            {"input_prefix": "x = ", "input_suffix": "\ny", "n_predict": 32}
            | {"input_extra": [{"filename": "b.py", "text": "z"}]},
        ),
        (
            {"api": "infill", "infill": "suffix"},
            "/v1/completions",
            {"prompt": "x = ", "suffix": "\ny", "max_tokens": 32},
        ),
        (
            {"api": "infill", "infill": "mistral"},
            "/v1/fim/completions",
            {"prompt": "x = ", "suffix": "\ny", "max_tokens": 32},
        ),
    ],
)
def test_each_api_has_its_route_and_fields(rig, entry, path, fields):
    server = rig.serve(Say("1", truncated=True, tokens=(5, 7)))
    reply = rig.open(rig.hosted(server, **entry)).complete(Prompt(text="text", gap=GAP), USUAL_SAMPLE)
    assert (server.calls[0].path, server.calls[0].body) == (path, {"model": "small", **fields})
    assert (reply.text, reply.finish, reply.cost.tokens) == ("1", Finish.TRUNCATED, 12)


@pytest.mark.parametrize("version", ["", "/v1", "/v1/"])
def test_anthropic_uses_its_own_api(rig, version):
    server = rig.serve()
    model = rig.open(rig.hosted(server, provider="anthropic", base_url=server.origin + version))
    model.complete(Prompt(text="now", system="be brief", temperature=1.4), USUAL_SAMPLE)
    call = server.calls[0]
    assert call.path == "/v1/messages"
    assert (call.body["system"], call.body["temperature"], call.prompt) == ("be brief", 1, "now")
    assert (call.headers["x-api-key"], call.headers["anthropic-version"]) == (rig.key, "2023-06-01")
    assert "authorization" not in call.headers


def test_anthropic_thinking_is_not_the_answer_and_cached_tokens_are_paid_for(rig):
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 20}
    content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    server = rig.serve(Fail(200, {"content": content, "stop_reason": "end_turn", "usage": usage}))
    reply = rig.open(rig.hosted(server, provider="anthropic")).complete(PROMPT, USUAL_SAMPLE)
    assert (reply.text, reply.cost.tokens, reply.cost.usd) == ("ab", 33, 55e-6)


@pytest.mark.parametrize(
    ("entry", "limits"),
    [
        ({}, {"max_completion_tokens": 1024}),
        ({"base_url": "https://x.openai.azure.com/openai/v1/"}, {"max_completion_tokens": 1024}),
        ({"base_url": "https://api.openai.com.example.invalid/v1"}, {"max_tokens": 1024}),
        ({"max_tokens_field": "max_tokens", "max_tokens": 5}, {"max_tokens": 5}),
        ({"params": {"max_tokens": 9}}, {"max_tokens": 9}),
        (
            {"base_url": "http://127.0.0.1:1/v1", "params": {"max_completion_tokens": 9}},
            {"max_tokens": 9, "max_completion_tokens": 9},
        ),
    ],
)
def test_the_limit_goes_in_a_field_that_the_server_obeys(rig, entry, limits):
    body = rig.read({"provider": "openai", "model": "m", **entry}).request(PROMPT)
    assert {key: value for key, value in body.items() if key.startswith("max")} == limits


def test_a_query_in_the_url_is_kept(rig):
    server = rig.serve()
    rig.open(rig.hosted(server, base_url=f"{server.url}/?api-version=1")).complete(PROMPT, USUAL_SAMPLE)
    assert server.calls[0].path == "/v1/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("answer", "text", "finish"),
    [
        (chat({"content": None}, "length"), "", Finish.TRUNCATED),
        (chat({"content": None, "refusal": "No."}), "No.", Finish.REFUSED),
        (chat({}, "content_filter"), "", Finish.REFUSED),
        (chat({"content": None}, "tool_calls"), "", Finish.COMPLETE),
        (chat({"content": [{"type": "thinking"}, {"type": "text", "text": "a"}]}), "a", Finish.COMPLETE),
        (chat({"content": "half \ud83d"}), "half ?", Finish.COMPLETE),
        (Fail(400, {"error": {"code": "context_length_exceeded"}}), "", Finish.PROMPT_TOO_LONG),
        (Fail(400, {"error": {"message": "prompt is too long: 9 > 8"}}), "", Finish.PROMPT_TOO_LONG),
        (Fail(400, {"error": {"type": "exceed_context_size_error"}}), "", Finish.PROMPT_TOO_LONG),
        (Fail(413, b"<html>"), "", Finish.PROMPT_TOO_LONG),
        (Fail(400, {"error": {"code": "content_filter"}}), "", Finish.REFUSED),
    ],
)
def test_what_the_subject_causes_is_a_reply(rig, answer, text, finish):
    server = rig.serve(answer)
    reply = rig.open(rig.hosted(server)).complete(PROMPT, USUAL_SAMPLE)
    assert (reply.text, reply.finish, len(server.calls)) == (text, finish, 1)


def test_variables_of_the_openai_client_reach_no_server(rig, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private")
    other, server = rig.serve(), rig.serve()
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    rig.open(rig.hosted(server, api_key_env=None)).complete(PROMPT, USUAL_SAMPLE)
    assert "private" not in str(server.calls[0].headers)
    assert "authorization" not in server.calls[0].headers
    assert not other.calls


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_redirect_is_not_followed(rig, provider):
    other = rig.serve()
    server = rig.serve(Fail(307, headers={"Location": f"{other.url}/chat/completions"}))
    with pytest.raises(ProviderError, match="redirects are not followed"):
        rig.open(rig.hosted(server, provider=provider)).complete(PROMPT, USUAL_SAMPLE)
    assert not other.calls


def test_a_key_that_is_a_word_stays_in_the_models_code(rig):
    rig.environ["KEY"] = "placeholder"
    model = rig.open(rig.hosted(rig.serve(Say("placeholder = 0"))))
    assert model.complete(Prompt(text="a"), USUAL_SAMPLE).text == "placeholder = 0"


def test_a_key_that_the_server_echoes_goes_no_further(rig):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in rig.key)
    answers = {
        "text": Say(f"x {rig.key}"),
        "escaped": Fail(200, f'{{"choices": [{{"text": "x {escaped}"}}]}}'.encode()),
        "page": Fail(502, f"<p>{rig.key}</p>".encode()),
        "partly": Fail(401, {"error": {"message": f"Incorrect API key {rig.key[:12]}***"}}),
    }
    model = rig.open(rig.hosted(rig.serve(lambda call: answers[call.prompt])))
    assert [model.complete(Prompt(text=name), USUAL_SAMPLE).text for name in ("text", "escaped")] == ["x ***"] * 2
    for name in ("page", "partly"):
        with pytest.raises(ProviderError) as caught:
            model.complete(Prompt(text=name), USUAL_SAMPLE)
        assert rig.key[:12] not in str(caught.value)
    kept = [rig.cache.get("exchange", path.name) for path in rig.cache.folder("exchange").glob("*/*")]
    assert len(kept) == 2
    assert rig.key not in str(kept)


@pytest.mark.parametrize("value", ["", " \n", "a\nb", "ключ"])
def test_a_key_that_cannot_be_sent_is_named_before_any_call(rig, value):
    rig.environ["KEY"] = value
    with pytest.raises(MissingKeyError, match="KEY"):
        rig.open(rig.hosted(rig.serve()))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"provider": "opnai"}, "did you mean `openai`"),
        ({"max_token": 5}, "did you mean `max_tokens`"),
        ({"base_url": "localhost:80"}, "not a URL"),
        ({"base_url": "http://me:secret@localhost"}, "must not hold a password"),
        ({"api_key_env": "sk-secret"}, "never the key"),
        ({"price": "cheap"}, "give `free`"),
        ({"price": {"input": 1}}, "`output` is missing"),
        ({"infill": "suffix"}, "add `api: infill`"),
        ({"params": {"model": "costlier"}}, "sets this field itself"),
        ({"params": {"stream": True}}, "sets this field itself"),
        ({"params": {"api_base": "http://127.0.0.1:1"}}, "elsewhere"),
        ({"params": {"web_search_options": {}}}, "cannot be capped"),
        ({"params": {"tools": [{"type": "web_search"}]}}, "cannot be capped"),
        ({"params": {"max_tokens": None}}, "whole number above 0"),
        ({"params": {"n_predict": -1}}, "whole number above 0"),
        ({"params": {"n": "9"}}, "whole number above 0"),
    ],
)
def test_a_bad_entry_is_explained(rig, entry, message):
    with pytest.raises(ConfigError, match=message) as caught:
        rig.read({"provider": "openai", "model": "m"} | entry)
    assert "secret" not in str(caught.value)


def test_probing_is_never_billed(rig):
    server = rig.serve()
    assert probe(rig.read(rig.hosted(server)), rig.environ).message == f"{server.url} answers"
    assert "not in its list (small)" in probe(rig.read(rig.hosted(server, model="big")), rig.environ).message
    assert probe(rig.read(rig.hosted(server, provider="anthropic")), rig.environ).ok
    assert not probe(rig.read(rig.hosted(server)), {}).ok
    assert not server.calls
    assert not probe(rig.read(rig.hosted(rig.serve(Fail(401)))), rig.environ).ok
    assert probe(rig.read(rig.hosted(rig.serve(Fail(404)))), rig.environ).ok
    assert probe(rig.read(rig.hosted(rig.serve(Fail(501)))), rig.environ).ok
    assert not probe(rig.read(rig.hosted(rig.serve(Fail(0)))), rig.environ).ok
    assert probe(rig.read({"provider": "ngram"}), {}).ok


def test_a_price_is_described_with_its_source(rig):
    listed = describe_price(rig.read({"provider": "openai", "model": "gpt-4.1-mini"}))
    assert "$0.4 in and $1.6 out" in listed.message
    assert "openai/gpt-4.1-mini" in listed.message
    assert describe_price(rig.read(rig.hosted(rig.serve(), price="free"))).message == "free, as the config says"
    assert not describe_price(rig.read(rig.hosted(rig.serve(), price=None))).ok
    assert describe_price(rig.read({"provider": "ngram"})).message == "free"
