"""Jobs as plain processes, for machines with no engine. It does not isolate: code can do all that its user can."""

from __future__ import annotations

import fcntl
import os
import platform
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from ci_eval.cache import Cache
from ci_eval.config.sandboxes import DEFAULT_SANDBOX, HOST_SANDBOX
from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox import folders
from ci_eval.sandbox.base import Environment, Finding, Job, Recipe
from ci_eval.sandbox.common import Jobs, in_layers, job_facts, recipe_digest, setup_limits
from ci_eval.sandbox.host_settings import borrow
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.layout import Layout, with_bytecode, worker_files
from ci_eval.sandbox.setup_log import SetupLogs
from ci_eval.sandbox.setup_steps import set_up
from ci_eval.worker.core.trees import remove

# Where version managers keep their toolchains, which they would otherwise look for in the job's HOME.
_TOOL_HOMES = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "VOLTA_HOME": ".volta", "ASDF_DATA_DIR": ".asdf"}
_TOOL_VARIABLES = ("JAVA_HOME", "RUSTUP_TOOLCHAIN", "LD_LIBRARY_PATH", *_TOOL_HOMES)
_TOOLS = ("node", "cargo", "java", "mvn")


class ProcessSandbox:
    isolates = False
    cluster_share = None

    def __init__(self, options: SandboxOptions, cache: Cache, environ: Mapping[str, str], logs: SetupLogs) -> None:
        self._options = options
        self._environ = environ
        self._logs = logs
        self._jobs = Jobs()
        self._claims: dict[Path, int] = {}
        # Not the virtual environment's, whose packages are ci-eval's own.
        self._python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))

    def check(self) -> None:
        folders.store(self._environ)

    def findings(self, images: Iterable[str]) -> Iterator[Finding]:
        yield Finding("sandbox", f"`{HOST_SANDBOX}` does not isolate; use `{DEFAULT_SANDBOX}` in CI", is_note=True)

    def fingerprint(self, recipe: Recipe) -> tuple[object, ...]:
        path = self._environ.get("PATH", os.defpath)
        tools = [os.path.realpath(found) for tool in _TOOLS if (found := shutil.which(tool, path=path))]
        return job_facts(self._digest(recipe) + ":".join(tools), self._options)

    def prepare(self, recipe: Recipe) -> Environment:
        if recipe.build:
            raise SetupError(f"{recipe.name} has an image of its own, which needs Docker; use `--sandbox docker`")
        name = folders.ENVIRONMENT_PREFIX + self._digest(recipe)[: folders.NAME_DIGITS]
        folder = folders.store(self._environ) / name
        try:
            with self._jobs.building(name):
                while folder not in self._claims:
                    self._jobs.check_open()
                    self._advance(recipe, folder)
        except OSError as error:
            raise SandboxError(f"cannot set up {recipe.name} in {folder}: {error}; check the free space") from error
        tools = Layout(self.prepare(recipe.tools).location, ()).root if recipe.tools else None
        return Environment(str(folder), dict(recipe.env), recipe.workers, tools)

    def start(self, environment: Environment) -> Job:
        source = Path(environment.location)
        folder = source.with_name(folders.JOB_PREFIX + secrets.token_hex(folders.NAME_DIGITS // 2))
        return self._start(folder, source, self._options, environment.env, environment.workers, environment.tools)

    def connect(self, job: Job) -> None:
        """Every job has the machine's network."""

    def close(self) -> None:
        self._jobs.close()
        while self._claims:
            os.close(self._claims.popitem()[1])

    def _digest(self, recipe: Recipe) -> str:
        return recipe_digest(
            recipe, HOST_SANDBOX, self._python, sys.version, platform.machine(), sorted(self._options.credentials)
        )

    def _advance(self, recipe: Recipe, folder: Path) -> None:
        """Runs that use a folder share its lock, and the one that builds it has the lock alone."""
        ready = folders.is_prepared(folder)
        handle = folders.claim(folder, fcntl.LOCK_SH if ready else fcntl.LOCK_EX)
        if handle is None:
            time.sleep(0.05)
        elif ready and folders.is_prepared(folder):
            self._claims[folder] = handle
            os.utime(folder)
        else:
            try:
                if not ready and not folders.is_prepared(folder):
                    self._build(recipe, folder)
            finally:
                os.close(handle)

    def _build(self, recipe: Recipe, folder: Path) -> None:
        for remains in folder.iterdir():
            remove(str(remains))
        try:
            lower, recipe = in_layers(recipe)
            if lower:
                folders.copy(Path(self.prepare(lower).location), folder)
            with closing(self._start(folder, None, setup_limits(self._options), recipe.env)) as job:
                recipe = replace(recipe, commands=(*recipe.commands, *recipe.offline_commands))
                settings = borrow(self._environ, job.layout, self._options.credentials, sees_host=True)
                set_up(job, recipe, settings, self._logs)
            folders.seal(folder)
        except BaseException:
            remove(str(folder))
            raise

    def _start(
        self,
        folder: Path,
        source: Path | None,
        limits: SandboxOptions,
        env: Mapping[str, str],
        workers: tuple[str, ...] = (),
        tools: str | None = None,
    ) -> LinkedJob:
        layout = Layout(str(folder), (f"{folder}/tmp",))
        command = layout.init_command(
            self._python,
            memory=limits.memory,
            disk=limits.disk,
            processes=limits.processes,
            remove=source and str(folder),
        )

        def launch() -> _Child:
            handle = folders.claim(folder, fcntl.LOCK_EX) if source else None
            try:
                if source:
                    folders.copy(source, folder)
                self._furnish(layout, workers)
                if tools:
                    os.symlink(tools, layout.tools)
                return _Child(command, self._variables(layout), folder, handle)
            except OSError as error:
                if handle is not None:
                    remove(str(folder))
                    os.close(handle)
                raise SandboxError(f"cannot start a job in {folder}: {error}; check the free space") from error

        return self._jobs.start(launch, layout, env)

    def _furnish(self, layout: Layout, workers: tuple[str, ...]) -> None:
        for path in (layout.root, layout.home, layout.scratch, *layout.temp, f"{layout.top}/bin"):
            os.makedirs(path, exist_ok=True)
        for name in ("python", "python3"):
            os.symlink(self._python, f"{layout.top}/bin/{name}")
        for name, data in with_bytecode(worker_files(workers)).items():
            file = Path(layout.library, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)

    def _variables(self, layout: Layout) -> dict[str, str]:
        home = Path(self._environ.get("HOME") or "/nonexistent")
        return {
            **{name: str(home / folder) for name, folder in _TOOL_HOMES.items() if os.path.isdir(home / folder)},
            **{name: self._environ[name] for name in _TOOL_VARIABLES if name in self._environ},
            "PATH": f"{layout.top}/bin:{self._environ.get('PATH', os.defpath)}",
            "MAVEN_OPTS": f"-Duser.home={layout.home}",  # Java does not read HOME
        }


class _Child:
    """An init process in a child process. If it holds a claim on its folder, the folder goes with it."""

    def __init__(self, command: list[str], env: dict[str, str], folder: Path, claim: int | None) -> None:
        self._folder = folder
        self._claim = claim
        self._errors = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._stream, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                env=env,
                start_new_session=True,
            )

    def write(self, data: bytes) -> None:
        self._stream.sendall(data)

    def read(self) -> Iterator[bytes]:
        return iter(lambda: self._stream.recv(2**18), b"")

    def last_words(self) -> str:
        try:
            return os.pread(self._errors.fileno(), 2000, 0).decode(errors="replace")
        except (OSError, ValueError):
            return ""

    def close(self) -> None:
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(4)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._stream.close()
        self._errors.close()
        if self._claim is not None:
            with suppress(OSError):
                remove(str(self._folder))
            os.close(self._claim)


SANDBOX = ProcessSandbox
