"""Warm llm-ls servers, each replaced when it crashes or hangs."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, ProviderError
from ci_eval.models.base import Finish, InfillContext, Prompt, Reply
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering.proxy import CallMeter, Relay
from ci_eval.models.providers.llm_ls.client import EXECUTABLE, TOKENIZER, Crash, LspClient
from ci_eval.models.providers.llm_ls.downloads import sha256
from ci_eval.models.providers.llm_ls.options import LlmLsOptions
from ci_eval.models.providers.llm_ls.server import ServerProgram
from ci_eval.models.replies.stored import UncacheableReply, cached_reply
from ci_eval.sandbox.base import Environment, Recipe
from ci_eval.sandbox.pool import Pool

# Only a crash that repeats on a new server is the subject's fault.
_TRIES = 2


class LlmLsModel:
    def __init__(
        self,
        options: LlmLsOptions,
        settings: Mapping[str, Any],
        server: ServerProgram,
        tokenizer: bytes | None,
        upstream: Upstream,
        context: RunContext,
    ) -> None:
        executable = server.executable(context)
        self.description = f"llm-ls {server.label} (sha256 {sha256(executable)[:12]})"
        self._identity = digest(executable, tokenizer, settings)
        files = [File(EXECUTABLE, executable, executable=True), *([File(TOKENIZER, tokenizer)] if tokenizer else [])]
        # What was built in an image runs in it, since it may need that image's libraries.
        image, default = (server.build.image, server.build.default_image) if server.build else (None, None)
        self._recipe = Recipe(name="llm-ls", files=tuple(files), image=image, default_image=default)
        self._options, self._upstream, self._context = options, upstream, context
        self._places = threading.Semaphore(options.concurrency)
        self._clients = Pool(
            lambda: LspClient(Relay(context.sandbox.start(self._environment), context.budget), options)
        )
        self._has_started = False
        self._cannot_start = ""

    def complete(self, prompt: Prompt, sample: str) -> Reply:
        if (gap := prompt.gap) is None:
            raise ConfigError("llm-ls completes files, so it can answer only a suite of holes; use another model")
        key = digest(self._identity, gap.prefix, gap.suffix, gap.path, gap.language, sample)
        return cached_reply(self._context.cache, key, lambda: self._ask(gap, sample))

    def close(self) -> None:
        self._clients.close()
        self._upstream.close()

    @cached_property
    def _environment(self) -> Environment:
        return self._context.sandbox.prepare(self._recipe)

    def _ask(self, gap: InfillContext, sample: str) -> Reply:
        with self._places:
            for _ in range(_TRIES):
                self._context.budget.check()
                self._upstream.check()
                if self._cannot_start:
                    raise ProviderError(self._cannot_start, lasting=True)
                meter = CallMeter(self._upstream, sample)
                try:
                    with self._clients.lease() as client:
                        client.start()
                        self._has_started = True
                        return meter.reply(client.complete(gap, meter))
                except Crash as crash:
                    cause = str(crash)
        if not self._has_started:
            self._cannot_start = (
                f"{self.description} does not start: {cause}; give a build that runs in the job's image"
            )
            raise ProviderError(self._cannot_start, lasting=True)
        raise UncacheableReply(meter.reply("", Finish.CRASHED, f"llm-ls failed twice: {cause}"))
