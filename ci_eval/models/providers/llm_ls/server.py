"""Which llm-ls runs: a release, a file, or what the user's commands build."""

from __future__ import annotations

import platform
import posixpath
import sys
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ci_eval.config.schema import Endpoint
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.download import download
from ci_eval.errors import ConfigError, SetupError
from ci_eval.models.providers.llm_ls.downloads import MAX_BYTES, kept_file, sha256
from ci_eval.models.providers.llm_ls.options import NEWEST_RELEASE, LlmLsOptions
from ci_eval.models.providers.programs import in_folder, read_files
from ci_eval.parts import files_digest
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.identity import program_identity

RELEASE_URL = "https://github.com/huggingface/llm-ls/releases/download/{version}/llm-ls-{target}.gz"
BUILD_IMAGE = "rust:1-bookworm"


@dataclass(frozen=True, kw_only=True)
class ServerProgram:
    label: str  # a version or a path
    sha256: str | None
    download_url: str | None = None
    file: bytes | None = field(default=None, repr=False)
    build: Recipe | None = None  # makes the file at `label`

    @classmethod
    def read(cls, options: LlmLsOptions, section: Section, tree: Tree) -> ServerProgram:
        expected = options.sha256.lower() if options.sha256 else None
        if options.path is None:
            return cls(label=options.version or NEWEST_RELEASE, sha256=expected, download_url=options.download_url)
        if options.build is None:
            try:
                return cls(label=options.path, sha256=expected, file=tree.read(options.path))
            except ConfigError as error:
                raise section.at("path").error(str(error)) from error
        recipe = Recipe(
            name="llm-ls",
            files=read_files(options.build.files, section.at("build", "files"), tree),
            commands=tuple(in_folder(tree.folder, command) for command in options.build.commands),
            image=options.build.image,
            default_image=BUILD_IMAGE,
        )
        return cls(label=posixpath.normpath(posixpath.join(tree.folder, options.path)), sha256=expected, build=recipe)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """All that tells two servers apart without fetching or building them."""
        if self.build:
            steps = {"commands": [list(command) for command in self.build.commands], "image": self.build.image}
            return {"path": self.label, "source": files_digest(self.build.files), **steps, "sha256": self.sha256}
        if self.file is not None:
            return {"sha256": sha256(self.file), "expected": self.sha256}
        return {"version": self.label, "sha256": self.sha256, "download_url": self.download_url}

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        if self.download_url is None:
            return ()
        fixed, filled_in, _ = self.download_url.partition("{")
        return (Endpoint(base_url=fixed.rpartition("/")[0] if filled_in else fixed),)

    def executable(self, context: RunContext) -> bytes:
        if self.file is not None:
            return self._unpack(self.file)
        if build := self.build:
            key = (program_identity(context.sandbox, build), self.label)
            return self._unpack(kept_file(context.cache, key, lambda: self._make(build, context)))
        url = (self.download_url or RELEASE_URL).replace("{version}", self.label)
        url = url.replace("{target}", _target(context.sandbox.isolates))

        def fetch() -> bytes:
            data = download(url, fix="check `version` and `download_url`, or give `path`").data
            self._unpack(data)  # a bad download is not kept
            return data

        return self._unpack(kept_file(context.cache, (url, self.sha256), fetch))

    def _make(self, build: Recipe, context: RunContext) -> bytes:
        """Only the executable is taken, as the source may hold repositories with holes."""
        context.pool.prepare(build)  # which tries again after a failure
        data: bytes | None = context.pool.use(
            build, lambda job: job, lambda job: job.get(self.label, max_bytes=MAX_BYTES), reuse=False
        )
        if data is None:
            raise SetupError(f"the build of llm-ls left no file of up to 256 MiB at `{self.label}`; fix `path`")
        return data

    def _unpack(self, data: bytes) -> bytes:
        executable = data
        if data.startswith(b"\x1f\x8b"):
            unpacker = zlib.decompressobj(wbits=31)
            try:
                executable = unpacker.decompress(data, MAX_BYTES)
            except zlib.error as error:
                raise SetupError(f"llm-ls {self.label} is a damaged archive ({error}); fetch it again") from error
            if not unpacker.eof:
                raise SetupError(f"llm-ls {self.label} is cut short, or unpacks to over 256 MiB; fetch it again")
        if self.sha256 and self.sha256 not in (sha256(data), sha256(executable)):
            raise ConfigError(
                f"llm-ls {self.label} has the hash {sha256(data)}, not {self.sha256}; if you trust it, update `sha256`"
            )
        if not executable.startswith((b"\x7fELF", b"#!", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")):
            raise SetupError(f"llm-ls {self.label} is not an executable; give one, plain or gzipped")
        return executable


def _target(in_container: bool) -> str:
    machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine().lower(), platform.machine())
    return f"{machine}-{'apple-darwin' if sys.platform == 'darwin' and not in_container else 'unknown-linux-gnu'}"
