"""What a request may hold under a cap, and that the lists keep up with both vendors' SDKs."""

import json
import typing
from contextlib import closing
from dataclasses import replace

import pytest
import typing_extensions
from anthropic.types.beta import BetaStopReason
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as BetaMessages
from anthropic.types.message_create_params import MessageCreateParamsStreaming as Messages
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat
from openai.types.completion_create_params import CompletionCreateParamsStreaming as Completions
from openai.types.embedding_create_params import EmbeddingCreateParams as Embeddings
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Responses

from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.errors import ProviderError
from ci_eval.models.base import Prompt
from ci_eval.models.http import answers, bounded, wires
from ci_eval.models.http.screening import unlisted_in
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering.apis import ApiRouter
from ci_eval.models.metering.meter import CallMeter
from ci_eval.models.metering.proxy import ProxyRequest
from ci_eval.models.pricing.prices import listed_price
from ci_eval.models.pricing.usage import Usage, billed_usage
from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.run.plan.configs import Configs, read_side
from ci_eval.run.plan.trust import trust_base
from ci_eval.run.request import RunRequest
from tests.support.provider import Provider, Say

# All that the pinned SDKs can send and that is not bounded. What an upgrade adds belongs here or in `bounded`.
REFUSED_FIELDS = """
    access_programs audio background background_options billing_policy compaction container conversation image
    fallback_credit_token fallbacks mcp_servers moderation previous_response_id resumption storage_routing
    web_search_options betas user_profile_id workspace_id modalities=audio reasoning.experimental reasoning.mode=pro
    context_management.compact_threshold context_management.type context_management.edits.type=compact_20260112
    context_management.edits.instructions context_management.edits.pause_after_compaction thread.type=continue
    thread.previous_message_id
"""
REFUSED_ITEMS = """
    image image_url input_image input_audio file input_file document input_video_reference
    browser_state container_upload item_reference compaction_trigger fallback reasoning_deadline current_time_reminder
    program program_output clock_call clock_call_output code_interpreter_call computer_call computer_call_output
    file_search_call image_generation_call web_search_call mcp_approval_request mcp_approval_response mcp_call
    mcp_list_tools video_metadata_call video_metadata_call_output video_read_call video_read_call_output server_tool_use
    mcp_tool_use mcp_tool_result mcp_tool_listing advisor_tool_result bash_code_execution_tool_result
    code_execution_tool_result text_editor_code_execution_tool_result tool_search_tool_result web_fetch_tool_result
    web_search_tool_result
"""
CALLERS_TOOLS = """
    function custom namespace local_shell shell apply_patch bash_20241022 bash_20250124 memory_20250818
    text_editor_20241022 text_editor_20250124 text_editor_20250429 text_editor_20250728
"""
REQUESTS = (Chat, Completions, Responses, Embeddings, Messages, BetaMessages)


def leaves(hint):
    """The mappings and the fixed values that a type allows, through unions and lists."""
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    if typing_extensions.is_typeddict(hint):
        return [typing_extensions.get_type_hints(hint)]
    return [leaf for each in typing.get_args(hint) for leaf in leaves(each)]


def beyond(hint, rule, path=""):
    """The names of all that the type allows and the rule does not."""
    for leaf in leaves(hint) if rule is not None else ():
        if not isinstance(leaf, dict):
            yield from [f"{path}={leaf}"] * (leaf not in rule)
            continue
        for key, inner in leaf.items():
            name = f"{path}.{key}".removeprefix(".")
            yield from beyond(inner, rule[key], name) if key in rule else [name]


def kinds(hint, *inner_keys):
    for fields in (leaf for leaf in leaves(hint) if isinstance(leaf, dict)):
        yield from (names := leaves(fields.get("type")))
        if bounded.ITEMS.issuperset(names):
            yield from (kind for key in inner_keys for kind in kinds(fields.get(key), *inner_keys))


def sdk_kinds(keys, *inner_keys):
    hints = (fields.get(key) for each in REQUESTS for fields in leaves(each) for key in keys)
    return {kind for hint in hints for kind in kinds(hint, *inner_keys)}


def is_bounded(**body):
    try:
        return not unlisted_in(body, wires.OPENAI)
    except wires.Unmeterable:
        return False


