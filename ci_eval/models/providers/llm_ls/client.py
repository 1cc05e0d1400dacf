"""An LSP client for one llm-ls in one job."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any
from urllib.parse import quote

from ci_eval.errors import ProviderError
from ci_eval.models.base import InfillContext
from ci_eval.models.metering.meter import CallMeter, LimitReached
from ci_eval.models.metering.proxy import ProxyResponse, Relay, Router
from ci_eval.models.providers.llm_ls.backends import route
from ci_eval.models.providers.llm_ls.dialects import Dialect
from ci_eval.models.providers.llm_ls.options import LlmLsOptions
from ci_eval.sandbox.base import WorkerLost
from ci_eval.sandbox.worker_client import CodeFault

EXECUTABLE = "llm-ls"
TOKENIZER = "tokenizer.json"
_START_SECONDS = 60
_WRONG_REQUEST = (-32601, -32602)


class Crash(CodeFault):
    """The server ended, hung, or answered with an error of its own."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "")


class LspClient:
    def __init__(self, relay: Relay, options: LlmLsOptions) -> None:
        self._relay = relay
        self._options = options
        self._numbers = itertools.count(1)
        self._dialect: Dialect | None = None
        self._tokenizer_checked = False

    def start(self) -> Dialect:
        if self._dialect is None:
            job = self._relay.job
            self._pipe = job.spawn("relay.lsp", env=self._relay.env | {"HOME": job.scratch, "LLM_LOG_LEVEL": "warn"})
            self._pipe.send({"command": [f"{job.root}/{EXECUTABLE}"]})
            self._relay.follow(self._pipe)
            seconds = max(_START_SECONDS, self._options.server_timeout)
            result = self._request("initialize", {"capabilities": {}}, lambda *_: ProxyResponse(404, "{}"), seconds)
            self._notify("initialized", {})
            self._dialect = Dialect.of(result)
        return self._dialect

    def complete(self, gap: InfillContext, meter: CallMeter) -> str:
        dialect, options, job = self.start(), self._options, self._relay.job
        uri = f"file:///workspace/{quote(gap.path, errors='replace')}"
        # A cursor at the very end of the text is out of range to some versions.
        self._open(uri, gap.language, gap.prefix + (gap.suffix or "\n"))
        tokenizer = f"{job.root}/{TOKENIZER}" if options.tokenizer_config else None
        params = dialect.settings(options, self._relay.origin, tokenizer)
        params |= {"textDocument": {"uri": uri}, "position": dialect.position(gap.prefix)}
        router = partial(route, options, dialect.needs_translation(options), meter)
        result = self._request("llm-ls/getCompletions", params, router, options.server_timeout)
        # `didClose` frees nothing, and this file holds the answers to other holes.
        self._open(uri, gap.language, "")
        if tokenizer and not self._tokenizer_checked:
            self._check_tokenizer()
        try:
            completions = result["completions"] if isinstance(result, dict) else result  # a bare list before 0.4.0
            text = completions[0]["generated_text"] if completions != [] else ""
            self._tokenizer_checked |= bool(completions)
            return "" + text  # raises for anything but text
        except (LookupError, TypeError, AttributeError):
            raise Crash(f"its result has no completions: {result!r:.200}") from None

    def close(self) -> None:
        self._relay.close()

    def _check_tokenizer(self) -> None:
        """llm-ls only logs a tokenizer that it cannot load, and goes on with shorter prompts."""
        job = self._relay.job
        log = (job.get(f"{job.scratch}/.cache/llm_ls/llm-ls.log") or b"").decode(errors="replace")
        if "error loading tokenizer" in log:
            raise ProviderError(
                "this llm-ls cannot load the tokenizer, and would count bytes instead; give `tokenizer_config` a "
                "tokenizer.json of a format that it knows, or remove it",
                lasting=True,
            )

    def _open(self, uri: str, language: str, text: str) -> None:
        document = {"uri": uri, "languageId": language, "version": 0, "text": text}
        self._notify("textDocument/didOpen", {"textDocument": document})

    def _notify(self, method: str, params: dict[str, Any]) -> None:
        self._pipe.send({"jsonrpc": "2.0", "method": method, "params": params})

    def _request(self, method: str, params: dict[str, Any], router: Router, seconds: float) -> Any:
        number = next(self._numbers)
        self._pipe.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        try:
            for message in self._relay.events(router, seconds):
                if "method" in message:
                    if "id" in message:  # no release asks anything, but a fork must not be left waiting
                        self._pipe.send({"jsonrpc": "2.0", "id": message["id"], "result": None})
                elif message.get("id") == number:
                    return _result(message)
        except LimitReached as limit:
            raise Crash(f"it {limit}") from limit
        except WorkerLost as lost:
            if lost.status != 0 and not lost.was_killed:
                raise
            raise Crash(f"it {lost.ending}: {lost.log.strip()[-600:]}") from lost
        raise Crash(f"it gave no answer within {seconds:g} seconds")


def _result(message: dict[str, Any]) -> Any:
    error = message.get("error")
    if not isinstance(error, dict):
        return message.get("result")
    said = f"{error.get('message')!s:.300}"
    if error.get("code") in _WRONG_REQUEST:
        raise ProviderError(f"llm-ls rejects the request ({said}); use a release from 0.4.0 on", lasting=True)
    raise Crash(f"it answered with an error: {said}")
