"""An llm-ls entry. The settings of a request have the names that testbed gives them."""

from __future__ import annotations

import re
from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from ci_eval.config.access import Variable
from ci_eval.config.section import Options
from ci_eval.models.http.service import RemoteModelOptions, Url
from ci_eval.models.providers.programs import CommandLine

NEWEST_RELEASE = "0.5.3"
SERVER_KEYS = ("version", "sha256", "download_url", "path", "build")
_REPOSITORY = r"^\w[\w.-]*(/\w[\w.-]*)?$"

Backend = Literal["huggingface", "tgi", "ollama", "openai", "llamacpp"]


class Fim(Options):
    """The model's fill-in-the-middle tokens."""

    enabled: bool = True
    """Whether to use them."""
    prefix: str = "<fim_prefix>"
    """Goes before the text in front of the cursor."""
    middle: str = "<fim_middle>"
    """Ends the prompt."""
    suffix: str = "<fim_suffix>"
    """Goes before the text behind the cursor."""


class TokenizerConfig(Options):
    """A tokenizer.json: a file, a repository on the Hugging Face Hub, or a URL."""

    path: str | None = None
    """A file in this repository."""
    repository: str | None = Field(None, pattern=_REPOSITORY)
    """As `owner/name`."""
    url: Url | None = None
    """Its address."""
    to: str | None = None
    """Accepted for testbed's sake. Downloads go to the cache."""
    api_key_env: Variable | None = None
    """The variable that holds the token for a gated one."""

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        if sum(each is not None for each in (self.path, self.repository, self.url)) != 1:
            raise ValueError("give one of `path`, `repository` and `url`")
        return self


class BuildOptions(Options):
    """How to make the server from each side's source. `path` then names the executable that this makes."""

    files: tuple[str, ...] = Field(min_length=1)
    """Globs of the source."""
    commands: tuple[CommandLine, ...] = Field(min_length=1)
    """Run once, with a network."""
    image: str | None = None
    """The default is `rust:1-bookworm`."""


class LlmLsOptions(RemoteModelOptions):
    """The llm-ls language server, which builds its own prompt from the file around a hole. For holes suites only."""

    provider: Literal["llm-ls"]
    version: str | None = Field(None, pattern=r"^\w[\w.+-]*$")
    """The release to download, from 0.4.0 on. The default is 0.5.3."""
    sha256: str | None = Field(None, pattern=r"^[0-9a-fA-F]{64}$")
    """The hash of the download, or of the executable."""
    download_url: Url | None = None
    """Replaces the address of a release; {version} and {target} are filled in."""
    path: str | None = None
    """An executable in the repository, plain or gzipped and of up to 256 MiB, in place of a release."""
    build: BuildOptions | None = None
    """Makes that executable from each side's source."""

    model: str = Field(min_length=1)
    """The backend's name for it."""
    backend: Backend = "huggingface"
    """Each works with every version of llm-ls."""
    url: Url | None = None
    """The backend's address. Only `huggingface` has a default."""
    context_window: int = Field(2000, ge=3)
    """The size of the prompt in tokens, or in bytes if there is no tokenizer."""
    fim: Fim = Fim(enabled=False)
    """Fill-in-the-middle tokens. By default none are used."""
    request_body: dict[str, JsonValue] = {}
    """Settings for the backend, which are moved to where it reads them. The default limit is 150 tokens."""
    tokenizer_config: TokenizerConfig | None = None
    """The model's tokenizer."""
    tokens_to_clear: tuple[str, ...] = ()
    """Deleted from the answer."""
    tls_skip_verify_insecure: bool = False
    """With a key, a change may turn this on only if the base allows the URL with `#unverified` appended."""
    disable_url_path_completion: bool = False
    """Send to `url` as it stands."""
    server_timeout: float = Field(30, gt=0, le=3600)
    """Seconds for llm-ls's own work on a hole, apart from its wait for the backend."""

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.path and (self.version or self.download_url):
            raise ValueError("`path` replaces a release; remove it, or `version` and `download_url`")
        if self.build and not self.path:
            raise ValueError("`build` needs `path`, the executable that it makes; add it")
        if self.url is None and self.backend != "huggingface":
            raise ValueError(f"the backend `{self.backend}` has no default address; give `url`")
        if self.backend == "huggingface" and not self.model_is_url and not re.match(_REPOSITORY, self.model):
            raise ValueError("`model` becomes part of the backend's URL; give a name such as bigcode/starcoder")
        return self

    @property
    def model_is_url(self) -> bool:
        """As llm-ls 0.4.0 took it."""
        return self.url is None and self.model.startswith(("http://", "https://"))