def test_every_field_that_the_sdks_can_send_has_been_looked_at():
    assert {name for each in REQUESTS for name in beyond(each, bounded.FIELDS)} == set(REFUSED_FIELDS.split())
    for name in REFUSED_FIELDS.split():
        path, _, value = name.partition("=")
        for key in reversed(path.split(".")):
            value = {key: value}
        assert not is_bounded(**value), name


def test_every_item_tool_and_ending_of_the_sdks_has_been_looked_at():
    items = sdk_kinds(("messages", "input", "system"), "content", "output")
    assert {kind for kind in items if not is_bounded(input=[{"type": kind}])} == set(REFUSED_ITEMS.split())
    assert {kind for kind in sdk_kinds(["tools"]) if is_bounded(tools=[{"type": kind}])} == set(CALLERS_TOOLS.split())
    turns = [turn for each in REQUESTS for fields in leaves(each) for turn in leaves(fields.get("messages"))]
    assert {key for turn in turns for key in turn} - bounded.MESSAGE_FIELDS == {"audio"}
    for reason in set(leaves(BetaStopReason)) - {"server_timeout"}:
        assert answers.read_message({"content": "a", "stop_reason": reason})[0] == "a"


@pytest.fixture(scope="module")
def server():
    with Provider(Say("a", tool=("read", {}), thinking="Hm.", tokens=(10, 30))) as provider:
        yield provider


@pytest.fixture
def send(rig, server):
    """Sends requests as a job does. Gives the last reply, or why it was refused."""

    def run(*requests, trust=None, entry=None, **cap):
        service, context = rig.read(rig.hosted(server, **entry or {})).service, rig.context(**cap)
        with closing(Upstream("coder", service, replace(context, trust=trust or context.trust))) as upstream:
            router = ApiRouter(service, CallMeter(upstream, replace(USUAL_SAMPLE, draw=str(len(server.calls)))), 32)
            try:
                reply = None
                for request in requests:
                    reply = json.loads(router(request(reply) if callable(request) else request).body)
            except (ProviderError, wires.Unmeterable) as error:
                return str(error)
            return reply

    return run


def asking(*items, headers=None, **fields):
    return ProxyRequest("/responses", {"input": list(items), **fields}, headers or {})


SEARCH = {"type": "web_search"}
EVERY_CAP, COUNTING, DOLLARS = ("usd", "tokens", "calls"), ("usd", "tokens"), ("usd",)


@pytest.mark.parametrize(
    ("request_", "name", "refused_under"),
    [
        (asking(tools=[SEARCH]), "web_search", EVERY_CAP),
        (asking(tools=[{"googleSearch": {}}]), "googleSearch", EVERY_CAP),
        (asking(tools=[{"type": "namespace", "tools": [{"type": "mcp"}]}]), "mcp", EVERY_CAP),
        (asking(tools=[{"type": "function", "google_search": {}}]), "tool.google_search", EVERY_CAP),
        (asking(tool_choice={"type": "image_generation"}), "image_generation", EVERY_CAP),
        (asking({"type": "additional_tools", "tools": [SEARCH]}), "web_search", EVERY_CAP),
        (asking({"type": "tool_search_output", "tools": [SEARCH]}), "web_search", EVERY_CAP),
        (asking({"type": "configuration_update", "tools": {"add": [SEARCH]}}), "web_search", EVERY_CAP),
        (asking({"role": "system", "content": [{"tool": {"definition": SEARCH}}]}), "web_search", EVERY_CAP),
        (asking(enable_search=True), "enable_search", EVERY_CAP),
        (asking(model="small:online"), "model=small:online", EVERY_CAP),
        (asking({"type": "input_image", "image_url": "http://127.0.0.1:1/a"}), "item=input_image", EVERY_CAP),
        (asking({"id": "msg_of_another_case"}), "item_reference", EVERY_CAP),
        (asking({"type": "reasoning", "id": "rs_of_another_case"}), "reasoning", EVERY_CAP),
        (asking(headers={"x-custom-host": "a"}), "header.x-custom-host", EVERY_CAP),
        (asking(headers={"x-to": "http://127.0.0.1:1"}), "header.x-to", EVERY_CAP),
        (asking({"type": "input_image", "image_url": "data:,"}), "item=input_image", COUNTING),
        (asking(thread={"type": "continue"}), "thread.type=continue", COUNTING),
        (
            asking(context_management={"edits": [{"type": "compact_20260112"}]}),
            "context_management.edits.type=compact_20260112",
            COUNTING,
        ),
        (asking(deliberation="deep"), "deliberation", DOLLARS),
        (asking(service_tier="bulk"), "service_tier=bulk", DOLLARS),
        (asking(prompt_cache_options={"ttl": "7d"}), "prompt_cache_options.ttl=7d", DOLLARS),
        (asking({"role": "assistant", "audio": {"id": "a"}}), "message.audio", DOLLARS),
        (asking(headers={"x-route": "cheap"}), "header.x-route", DOLLARS),
        (asking(service_tier="ultrafast", prompt_cache_options={"ttl": "12h"}, background=False), "", ()),
    ],
)
def test_what_is_not_listed_is_refused_by_name_wherever_it_could_do_harm(send, server, request_, name, refused_under):
    before = len(server.calls)
    outcomes = {unit: send(request_, **{unit: 10**6}) for unit in EVERY_CAP}
    assert tuple(unit for unit, said in outcomes.items() if f"`{name}`" in said) == refused_under
    assert len(server.calls) - before == 3 - len(refused_under)


