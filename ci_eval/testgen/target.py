"""The seam between the optimizer's loop and a language.

A `Target` is one project. It lends a `ModuleSession` on a module or a package, which generates and runs tests in a job.
Given the same calls in the same order, a session gives the same answers, so a run bounded by iterations replays.
Whatever a test or the module does comes back as data; only faults of ours raise.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from ci_eval.errors import CiEvalError, ConfigError
from ci_eval.languages import all_languages

if TYPE_CHECKING:
    from ci_eval.context import RunContext
    from ci_eval.sources import Snapshot
    from ci_eval.testgen.options import TargetOptions

Kind = Literal["unit", "property", "fuzz", "routes"]


class Unusable(CiEvalError):
    """A module cannot be imported, has no mutants or acts on import. The other modules go on."""


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str  # within its module, such as "Version.parse"
    first_line: int
    last_line: int
    # Context for a strategy.
    parameters: int = 0
    typed: bool = False
    has_examples: bool = False


@dataclass(frozen=True, kw_only=True)
class Mutant:
    id: str
    function: str
    line: int
    diff: str  # for a prompt
    # Its function is known to run only at import. It counts in the score, but nothing is spent on it.
    at_import: bool = False
    # Importing the project runs its line, and no mutant is on by then. So a test may miss it here and not in real life.
    runs_on_import: bool = False


@dataclass(frozen=True, kw_only=True)
class Member:
    """One module of a package."""

    name: str
    path: str
    offset: int  # what is added to the numbers of its lines
    source: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Module:
    """A Python module or a JVM class; or a package, as if its members' files were joined into one.

    In a package, a function's name starts with its module's and a colon.
    """

    name: str
    path: str  # from the project's root
    source: str = field(repr=False)
    functions: tuple[Function, ...]
    lines: frozenset[int]  # all that can run
    branches: frozenset[tuple[int, int]]  # (line, which way out of it)
    mutants: tuple[Mutant, ...] = field(repr=False)
    members: tuple[Member, ...] = ()
    offset: int = 0  # if it is a part of a package: what was added to the numbers of its lines
    framework: str = ""  # of its tests, if that is not the target's usual one
    has_routes: bool = False  # it may be a web application, which a test client can send requests to
    is_narrowed: bool = False  # to some of its lines
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, for each module that could not be a member

    def home_of(self, function: str) -> Module:
        """The module that defines a function."""
        member = next((each for each in self.members if each.name == function.partition(":")[0]), None)
        return self.part(member) if member else self

    def part(self, member: Member) -> Module:
        """One member alone. Its lines keep the package's numbers, and its source is padded to match."""
        own, prefix = range(member.offset + 1, member.offset + member.source.count("\n") + 2), f"{member.name}:"
        return Module(
            name=member.name,
            path=member.path,
            offset=member.offset,
            is_narrowed=self.is_narrowed,
            source="\n" * member.offset + member.source,
            functions=tuple(each for each in self.functions if each.name.startswith(prefix)),
            lines=frozenset(line for line in self.lines if line in own),
            branches=frozenset(branch for branch in self.branches if branch[0] in own),
            mutants=tuple(each for each in self.mutants if each.function.startswith(prefix)),
        )

    def within(self, changed: Mapping[str, Collection[int]]) -> Module:
        """With only what lies on these lines, which are by path, left to reach or kill."""
        offsets = {each.path: each.offset for each in self.members} or {self.path: 0}
        lines = {line + offsets[path] for path in changed.keys() & offsets.keys() for line in changed[path]}
        return replace(
            self,
            is_narrowed=True,
            lines=self.lines & lines,
            branches=frozenset(branch for branch in self.branches if branch[0] in lines),
            mutants=tuple(each for each in self.mutants if each.line in lines),
        )


