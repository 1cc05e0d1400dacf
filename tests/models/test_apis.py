"""Both vendors' own clients, unchanged, through the metering proxy."""

import json
import sys
import threading
from contextlib import closing
from urllib.request import urlopen

import anthropic
import openai
import pytest

from ci_eval.models.base import Prompt
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering import proxy
from ci_eval.models.metering.apis import ApiRouter, client_env
from ci_eval.models.metering.meter import USUAL_LIMITS, CallMeter, LimitReached
from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.results import Cap
from ci_eval.sandbox.base import Recipe
from tests.support.provider import Fail, Say

pytestmark = pytest.mark.slow

ASKED = [{"role": "user", "content": "hi"}]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
WITH_TOOL = Say("I will look.", tool=("read", {"path": "a.py"}), thinking="Hm.", tokens=(100, 10))


@pytest.fixture
def through(rig):
    """Runs a function of both clients against a relay in a job, and gives its result and the meter."""

    def run(server, work, limits=USUAL_LIMITS, **entry):
        context = rig.context()
        service = rig.read(rig.hosted(server, **entry)).service
        job = rig.sandbox.start(rig.sandbox.prepare(Recipe(name="empty", workers=proxy.WORKERS)))
        with closing(Upstream("coder", service, context)) as upstream, closing(proxy.Relay(job, rig.budget)) as relay:
            env, meter = client_env(relay.origin, None), CallMeter(upstream, USUAL_SAMPLE, limits)
            run.meter = meter
            common = {"api_key": "dummy", "max_retries": 0}
            with (
                openai.OpenAI(base_url=env["OPENAI_BASE_URL"], **common) as first,
                anthropic.Anthropic(base_url=env["ANTHROPIC_BASE_URL"], **common) as second,
            ):
                relay.in_background(lambda: work(first, second))
                return next(relay.events(ApiRouter(service, meter, 32), 60))

    return run


def test_chat_streams_what_it_would_have_answered(rig, through):
    def work(client, _):
        ask = {"model": "small", "messages": ASKED, "tools": [{"type": "function", "function": {"name": "read"}}]}
        with client.chat.completions.stream(**ask, stream_options={"include_usage": True}) as stream:
            return client.chat.completions.create(**ask), stream.get_final_completion()

    for reply in through(server := rig.serve(WITH_TOOL), work):
        (choice,) = reply.choices
        assert (choice.message.content, choice.message.reasoning_content) == ("I will look.", "Hm.")
        assert (choice.finish_reason, reply.usage.total_tokens) == ("tool_calls", 110)
        assert json.loads(choice.message.tool_calls[0].function.arguments) == {"path": "a.py"}
    assert through.meter.spent.usd == pytest.approx(server.bill.usd)


def test_a_response_streams_each_item_and_can_be_continued(rig, through):
    def work(client, _):
        tools = [{"type": "function", "name": "read", "parameters": SCHEMA}, {"type": "apply_patch"}]
        with client.responses.stream(model="small", input="hi", tools=tools) as stream:
            deltas = {event.type: event.delta for event in stream if event.type.endswith(".delta")}
            first = stream.get_final_response()
        result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "x = 1"}
        client.responses.create(model="small", previous_response_id=first.id, input=[result])
        return deltas, first.output_text

    server = rig.serve(WITH_TOOL)
    assert through(server, work) == (
        {
            "response.reasoning_summary_text.delta": "Hm.",
            "response.output_text.delta": "I will look.",
            "response.function_call_arguments.delta": '{"path": "a.py"}',
        },
        "I will look.",
    )
    kinds = [item.get("type") for item in server.calls[1].body["input"]]
    assert kinds == [None, "reasoning", "message", "function_call", "function_call_output"]