def test_an_item_of_the_case_s_own_reply_is_sent_in_place_of_its_reference(send, server):
    def second(reply):
        return asking(*({"type": "item_reference", "id": item["id"]} for item in reply["output"]))

    assert "output" in send(asking(), second, usd=1)
    assert [item["type"] for item in server.calls[-1].body["input"]] == ["reasoning", "message", "function_call"]


def test_only_the_base_can_vouch_for_a_field(rig, send, server):
    def side(params, allow=(), **entry):
        models = {"m": rig.hosted(server, params=params, **entry)}
        rig.write({"ci-eval.yml": json.dumps({"models": models, "suites": {}, "allow": allow})})
        return read_side(load_config(Tree.of_folder(rig.root)))

    def is_sent(base, **fields):
        configs = Configs(base=base, head=side(fields, [{"field": key} for key in fields]), config_path="ci-eval.yml")
        trust = trust_base(configs, RunRequest(config=rig.root / "ci-eval.yml", environ={}))
        return isinstance(send(asking(**fields), trust=trust, entry={"params": fields}, usd=1), dict)

    assert is_sent(None, novel=1)
    assert is_sent(side({"novel": 2}), novel=1)
    assert is_sent(side({}, [{"field": "novel"}]), novel=1)
    assert not is_sent(side({}), novel=1)
    assert not is_sent(side({"novel": 1}, base_url="http://127.0.0.1:1"), novel=1)
    assert not is_sent(side({"service_tier": "bulk"}), service_tier="rush")
    assert rig.open(rig.hosted(server, params={"novel": 1}), usd=1).complete(Prompt(text=""), USUAL_SAMPLE).text
    assert "output" in send(asking(novel=1), entry={"price": "free"}, usd=1)


def test_a_tier_or_a_cache_with_no_listed_rate_costs_the_most_that_it_may():
    azure, million = listed_price("https://a.openai.azure.com/openai/v1", "gpt-4.1"), Usage(10**6, 0)
    tiers = ("default", "flex", "priority", "ultrafast", "new")
    assert [azure.at_tier(tier).usd(million) for tier in tiers] == [2, 2, 5, 12, 12]
    assert azure.usd(Usage(10**6, 0, 0, 10**6, 10**6)) == 4


def test_what_a_reply_leaves_out_of_its_totals_is_paid_for():
    counts = {"input_tokens": 100, "output_tokens": 10}
    steps = [{"type": "compaction", "input_tokens": 900, "output_tokens": 50}, {"type": "message", **counts}]
    assert billed_usage({}, {"usage": counts | {"iterations": steps}}, generates=True) == Usage(1000, 60, reasoning=50)
    told = {"cache_write_tokens": 80, "cache_write_tokens_details": {"ttl_12h_tokens": 30}}
    for details, written in [(told, (80, 30)), ({"cache_write_tokens": 80}, (80, 80)), ({}, (100, 100))]:
        reply = {"usage": counts | {"input_tokens_details": details}}
        usage = billed_usage({"prompt_cache_options": {"ttl": "12h"}}, reply, generates=True)
        assert (usage.cache_write, usage.cache_write_1h) == written
