"""A model server on loopback that follows a script and keeps a bill.

    with Provider(lambda call: "return 1") as server:
        ...  # base_url: server.url
        assert server.bill.usd <= cap

A script gets each `Call`, and returns the reply's text, a `Say` or a `Fail`. The route picks the reply's shape:
OpenAI's chat, completions, responses and embeddings, Anthropic, llama.cpp, TGI, Hugging Face or Ollama.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Call:
    number: int  # from 0
    path: str
    headers: dict  # names in lower case
    body: dict

    @property
    def prompt(self):
        turns = self.body.get("messages") or (self.path.endswith("/responses") and self.body.get("input"))
        if isinstance(turns, list):
            return turns[-1].get("content") or turns[-1].get("output", "")
        return next((self.body[key] for key in ("input_prefix", "prompt", "inputs", "input") if key in self.body), "")


@dataclass(frozen=True)
class Say:
    text: str = ""
    truncated: bool = False
    usage: bool = True  # whether the reply tells what was billed
    tokens: tuple | None = None  # (input, output); by default a token for four characters
    delay: float = 0
    ending: str | None = None  # in place of the API's own word for it
    tool: tuple | None = None  # a call, as (name, arguments), and for Responses perhaps its namespace
    thinking: str = ""
    reasoning: int = 0  # how many of the output's tokens the reply says were reasoning
    markup: float = 1  # on the bill
    states_cost: bool = False  # in `usage.cost`
    counts: dict = field(default_factory=dict)  # laid over the reply's usage
    fields: dict = field(default_factory=dict)  # laid over the reply


@dataclass(frozen=True)
class Fail:
    """Any status and body, also a 200. Status 0 hangs up."""

    status: int = 500
    body: object = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: dict = field(default_factory=dict)
    tokens: tuple = (0, 0)  # billed all the same
    delay: float = 0
    trickle: float = 0  # seconds between bytes


@dataclass
class Bill:
    calls: int = 0
    tokens: int = 0
    exact_usd: Fraction = Fraction()

    @property
    def usd(self):
        return float(self.exact_usd)


def in_turn(*answers):
    """A script that gives these answers in order, and the last one from then on."""
    return lambda call: answers[min(call.number, len(answers) - 1)]


class Provider:
    def __init__(self, script="ok", price=(1, 2), port=0):
        """`price` is in dollars for a million tokens of input and of output."""
        self.script = script
        self.price = price
        self.calls = []
        self.bill = Bill()
        self.most_at_once = 0
        self._active = 0
        self._lock = threading.Condition()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.provider = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, headers, body):
        with self._lock:
            call = Call(len(self.calls), path, headers, body)
            self.calls.append(call)
            self._active += 1
            self.most_at_once = max(self.most_at_once, self._active)
        try:
            answer = self.script(call) if callable(self.script) else self.script
            answer = Say(answer) if isinstance(answer, str) else answer
            tokens = answer.tokens or (len(str(call.prompt)) // 4 + 1, len(answer.text) // 4 + 1)
            with self._lock:
                self.bill.calls += 1
                self.bill.tokens += sum(tokens)
                usd = sum(n * Fraction(str(p)) for n, p in zip(tokens, self.price, strict=True)) / 10**6
                usd *= Fraction(str(getattr(answer, "markup", 1)))
                self.bill.exact_usd += usd
            self._closing.wait(answer.delay)
            if isinstance(answer, Fail):
                return answer
            reply = _shape(call, answer, *tokens)
            if "usage" in reply:
                reply["usage"] |= answer.counts | ({"cost": float(usd)} if answer.states_cost else {})
            return Fail(200, reply | answer.fields if answer.fields else reply)
        finally:
            with self._lock:
                self._active -= 1


def _shape(call, say, sent, made):
    text, path = say.text, call.path.partition("?")[0]
    usage = {"usage": {"input_tokens": sent, "output_tokens": made}}
    if path.endswith("/messages"):
        reply = _message(call, say)
    elif path.endswith("/responses"):
        reply = _response(call, say)
        usage["usage"] |= {"total_tokens": sent + made, "output_tokens_details": {"reasoning_tokens": say.reasoning}}
    elif path.endswith("/embeddings"):
        reply, usage = {"data": [{"embedding": [0.5], "index": 0}]}, {"usage": {"prompt_tokens": sent}}
    elif path.endswith("/api/generate"):
        reply = {"response": text, "done_reason": "length" if say.truncated else "stop"}
        usage = {"prompt_eval_count": sent, "eval_count": made}
    elif path.endswith("/generate"):
        return {"generated_text": text}
    elif "/models/" in path:
        return [{"generated_text": text}]
    elif path.endswith("/infill") or path in ("/completion", "/completions"):
        reply = {"content": text, "stop_type": "limit" if say.truncated else "eos"}
        usage = {"tokens_evaluated": sent, "tokens_predicted": made}
    else:
        is_chat = path.endswith(("/chat/completions", "/fim/completions"))
        choice = {"message": _chat_message(call, say)} if is_chat else {"text": text}
        ending = say.ending or ("length" if say.truncated else "tool_calls" if say.tool else "stop")
        reply = {"id": f"call-{call.number}", "object": "chat.completion", "model": call.body.get("model")}
        reply |= {"created": 0, "choices": [choice | {"index": 0, "finish_reason": ending}]}
        usage = {"usage": {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}}
        usage["usage"] |= {"completion_tokens_details": {"reasoning_tokens": say.reasoning}} if say.reasoning else {}
    return reply | usage if say.usage else reply


def _chat_message(call, say):
    message = {"role": "assistant", "content": say.text} | ({"reasoning_content": say.thinking} if say.thinking else {})
    if say.tool:
        function = {"name": say.tool[0], "arguments": json.dumps(say.tool[1])}
        message["tool_calls"] = [{"id": f"call_{call.number}", "type": "function", "function": function}]
    return message


def _message(call, say):
    blocks = [{"type": "thinking", "thinking": say.thinking, "signature": "signed"}] if say.thinking else []
    blocks += [{"type": "text", "text": say.text}] if say.text or not say.tool else []
    if say.tool:
        blocks.append({"type": "tool_use", "id": f"toolu_{call.number}", "name": say.tool[0], "input": say.tool[1]})
    ending = say.ending or ("max_tokens" if say.truncated else "tool_use" if say.tool else "end_turn")
    reply = {"id": f"msg_{call.number}", "type": "message", "role": "assistant", "model": call.body.get("model")}
    return reply | {"content": blocks, "stop_reason": ending, "stop_sequence": None}


def _response(call, say):
    number, items = call.number, []
    if say.thinking:
        items.append(
            {"type": "reasoning", "id": f"rs_{number}", "summary": [{"type": "summary_text", "text": say.thinking}]}
        )
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        items.append(
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}
        )
    if say.tool:
        function = {"name": say.tool[0], "arguments": json.dumps(say.tool[1])}
        function |= dict(zip(["namespace"], say.tool[2:], strict=False))
        items.append({"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", **function})
    reply = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": call.body.get("model")}
    reply |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "output": items}
    reply["status"] = say.ending or ("incomplete" if say.truncated else "completed")
    return reply | ({"incomplete_details": {"reason": "max_output_tokens"}} if say.truncated else {})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the client gave up
            super().handle()

    def do_GET(self):
        provider = self.server.provider
        answer = provider.script if isinstance(provider.script, Fail) else Fail(200, {"data": [{"id": "small"}]})
        self._send(answer)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(size)) == size:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self._send(self.server.provider.answer(self.path, headers, json.loads(data)))

    def _send(self, answer):
        if not answer.status:
            self.close_connection = True
            return
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in [data[n : n + 1] for n in range(len(data))] if answer.trickle else [data]:
            self.wfile.write(piece)
            self.server.provider._closing.wait(answer.trickle)

    def log_message(self, *_):
        pass