def test_messages_keep_their_thinking_tools_and_cache_prices(rig, through):
    lives = {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 100}
    counts = {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 500, "cache_creation": lives}

    def work(_, client):
        ask = {"model": "small", "messages": ASKED, "tools": [{"name": "read", "input_schema": SCHEMA}]}
        assert client.messages.count_tokens(**ask).input_tokens > 0
        ask |= {"max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}}
        ask["system"] = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
        with client.messages.stream(**ask) as stream:
            return stream.get_final_message(), client.beta.messages.create(**ask, betas=["one-1", "two-2"])

    server = rig.serve(Say(**vars(WITH_TOOL) | {"counts": counts}))
    price = {"input": 1, "output": 2, "cache_read": 0.1}
    for reply in through(server, work, provider="anthropic", base_url=server.origin, price=price):
        thought, text, call = reply.content
        assert (thought.thinking, thought.signature, text.text) == ("Hm.", "signed", "I will look.")
        assert (call.input, reply.stop_reason) == ({"path": "a.py"}, "tool_use")
        assert (reply.usage.output_tokens, reply.usage.cache_read_input_tokens) == (10, 1000)
    call = server.calls[1]
    assert (call.path, call.headers["x-api-key"], call.headers["anthropic-beta"]) == (
        "/v1/messages",
        rig.key,
        "one-1,two-2",
    )
    assert through.meter.spent.usd == pytest.approx(2 * (100 + 100 + 400 * 1.25 + 100 * 2 + 20) / 10**6)


def test_a_client_hears_from_the_proxy_while_the_model_is_silent(rig, through, monkeypatch):
    monkeypatch.setattr(proxy, "KEEP_ALIVE_SECONDS", 0.01)
    heard = threading.Event()

    def work(client, _):
        body = json.dumps({"messages": ASKED, "stream": True}).encode()
        with urlopen(f"{client.base_url}messages", body) as stream:
            first = stream.readline()
            heard.set()
            return first, stream.read()

    first, rest = through(rig.serve(lambda call: heard.wait(60) and "ok"), work)
    assert first == b"event: ping\n"
    assert b"message_stop" in rest


def test_replies_and_errors_that_come_after_a_keep_alive_are_understood(rig, through, monkeypatch):
    monkeypatch.setattr(proxy, "KEEP_ALIVE_SECONDS", 0.01)
    too_long = Fail(400, {"error": {"message": "prompt is too long"}}, delay=0.1)

    def work(first, second):
        with first.responses.stream(model="small", input="hi") as stream:
            said = [stream.get_final_response().output_text]
        said += [second.messages.create(model="small", max_tokens=9, messages=ASKED).content[0].text]
        with pytest.raises(anthropic.APIError, match="too long"):
            list(second.messages.create(model="small", max_tokens=9, messages=ASKED, stream=True))
        with pytest.raises(openai.APIError, match="too long"):
            list(first.chat.completions.create(model="small", messages=ASKED, stream=True))
        return said

    assert through(rig.serve(lambda call: too_long if call.number > 1 else Say("ok", delay=0.1)), work) == ["ok"] * 2


@pytest.mark.parametrize("limits", [Cap(calls=3), Cap(usd=0.0003), Cap(tokens=300)])
def test_a_subject_s_own_limit_ends_it_at_the_same_call_when_replayed(rig, through, limits):
    def work(client, _):
        while True:
            client.chat.completions.create(model="small", messages=ASKED)

    server = rig.serve(WITH_TOOL)
    for _ in range(2):
        with pytest.raises(LimitReached):
            through(server, work, limits)
        assert len(through.meter.answered) == len(server.calls) == 3


def test_a_program_finds_the_proxy_by_anthropic_s_variables(rig):
    code = "import anthropic\nclient = anthropic.Anthropic()"
    code += f"\nsaid = client.messages.create(model='small', max_tokens=9, messages={ASKED})"
    code += "\nprint(said.content[0].text)"
    rig.write({"app.py": code})
    entry = rig.hosted(rig.serve(), provider="command", command=[sys.executable, "app.py"])
    assert rig.open(entry).complete(Prompt(text=""), USUAL_SAMPLE).text == "ok\n"
