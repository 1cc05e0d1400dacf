"""Reads tasks in Harbor's layout, and refuses by name what a job cannot give."""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field, PositiveFloat

from ci_eval.cache import digest
from ci_eval.config.checks import Check, Checks
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError

_REQUIRED = ("task.toml", "instruction.md", "tests/test.sh", "solution/solve.sh")
_COMPOSE = re.compile(r"environment/(docker-)?compose\.ya?ml")
_DEFAULTED = re.compile(r"\$\{\w+:-([^}]*)\}")
# Marks that keep a benchmark out of training data, and are no part of what is asked.
_CANARY = re.compile(r"\A(?:\s*(?:<!--[^\n]*canary[^\n]*-->|#[^\n]*canary[^\n]*)\n)+\s*", re.IGNORECASE)


class _Table(BaseModel):
    """Keys that are not named here alter nothing that we measure."""

    env: dict[str, str] = {}
    network_mode: str | None = None
    allow_internet: bool = False
    allowed_hosts: list[str] = []

    @property
    def variables(self) -> dict[str, str]:
        return {name: _DEFAULTED.sub(r"\1", value) for name, value in self.env.items()}


class _EnvironmentTable(_Table):
    build_timeout_sec: PositiveFloat = 600
    docker_image: str | None = Field(None, pattern=r"^\S+$")
    workdir: str | None = Field(None, pattern=r"^/[^\n]*$")
    gpus: int | None = None
    tpu: Any = None
    os: str = "linux"
    mcp_servers: list[Any] = []
    healthcheck: Any = None
    skills_dir: str | None = None


class _AgentTable(_Table):
    timeout_sec: PositiveFloat | None = None


class _VerifierTable(_Table):
    timeout_sec: PositiveFloat = 600
    environment: Any = None
    collect: list[Any] = []


class TaskSettings(BaseModel):
    environment: _EnvironmentTable = _EnvironmentTable()
    agent: _AgentTable = _AgentTable()
    verifier: _VerifierTable = _VerifierTable()
    solution: _Table = _Table()
    steps: list[Any] = []
    metadata: dict[str, Any] = {}
    checks: Checks = ()  # ci-eval's own key


@dataclass(frozen=True)
class TaskFolder:
    path: str  # from the config's folder
    files: Mapping[str, File]
    settings: TaskSettings

    @cached_property
    def fingerprint(self) -> str:
        return digest([(path, file.data, file.executable, file.is_link) for path, file in self.files.items()])

    @property
    def instruction(self) -> str:
        return _CANARY.sub("", self.text("instruction.md"))

    @property
    def labels(self) -> dict[str, str]:
        given = self.settings.metadata
        return {key: given[key] for key in ("category", "difficulty") if isinstance(given.get(key), str)}

    @property
    def has_image(self) -> bool:
        return "environment/Dockerfile" in self.files or bool(self.settings.environment.docker_image)

    @property
    def has_only_checks(self) -> bool:
        return not (self.below("tests") or self.below("solution"))

    def text(self, name: str) -> str:
        return decode(self.files[name].data, f"{self.path}/{name}")

    def below(self, folder: str) -> tuple[File, ...]:
        inside = (file for path, file in self.files.items() if path.startswith(f"{folder}/"))
        return tuple(replace(file, path=file.path.removeprefix(f"{folder}/")) for file in inside)


def find_task_folders(pattern: str, tree: Tree) -> list[str]:
    """A folder that is no task itself stands for the folders in it."""
    pattern = posixpath.normpath(pattern)
    if "**" in pattern:
        folders = {posixpath.dirname(path) for path in tree.glob(f"{pattern}/task.toml")}
    else:
        is_task = re.search(r"[*?\[]", pattern) or any(tree.exists(f"{pattern}/{name}") for name in _REQUIRED)
        pattern = pattern if is_task else f"{pattern}/*"
        folders = {"/".join(path.split("/")[: pattern.count("/") + 1]) for path in tree.glob(f"{pattern}/**")}
    if not (folders := {each for each in folders if not each.endswith("/__pycache__")}):
        raise ConfigError(f"`{pattern}` matches no task; name folders that hold a task.toml, such as tasks/*")
    return sorted(folders)


def read_task_folder(path: str, tree: Tree, suite_checks: Sequence[Check] = ()) -> TaskFolder:
    files = {file.path: file for file in tree.walk(path)}
    for name, file in files.items():
        # Only a build can take a link as it is.
        if file.is_link and (name == "environment/Dockerfile" or not name.startswith("environment/")):
            files[name] = File(name, tree.read(f"{path}/{name}"), executable=True)
    if "task.toml" not in files:
        raise ConfigError(f"the task `{path}` has no task.toml; add one, or move the folder away from the tasks")
    try:
        given = tomllib.loads(decode(files["task.toml"].data, f"{path}/task.toml"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}/task.toml is not valid TOML: {error}; mend it") from error
    folder = TaskFolder(path, files, Section.from_value(given, f"{path}/task.toml").parse(TaskSettings))
    if needs := list(dict.fromkeys(_unmet_needs(folder))):
        raise ConfigError(f"the task `{path}` needs {' and '.join(needs)}, which ci-eval cannot give; leave it out")
    required = [*_REQUIRED, *([] if folder.settings.environment.docker_image else ["environment/Dockerfile"])]
    if folder.has_only_checks and (suite_checks or folder.settings.checks):
        required = ["instruction.md"]
    if taken := {check.name for check in suite_checks} & {check.name for check in folder.settings.checks}:
        raise ConfigError(f"the task `{path}` and its suite both have a check called `{min(taken)}`; rename one")
    if missing := [name for name in required if name not in files]:
        raise ConfigError(f"the task `{path}` has no {' and no '.join(missing)}; add what is missing")
    if not folder.instruction.strip():
        raise ConfigError(f"{path}/instruction.md is empty; say there what the agent is to do")
    return folder


def _unmet_needs(folder: TaskFolder) -> Iterator[str]:
    settings, environment = folder.settings, folder.settings.environment
    tables = (environment, settings.agent, settings.verifier, settings.solution)
    networked = (
        each.allow_internet or each.allowed_hosts or each.network_mode not in (None, "no-network") for each in tables
    )
    needs = {
        "Docker Compose": any(map(_COMPOSE.fullmatch, folder.files)),
        "GPUs": environment.gpus or environment.tpu,
        "several steps": settings.steps or folder.below("steps"),
        "a network (`network_mode` or `allow_internet`)": any(networked),
        "MCP servers": environment.mcp_servers,
        "a service with a `healthcheck`": environment.healthcheck,
        "a `skills_dir`": environment.skills_dir,
        "an image of its own for the verifier": settings.verifier.environment or "tests/Dockerfile" in folder.files,
        "`verifier.collect` commands": settings.verifier.collect,
        "Windows": environment.os.lower() != "linux",
    }
    yield from (name for name, is_needed in needs.items() if is_needed)
    for value in (value for table in tables for value in table.variables.values()):
        yield from (f"the host's variable {name}" for name in re.findall(r"\$\{(\w+)", value))