@dataclass(frozen=True, kw_only=True)
class Test:
    """One test that stands alone. Names need not be unique: `Syntax.render` makes them so."""

    __test__ = False  # not one for pytest to collect

    name: str
    code: str  # the function or method, with its decorators or annotations
    preamble: tuple[str, ...] = ()  # the imports and helpers that it needs, one statement each
    kind: Kind = "unit"
    # "existing" is one of the project's own tests: it is measured, but never dropped or written out.
    origin: Literal["search", "model", "bred", "existing"] = "search"
    # From the search of a package: the function where it gains most or crashes, and the mutants seen to fail it.
    function: str = field(default="", compare=False)
    kills: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # All such tests of a run are written to the same module's file, as they share a fixture that must run only once.
    needs_one_file: bool = field(default=False, compare=False)
    # JSON that only its language reads, such as the calls that it was rendered from.
    recipe: Any = field(default=None, compare=False, repr=False)

    @property
    def is_of_routes(self) -> bool:
        """Such a test needs the project's fixtures and services, so it is slow and runs apart from the others."""
        return self.kind == "routes"


class RunStatus(StrEnum):
    PASSED = "passed"
    BROKEN = "broken"  # does not compile, misuses the module, is skipped or hangs
    WRONG = "wrong"  # an expected value was guessed wrongly
    CRASHED = "crashed"  # the module failed on sound input, or broke a property: a suspected bug


@dataclass(frozen=True, kw_only=True)
class Run:
    status: RunStatus
    lines: frozenset[int] = frozenset()  # those run by importing the module included
    branches: frozenset[tuple[int, int]] = frozenset()
    paths: frozenset[tuple[str, str]] = frozenset()  # (function, a hash of one way through it)
    error: str = ""  # for people and for the next prompt
    place: str = ""  # for a repair: the statement of the test that failed, and that of the module
    trace: str = ""  # if CRASHED: a hash of the exception's type and place, which survives edits elsewhere
    # If it failed: the test with observed values for guessed ones, or its sound part, where the language can tell.
    repaired: Test | None = None
    is_skipped: bool = False
    starts_process: bool = False  # in which no mutant is on


@dataclass(frozen=True, kw_only=True)
class OwnTests:
    tests: tuple[Test, ...]
    unloaded: int = 0  # about how many more lie in files that do not load
    error: str = ""  # of the first such file
    run_on_load: frozenset[str] = frozenset()  # the mutants whose lines run while they load, before any is switched on


@dataclass(frozen=True, kw_only=True)
class Request:
    """One batch from the generators that need no model."""

    kind: Kind
    seed: int
    size: int  # at most so many tests
    effort: int  # about so many inputs tried
    is_brief: bool = False  # one of many short runs, so it tries no more inputs than `effort` asks for
    focus: str | None = None  # a function's name
    inputs: str = "mixed"  # how values are drawn: "mixed", "boundary", "examples" or "wide"
    parents: tuple[Test, ...] = ()  # one to mutate, or two to cross over; a language may leave this to `Syntax.breed`
    # What the pool has yet to reach.
    lines: frozenset[int] = frozenset()
    branches: frozenset[tuple[int, int]] = frozenset()
    mutants: tuple[str, ...] = ()
    inspiration: tuple[Test, ...] = ()  # a model's tests since the last request, right or wrong, to take inputs from
    draws_blindly: bool = False  # gaps and ways to vary an input, whatever each has yielded
    seconds: float | None = None  # stop by then; None in a run that must replay
    clock: Literal["wall", "cpu"] = "wall"  # which `seconds` are meant


@dataclass(frozen=True, kw_only=True)
class Batch:
    tests: tuple[Test, ...]  # one that shows a suspected bug is shrunk, and fails as CRASHED when run
    executions: int = 0  # inputs tried, which is its cost in a run bounded by iterations
    fault: str = ""  # why it is empty, if something failed; it follows "as"


PROCESS_DIED = "the process that ran the code crashed or hung"


