"""The seam between the judge of changed files and the ways to build and test a project.

A `Toolchain` turns a `Project` into a `Recipe`, runs the intact tests once to get an `IntactRun`, and then judges
changed files against it: without a job where the text alone decides, else in a warm `Session`.
"""

from __future__ import annotations

import operator
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Protocol, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ci_eval.config.section import OneOf, Options
from ci_eval.config.tree import File
from ci_eval.languages import all_languages
from ci_eval.sandbox.base import Command, Job, Recipe
from ci_eval.toolchains import TOOLCHAINS
from ci_eval.toolchains.service_options import Script, ServiceEntry, ServiceOptions, SystemPackageName
from ci_eval.worker.core.changes import FileChanges

# Part of the key of every cached reference and judgement. Raise it when a toolchain would now give another one.
JUDGE_VERSION = 9


def _language_names() -> list[str]:
    return [*dict.fromkeys(language.name for language in all_languages())]


def _argument(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character, which no command can be given; remove it")
    return text


def _assignment(text: str) -> str:
    if text.find("=") < 1:
        raise ValueError(f"{text!r:.80} is not NAME=value; write it so, as in TZ=UTC")
    return text


def _requirement(text: str) -> str:
    if text.startswith("-"):
        raise ValueError(f"{text!r:.80} is an option; give a package's name, and put commands in `setup_commands`")
    return text


def _inner_path(text: str) -> str:
    path = posixpath.normpath(text.replace("\\", "/"))
    if path.split("/")[0] in ("", ".."):
        raise ValueError(f"{text!r:.80} leaves the repository; give a path from its root")
    return path


def _is_none(value: object) -> bool:
    return value is None


Argument = Annotated[str, AfterValidator(_argument)]
Program = Annotated[str, Field(min_length=1), AfterValidator(_argument)]
InnerPath = Annotated[Program, AfterValidator(_inner_path)]


class SetupOptions(Options):
    """How a repository is set up. Commands run in its `workdir`, without a shell."""

    runner_command: Program | None = None
    """The program that runs the tests, such as `./mvnw`, `yarn`, or the Python of a virtual environment that
    `setup_commands` make."""
    setup_commands: tuple[tuple[Program, tuple[Argument, ...]], ...] | None = None
    """Each is `[program, [arguments]]`. They run once, with a network, in place of the usual installation. For
    cargo, Go, Maven and Gradle the usual one follows them, since tests run offline."""
    env: tuple[Annotated[Argument, AfterValidator(_assignment)], ...] = ()
    """`NAME=value` entries for set-up, the build and the tests."""
    # Left out of a dump while empty, so that the hashes in stored studies and reports stay as they were.
    packages: tuple[Annotated[Program, AfterValidator(_requirement)], ...] = Field((), exclude_if=operator.not_)
    """Python or npm packages to install besides those that the project declares."""
    image: str | None = None
    """The base image for this repository. It overrides `sandbox.image` and the version that the project declares."""
    workdir: InnerPath | None = Field(None, exclude_if=_is_none)
    """The folder that its commands and tests run in: its root, unless its own workflow names another. Other paths
    stay relative to the root. A member of a workspace is installed from the root."""
    env_file: InnerPath | None = Field(None, exclude_if=_is_none)
    """A committed file of `NAME=value` lines, in `workdir` or the root. `${NAME}` refers to earlier lines and to
    `env`, never to your machine. `env` overrides it."""
    system_packages: tuple[SystemPackageName, ...] = Field((), exclude_if=operator.not_)
    """For the image's package manager, such as `libpq-dev`. One that ends in `?` is skipped if it does not exist."""
    services: tuple[ServiceEntry, ...] | None = Field(None, exclude_if=_is_none)
    """Servers for the tests, such as `[postgresql, redis]`. Found from the project's files if left out. `[]` starts
    none."""
    migrate_commands: tuple[Script, ...] | None = Field(None, exclude_if=_is_none)
    """Lines for `sh` that fill the `services`, once, after set-up and with no network. Found if left out."""

    @property
    def servers(self) -> tuple[ServiceOptions, ...]:
        return self.services or ()

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (entry.partition("=") for entry in self.env)}

    @property
    def setup(self) -> tuple[Command, ...] | None:
        if self.setup_commands is None:
            return None
        return tuple((program, *arguments) for program, arguments in self.setup_commands)


