"""Warm llm-ls servers, each replaced when it crashes or hangs."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, ProviderError
from ci_eval.models.base import Finish, InfillContext, Prompt, Reply
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering.meter import CallMeter
from ci_eval.models.metering.proxy import WORKERS, Relay
from ci_eval.models.providers.llm_ls.client import EXECUTABLE, TOKENIZER, Crash, LspClient
from ci_eval.models.providers.llm_ls.downloads import sha256
from ci_eval.models.providers.llm_ls.options import LlmLsOptions
from ci_eval.models.providers.llm_ls.server import ServerProgram
from ci_eval.models.replies.stored import UncacheableReply, cached_reply
from ci_eval.models.sample_id import SampleId
from ci_eval.sandbox.base import Job, Recipe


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
        self._identity = digest(executable, tokenizer, settings, upstream.service.prices)
        files = [File(EXECUTABLE, executable, executable=True), *([File(TOKENIZER, tokenizer)] if tokenizer else [])]
        # What was built in an image runs in it, since it may need that image's libraries.
        image, default = (server.build.image, server.build.default_image) if server.build else (None, None)
        self._recipe = Recipe(name="llm-ls", files=tuple(files), image=image, default_image=default, workers=WORKERS)
        self._options, self._upstream, self._context = options, upstream, context
        self._places = threading.Semaphore(options.concurrency)
        self._has_started = False
        self._cannot_start = ""

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        if (gap := prompt.gap) is None:
            raise ConfigError("llm-ls completes files, so it can answer only a suite of holes; use another model")
        key = digest(self._identity, gap.prefix, gap.suffix, gap.path, gap.language, sample.name)
        return cached_reply(self._context.cache, key, lambda: self._ask(gap, sample))

    def close(self) -> None:
        self._upstream.close()

    def _start(self, job: Job) -> LspClient:
        return LspClient(Relay(job, self._context.budget), self._options)

    def _ask(self, gap: InfillContext, sample: SampleId) -> Reply:
        meters: list[CallMeter] = []

        def ask(client: LspClient) -> Reply:
            meters.append(CallMeter(self._upstream, sample))
            client.start()
            self._has_started = True
            return meters[-1].reply(client.complete(gap, meters[-1]))

        with self._places:
            self._upstream.check()
            if not self._cannot_start:
                try:
                    return self._context.pool.run(self._recipe, self._start, ask)
                except Crash as crash:
                    if self._has_started:
                        failed = meters[-1].reply("", Finish.CRASHED, f"llm-ls failed twice: {crash}")
                        raise UncacheableReply(failed) from crash
                    fix = "give a build that runs in the job's image"
                    self._cannot_start = f"{self.description} does not start: {crash}; {fix}"
        raise ProviderError(self._cannot_start, lasting=True)
