"""Reads tasks in Harbor's layout, and names what one needs that a job cannot give."""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat

from ci_eval.cache import digest
from ci_eval.config.checks import Check, Checks
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError
from ci_eval.sandbox.dockerfile import needs_buildkit

_REQUIRED = ("task.toml", "instruction.md", "tests/test.sh", "solution/solve.sh")
_COMPOSE = re.compile(r"(environment|tests)/(docker-)?compose\.ya?ml")
_DEFAULTED = re.compile(r"\$\{\w+:-([^}]*)\}")
# Marks that keep a benchmark out of training data, and are no part of what is asked.
_CANARY = re.compile(r"\A(?:\s*(?:<!--[^\n]*canary[^\n]*-->|#[^\n]*canary[^\n]*)\n)+\s*", re.IGNORECASE)


_User = Annotated[str | None, BeforeValidator(lambda user: user if user is None else str(user))]


class _Table(BaseModel):
    """Keys that are not named here alter nothing that we measure."""

    env: dict[str, str] = {}
    network_mode: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        return {name: _DEFAULTED.sub(r"\1", value) for name, value in self.env.items()}


class EnvironmentTable(_Table):
    allow_internet: bool | None = None
    build_timeout_sec: PositiveFloat = 600
    docker_image: str | None = Field(None, pattern=r"^\S+$")
    workdir: str | None = Field(None, pattern=r"^/[^\n]*$")
    gpus: int | None = None
    tpu: Any = None
    os: str = "linux"
    mcp_servers: list[Any] = []
    healthcheck: Any = None
    skills_dir: str | None = None

    def network_of(self, phase: _Table) -> str:
        """Public is Harbor's default, and says nothing of a need."""
        return phase.network_mode or self.network_mode or ("no-network" if self.allow_internet is False else "public")


class _AgentTable(_Table):
    timeout_sec: PositiveFloat | None = None
    user: _User = None


class _CollectTable(BaseModel):
    command: str
    service: str = "main"
    timeout_sec: PositiveFloat = 60
    user: _User = None


class _VerifierTable(_Table):
    timeout_sec: PositiveFloat = 600
    user: _User = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentTable | None = None
    collect: list[_CollectTable] = []

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" if self.environment_mode else self.environment is not None


class _ArtifactTable(BaseModel):
    source: str = Field(min_length=1)
    exclude: list[str] = []
    service: str | None = None


class TaskSettings(BaseModel):
    environment: EnvironmentTable = EnvironmentTable()
    agent: _AgentTable = _AgentTable()
    verifier: _VerifierTable = _VerifierTable()
    solution: _Table = _Table()
    artifacts: list[
        Annotated[_ArtifactTable, BeforeValidator(lambda each: {"source": each} if isinstance(each, str) else each)]
    ] = []
    steps: list[Any] = []
    metadata: dict[str, Any] = {}
    checks: Checks = ()  # ci-eval's own key

    @property
    def verifiers_environment(self) -> EnvironmentTable:
        return self.verifier.environment or self.environment


@dataclass(frozen=True)
class TaskFolder:
    path: str  # from the config's folder
    files: Mapping[str, File]
    settings: TaskSettings

    @cached_property
    def fingerprint(self) -> str:
        return digest([(path, file.contents, file.executable, file.is_link) for path, file in self.files.items()])

    @property
    def instruction(self) -> str:
        return _CANARY.sub("", self.text("instruction.md")) if "instruction.md" in self.files else ""

    @property
    def labels(self) -> dict[str, str]:
        given = self.settings.metadata
        return {key: given[key] for key in ("category", "difficulty") if isinstance(given.get(key), str)}

    @property
    def has_image(self) -> bool:
        return "environment/Dockerfile" in self.files or bool(self.settings.environment.docker_image)

    @property
    def has_only_checks(self) -> bool:
        return not (self.below("tests") or self.below("solution") or self.has_verifier_image)

    @property
    def has_verifier_image(self) -> bool:
        own = self.settings.verifier.environment
        return self.settings.verifier.is_separate and bool(
            "tests/Dockerfile" in self.files or (own and own.docker_image)
        )

    @cached_property
    def obstacle(self) -> str | None:
        """Why it cannot be run or audited, though it may be valid."""
        if needs := list(dict.fromkeys(_unmet_needs(self))):
            return f"it needs {' and '.join(needs)}, which ci-eval cannot give"
        if not self.has_only_checks and "solution/solve.sh" not in self.files:
            return "it has no solution/solve.sh, to show that its tests can pass"
        return None if self.instruction.strip() else "its instruction.md is empty"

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
        raise ConfigError(f"{path}/task.toml is not valid TOML: {error}; fix it") from error
    root = Section.from_value(given, f"{path}/task.toml")
    _refuse_misplaced_checks(root)
    folder = TaskFolder(path, files, root.parse(TaskSettings))
    if any(_unmet_needs(folder)):
        return folder
    required = ["instruction.md"]
    required += ["tests/test.sh"] * (not folder.has_verifier_image) + ["environment/Dockerfile"] * (
        not folder.has_image
    )
    if folder.has_only_checks and (suite_checks or folder.settings.checks):
        required = ["instruction.md"]
    if taken := {check.name for check in suite_checks} & {check.name for check in folder.settings.checks}:
        raise ConfigError(f"the task `{path}` and its suite both have a check called `{min(taken)}`; rename one")
    if missing := [name for name in required if name not in files]:
        raise ConfigError(f"the task `{path}` has no {' and no '.join(missing)}; add what is missing")
    return folder


def _refuse_misplaced_checks(table: Section) -> None:
    """Unknown keys are Harbor's and are skipped, so checks under a misspelt key or in a table would be lost."""
    for place in (table.at(key) for key in table.value if table.path or key != "checks"):
        if any(map(_is_check, place.value if isinstance(place.value, list) else [place.value])):
            raise place.error("holds a check, which is not read here; write each under a `[[checks]]` of its own")
        if isinstance(place.value, dict) and not table.path:
            _refuse_misplaced_checks(place)


def _is_check(value: Any) -> bool:
    return isinstance(value, dict) and "name" in value and len(value) == 2 and value.keys() <= Check.model_fields.keys()


def _unmet_needs(folder: TaskFolder) -> Iterator[str]:
    settings = folder.settings
    environments = (settings.environment, settings.verifiers_environment)
    services = {each.service for each in settings.artifacts} | {each.service for each in settings.verifier.collect}
    needs = {
        "Docker Compose": any(map(_COMPOSE.fullmatch, folder.files)) or services - {None, "main"},
        "GPUs": any(each.gpus or each.tpu for each in environments),
        "several steps": settings.steps or folder.below("steps"),
        "MCP servers": settings.environment.mcp_servers,
        "a service with a `healthcheck`": any(each.healthcheck for each in environments),
        "a `skills_dir`": settings.environment.skills_dir,
        "Windows": any(each.os.lower() != "linux" for each in environments),
    }
    yield from (name for name, is_needed in needs.items() if is_needed)
    for table in (*environments, settings.agent, settings.verifier, settings.solution):
        for value in table.variables.values():
            yield from (f"the host's variable {name}" for name in re.findall(r"\$\{(\w+)", value))
    own = settings.verifier.environment
    is_built = {
        "environment/Dockerfile": not settings.environment.docker_image,
        "tests/Dockerfile": settings.verifier.is_separate and not (own and own.docker_image),
    }
    for name in (name for name in is_built if is_built[name] and name in folder.files):
        if syntax := needs_buildkit(folder.text(name)):
            yield f"BuildKit for `{syntax}` in {name}"