class ProjectOptions(SetupOptions):
    """How a repository is set up, built and tested."""

    language: Annotated[str, OneOf(_language_names)] | None = None
    """By default, that of most of its source files."""
    runner: Annotated[str, OneOf(TOOLCHAINS.keys)] | None = None
    """Found from the project's files if left out."""
    runner_args: tuple[Argument, ...] | None = None
    """For the runners of Node.js and for `junit`: all arguments of `runner_command`. For Gradle: the tasks, by
    default `test`."""
    runner_extra_args: tuple[Argument, ...] = ()
    """Further arguments for the runner, such as the tests to run. For cargo, those after `--` go to the test
    programs."""
    build_command: Program | None = None
    """Runs before the tests, for each answer. If it fails, so does the answer. For Node.js it replaces the project's
    own check of types."""
    build_args: tuple[Argument, ...] = ()
    """Its arguments."""
    reports: Program | None = Field(None, exclude_if=operator.not_)
    """For `runner: junit`: a glob of the JUnit XML files that the tests write, from the root."""

    @model_validator(mode="after")
    def _junit_has_its_keys(self) -> Self:
        if self.runner == "junit" and not (self.runner_command and self.reports):
            raise ValueError("`runner: junit` needs `runner_command`, and `reports`, a glob of the XML that it writes")
        if self.reports and self.runner != "junit":
            raise ValueError("`reports` is read only by `runner: junit`; set that, or remove it")
        if self.reports and (self.reports.startswith("/") or ".." in self.reports.split("/")):
            raise ValueError("`reports` leaves the project; give a glob from its root, such as build/*.xml")
        return self

    @property
    def build(self) -> Command | None:
        return (self.build_command, *self.build_args) if self.build_command else None


@dataclass(frozen=True, kw_only=True)
class Project:
    name: str  # for messages
    files: tuple[File, ...] = field(repr=False)
    options: ProjectOptions = field(default_factory=ProjectOptions)
    src_path: str = ""  # the folder or file, from the root, where holes are expected
    notes: tuple[str, ...] = ()  # what its options were found to be, in sentences
    is_moving: bool = False  # its files change from commit to commit, so its dependencies are set up apart

    @cached_property
    def in_workdir(self) -> Project:
        """As if that folder were its root."""
        if self.options.workdir in (None, "."):
            return self
        top = f"{self.options.workdir}/"
        files = tuple(replace(file, path=file.path[len(top) :]) for file in self.files if file.path.startswith(top))
        return replace(self, files=files, src_path=self.src_path[len(top) :] if self.src_path.startswith(top) else "")

    @cached_property
    def contents(self) -> Mapping[str, bytes]:
        """The regular files, by path."""
        return {file.path: file.data for file in self.files if not file.is_link}

    def single_edit(self, changes: FileChanges) -> FileEdit | None:
        """None unless they only rewrite one file that exists, which is all that the shortcuts know."""
        if len(changes) != 1:
            return None
        [(path, after)] = changes.items()
        return FileEdit(path, self.contents[path], after) if after is not None and path in self.contents else None


@dataclass(frozen=True)
class FileEdit:
    path: str
    before: bytes
    after: bytes