class ModuleSession(Protocol):
    """For one thread. It starts with no memory of other sessions, though its job may be a warm one."""

    @property
    def module(self) -> Module: ...

    @property
    def cpu_seconds(self) -> float:
        """Used in the job since this session began."""

    def existing(self) -> OwnTests:
        """The project's own tests that may reach this module. Raises `SetupError` if their runner does not start."""

    def generate(self, request: Request) -> Batch: ...

    def run(self, tests: Sequence[Test]) -> Sequence[Run]:
        """One result for each test. One bad test costs no other."""

    def kills(self, tests: Sequence[Test], mutants: Sequence[str], *, every: bool = False) -> Sequence[frozenset[str]]:
        """For each passing test, the mutants that it kills or times out.

        A mutant may be credited to its first killer alone, unless `every` asks for more, to minimise a suite with.
        """

    def rerun(self, tests: Sequence[Test], times: int, seed: int) -> Sequence[Sequence[bool]]:
        """For each test, whether it passed in each of so many fresh interpreters, with other hash seeds and orders.

        Tests of routes come in a call of their own.
        """

    def format(self, files: Mapping[str, str]) -> Mapping[str, str]:
        """Test files, as the project's formatter would leave them."""


class Syntax(Protocol):
    """What can be done to tests without running them."""

    def split(self, reply: str, module: Module) -> Sequence[Test]:
        """The tests in a model's reply. Those that do not parse are left out."""

    def normalise(self, test: Test) -> str:
        """Its syntax tree as text, the same for tests that differ only in names, comments and layout."""

    def weaknesses(self, test: Test) -> Sequence[str]:
        """Any of "no assertion", "tautology", "address", "clock" and "private state"."""

    def breed(self, parents: Sequence[Test], seed: int, size: int) -> Sequence[Test]:
        """Twist the boundary values of one test, or splice the inputs and assertions of two."""

    def render(self, module: Module, tests: Sequence[Test]) -> Mapping[str, str]:
        """Test files that need nothing of ours, by path under the output folder (`tests/...`)."""


class Target(Protocol):
    """Safe to share between threads. Making one starts nothing."""

    @property
    def language(self) -> str:
        """ "python" or "java"."""

    @property
    def framework(self) -> str:
        """For prompts, such as "pytest"."""

    @property
    def identity(self) -> str:
        """A hash of all that decides what its sessions answer, for cache keys."""

    @property
    def modules(self) -> Mapping[str, str]:
        """Name -> path, of those that define a function. Read from the files, with no job."""

    @property
    def notes(self) -> Sequence[str]:
        """For the report: what the project's files were found to declare."""

    @property
    def syntax(self) -> Syntax: ...

    def session(self, module: str) -> AbstractContextManager[ModuleSession]:
        """Raises `Unusable` or `SetupError`. It holds one of the run's jobs."""


@runtime_checkable
class PackageTarget(Target, Protocol):
    """A target whose modules can be searched together."""

    def package_session(self, modules: Sequence[str], *, reads_tests: bool) -> AbstractContextManager[ModuleSession]:
        """Tests may enter through any module of the project, and earn credit in these."""


def open_target(snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> Target:
    """For the language that the options name, or else that of most files under `src_path`."""
    paths = [file.path for file in snapshot.files if snapshot.includes(file.path)]
    named = repository.language or {"pytest": "python", "maven": "java"}.get(repository.runner or "")
    known = [each for each in all_languages() if each.target_module and named in (None, each.name)]
    counts = {language: sum(path.endswith(language.suffixes) for path in paths) for language in known}
    language = max(counts, key=lambda each: counts[each])
    if not counts[language]:
        names = " or ".join(each.name for each in known)
        raise ConfigError(
            f"{snapshot.name} has no {names} files under `{snapshot.src_path or '.'}`; "
            "point `src_path` at the code to test"
        )
    target: Target = import_module(str(language.target_module)).open_target(snapshot, repository, context)
    return target
