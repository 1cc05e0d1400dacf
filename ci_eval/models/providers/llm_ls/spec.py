"""A validated llm-ls entry."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from ci_eval.config.schema import Endpoint
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.download import download
from ci_eval.errors import ConfigError, SetupError
from ci_eval.models.base import ModelSpec, Prompt, settings_of
from ci_eval.models.http.screening import unlisted_in
from ci_eval.models.http.service import ServedSpec, Service, check_url, read_key
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.http.wires import Unmeterable, worst_usage
from ci_eval.models.providers.llm_ls import backends
from ci_eval.models.providers.llm_ls.downloads import kept_file, sha256
from ci_eval.models.providers.llm_ls.model import LlmLsModel
from ci_eval.models.providers.llm_ls.options import SERVER_KEYS, LlmLsOptions
from ci_eval.models.providers.llm_ls.server import ServerProgram
from ci_eval.parts import Part
from ci_eval.results import PartKind, Spend

HUB_URL = "https://huggingface.co"


@dataclass(frozen=True, kw_only=True)
class LlmLsSpec(ServedSpec):
    service: Service
    options: LlmLsOptions
    program: ServerProgram
    tokenizer_file: bytes | None = field(repr=False)
    style: Literal["gap"] = "gap"

    @property
    def concurrency(self) -> int:
        return self.options.concurrency

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        endpoints = [self.service.endpoint, *self.program.endpoints]
        if (source := self.options.tokenizer_config) and (source.url or (source.repository and source.api_key_env)):
            endpoints.append(Endpoint(base_url=source.url or HUB_URL, api_key_env=source.api_key_env))
        return tuple(endpoints)

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = settings_of(self.options, *SERVER_KEYS)
        if self.tokenizer_file:
            settings["tokenizer_config"]["path"] = sha256(self.tokenizer_file)
        return settings

    @property
    def parts(self) -> tuple[Part, ...]:
        return Part(kind=PartKind.MODEL, facts=self.settings), Part(kind=PartKind.SERVER, facts=self.program.facts)

    @property
    def cuts_answers(self) -> bool:
        return True

    def with_server_of(self, other: ModelSpec) -> ModelSpec:
        return replace(self, program=other.program) if isinstance(other, LlmLsSpec) else self

    def worst_cost(self, prompt: Prompt) -> Spend:
        text = prompt.gap.prefix + prompt.gap.suffix if prompt.gap else ""
        # The window is in bytes, or in tokens, which a request is reserved for at about four bytes each.
        window = self.options.context_window * (4 if self.options.tokenizer_config else 1)
        return self.service.worst_cost(
            backends.full_request(self.options, text[:window]), backends.wire_of(self.options)
        )

    def open(self, context: RunContext) -> LlmLsModel:
        upstream = Upstream(self.name, self.service, context)
        return LlmLsModel(self.options, self.settings, self.program, self._tokenizer(context), upstream, context)

    def _tokenizer(self, context: RunContext) -> bytes | None:
        source = self.options.tokenizer_config
        if source is None or source.path:
            return self.tokenizer_file
        hub = context.environ.get("HF_ENDPOINT", HUB_URL).rstrip("/")
        url = source.url or f"{hub}/{source.repository}/resolve/main/tokenizer.json"

        def fetch() -> bytes:
            fix = "check `tokenizer_config`, and give it `api_key_env` if the file is gated"
            key = read_key(source.api_key_env, context.environ, self.name)
            data = download(url, headers={"Authorization": f"Bearer {key}"} if key else None, fix=fix).data
            if not data.lstrip().startswith(b"{"):
                raise SetupError(f"{url} is not a tokenizer.json; {fix}")
            return data

        return kept_file(context.cache, url, fetch)


def load(name: str, section: Section, tree: Tree) -> LlmLsSpec:
    options = section.parse(LlmLsOptions)
    try:
        body = backends.full_request(options, "")
        unlisted_in(body, backends.wire_of(options))
        worst_usage(body, backends.wire_of(options))
    except Unmeterable as error:
        raise section.at("request_body").error(str(error)) from error
    try:
        url = check_url(backends.service_url(options))
    except ValueError as error:
        raise section.at("model").error(str(error)) from error
    try:
        path = options.tokenizer_config.path if options.tokenizer_config else None
        tokenizer = tree.read(path) if path else None
    except ConfigError as error:
        raise section.at("tokenizer_config", "path").error(str(error)) from error
    verify = not options.tls_skip_verify_insecure
    service = Service(url=url, model=options.model, options=options, params=body, verify=verify).checked(section)
    program = ServerProgram.read(options, section, tree)
    return LlmLsSpec(name=name, service=service, options=options, program=program, tokenizer_file=tokenizer)