class _Stored(BaseModel):
    """Goes into the cache by `model_dump(mode="json")`, and comes back by `model_validate`."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class IntactRun(_Stored):
    """What the intact project does."""

    passing: tuple[str, ...]  # the fixed denominator; never empty
    checks: tuple[str, ...] = ()  # the project's own that pass, such as one of types, which an answer must pass too
    failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()  # passed in some runs only, so left out of `passing`
    unloaded: tuple[str, ...] = ()  # files of tests that do not load
    reasons: dict[str, str] = {}  # the error of each of `failing` and `unloaded`
    folders: tuple[str, ...] = ()  # those of `source_folders` that the tests were seen to use
    # By file, the lines from 1 that no test was seen to run. They are tried last for holes, and decide no answer.
    unreached: dict[str, frozenset[int]] = {}
    has_shortcuts: bool = False  # whether an answer can be judged by less than the whole suite
    seconds: float = 0.0  # of one build and whole suite
    notes: tuple[str, ...] = ()  # sentences for the report
    warnings: tuple[str, ...] = ()  # those that come before all else, as on a version that could not be had
    data: dict[str, Any] = {}  # JSON that only its toolchain reads

    @property
    def required(self) -> set[str]:
        """The tests and checks that decide an answer."""
        return {*self.passing, *self.checks}


class Judgement(_Stored):
    passed: bool  # every test of `IntactRun.passing` still passes
    # How many of those pass. None under `fail_fast`, and only then.
    tests_passed: int | None = None
    failed_tests: tuple[str, ...] = ()
    reason: str = ""  # of a failure: one line that names the failing test
    log: str = ""
    test_seconds: float = 0.0  # spent inside the tests that ran
    stalled: bool = False  # it timed out while waiting or was killed, so it is not stored
    # A test that it fails was seen to pass on the intact code in the same job, so the machine is not the cause.
    is_confirmed: bool = Field(False, exclude=True)
    route: str = ""  # how it was decided, in a word or two, such as "syntax" or "whole suite"


class Session(Protocol):
    """Builds and tests in a job of its own, each time from the intact files and clean state.

    After an error, the job is fit only to be closed.
    """

    def run_intact(self, on_progress: Callable[[str], None]) -> IntactRun:
        """Raises `SetupError` if no test passes, or if the tests do not use the project's own files."""

    def judge(
        self,
        intact: IntactRun,
        changes: FileChanges,
        *,
        exhaustive: bool = False,
        fail_fast: bool = False,
        seeks_failure: bool = False,
    ) -> Judgement:
        """Whatever the code does (a crash, an endless loop, an exit) is a failed judgement, or else a `CodeFault`.

        With `seeks_failure`, which needs `fail_fast`, a pass proves nothing: the tests that do not reach the change
        and the checks that follow the tests may be left out.
        """

    def close(self) -> None: ...


class Toolchain(Protocol):
    """Holds no state, and is safe to share between threads."""

    @property
    def runner(self) -> str:
        """Its key in `TOOLCHAINS`."""

    @property
    def language(self) -> str:
        """A `family` of ci_eval/languages, or "" for a language that has no grammar there."""

    def detect(self, project: Project) -> bool:
        """Whether the files look like a project of this runner."""

    def recipe(self, project: Project) -> Recipe: ...

    def decide(self, project: Project, intact: IntactRun, edit: FileEdit, *, fail_fast: bool) -> Judgement | None:
        """The judgement, if it needs no job. This is a shortcut, so an exhaustive run does not ask."""

    def open(self, job: Job, project: Project) -> Session: ...


def judge_tests(
    intact: IntactRun, failed: Sequence[str], *, fail_fast: bool, detail: str = "", **fields: Any
) -> Judgement:
    """The judgement when just these tests of the reference no longer pass; `detail` is why the first does not."""
    reason = ""
    if failed:
        count = "a test fails" if fail_fast else "1 test fails" if len(failed) == 1 else f"{len(failed)} tests fail"
        reason = f"{count}: {failed[0]}" + (f" ({' '.join(detail.split()):.200})" if detail.strip() else "")
    return Judgement(
        passed=not failed,
        tests_passed=None if fail_fast else len(intact.passing) - len(failed),
        failed_tests=tuple(failed),
        reason=reason,
        **fields,
    )


def judge_broken(reason: str, *, fail_fast: bool, **fields: Any) -> Judgement:
    """The judgement when no test can be said to pass, as when the code does not build."""
    return Judgement(passed=False, tests_passed=None if fail_fast else 0, reason=reason, **fields)
