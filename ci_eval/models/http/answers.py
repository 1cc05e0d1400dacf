"""The answer in a server's reply, and how it ended, for each format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from ci_eval.models.base import Finish
from ci_eval.models.replies.tool_calls import answer_among

Answer = tuple[str, Finish]

# Every ending that is known to be the model's own. Many servers name none.
_COMPLETE = ("", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "end", "word", "complete", "completed")
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call", "function_call_filter", "malformed_function_call")
_STOPPED_SHORT = ("pause_turn", "compaction", "schema_enforcement_failed", "repetition")
_TRUNCATED = ("length", "limit", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_REFUSED = ("content_filter", "content_filtered", "refusal", "safety", "recitation", "prohibited_content", "blocklist")
_ENDINGS = (
    dict.fromkeys((*_COMPLETE, *_CALLED, *_STOPPED_SHORT), Finish.COMPLETE)
    | dict.fromkeys(_TRUNCATED, Finish.TRUNCATED)
    | dict.fromkeys((*_REFUSED, "spii", "sensitive", "guardrail_intervened"), Finish.REFUSED)
)
# A gateway may report `stop`, and give its upstream's own word apart.
_GAVE_UP = ("abort", "aborted", "error", "insufficient_system_resource")


class Interrupted(LookupError):
    """The server, and not the model, ended the reply."""


def read_choice(reply: Any) -> Answer:
    # Ollama's way to report a runner that died.
    is_uncounted = (reply.get("usage") or {}).get("total_tokens") == 0
    for choice in reply["choices"]:
        if choice.get("error") or (is_uncounted and choice.get("finish_reason", "") is None):
            raise Interrupted("error")
        if choice.get("native_finish_reason") in _GAVE_UP:
            raise Interrupted(choice["native_finish_reason"])
        _finish(choice.get("finish_reason"))
    choice = reply["choices"][0]
    text, finish = _chosen_answer(choice)
    if not text and not choice.get("finish_reason") and not (choice.get("message") or {}).get("tool_calls"):
        raise Interrupted("no text and no reason")
    return text, finish


def _chosen_answer(choice: Any) -> Answer:
    finish = _finish(choice.get("finish_reason"))
    if "text" in choice:
        return _text(choice["text"]), finish
    # Gemini leaves the message out when it has nothing to say.
    message = choice["message"] if finish is Finish.COMPLETE else choice.get("message") or {}
    if refusal := message.get("refusal"):
        return _text(refusal), Finish.REFUSED
    calls = [call.get("function") or call.get("custom") for call in message.get("tool_calls") or ()]
    return answer_among(_text(message.get("content")), _arguments([*calls, message.get("function_call")])), finish


def read_response(reply: Any) -> Answer:
    status = reply.get("status")
    if status == "incomplete":
        status = (reply.get("incomplete_details") or {}).get("reason") or "length"
    finish = _finish(status)
    messages = [item for item in reply["output"] if item["type"] == "message"]
    parts = [part for item in messages if isinstance(item["content"], list) for part in item["content"]]
    if refusals := [part["refusal"] for part in parts if part.get("type") == "refusal"]:
        return "".join(refusals), Finish.REFUSED
    final = [item for item in messages if item.get("phase") != "commentary"] or messages
    calls = [item for item in reply["output"] if item["type"] in ("function_call", "custom_tool_call")]
    return answer_among("\n".join(_text(item["content"]) for item in final), _arguments(calls)), finish


def read_message(reply: Any) -> Answer:
    finish, content = _finish(reply.get("stop_reason")), reply["content"]
    calls = [block for block in content if block.get("type") == "tool_use"] if isinstance(content, list) else []
    return answer_among(_text(content), _arguments(calls)), finish


def read_llama_cpp(reply: Any) -> Answer:
    if "choices" in reply:
        return read_choice(reply)
    return _text(reply["content"]), _finish("limit" if reply.get("stopped_limit") else reply.get("stop_type"))


def read_generation(reply: Any) -> Answer:
    first = reply[0] if isinstance(reply, list) else reply
    return _text(first["generated_text"]), _finish((first.get("details") or {}).get("finish_reason"))


def read_ollama(reply: Any) -> Answer:
    return _text(reply["response"]), _finish("not done" if reply.get("done") is False else reply.get("done_reason"))


def read_embeddings(reply: Any) -> Answer:
    return "", _finish(reply["data"][0].get("error") and "error")


def _finish(reason: Any) -> Finish:
    # Gemini adds its own word, as in "content_filter: RECITATION".
    name = str(reason or "").partition(":")[0].lower()
    if name not in _ENDINGS:
        raise Interrupted(str(reason)[:60])
    return _ENDINGS[name]


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))
    if not isinstance(content, str | None):
        raise TypeError(content)
    return content or ""


def _arguments(calls: Iterable[Any]) -> list[str]:
    given = (call.get("arguments", call.get("input")) for call in calls if call)
    return [each if isinstance(each, str) else json.dumps(each) for each in given]
