"""The seam between ci-eval and the places where untrusted code runs.

A `Recipe` is set up once, with a network, into an `Environment`. Any number of `Job`s start from it, each with its
own writable copy of the project and no network. Faults of the engine raise `SandboxError`; whatever the code itself
does, however badly, comes back as data.
"""

from __future__ import annotations

import shlex
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from ci_eval.config.tree import File
from ci_eval.errors import SandboxError

Command = tuple[str, ...]

# The name under which a job's Python imports ci_eval/worker.
WORKER_PACKAGE = "ci_eval_worker"
# For our own files in a project. Test runners do not look into a folder whose name starts with a dot.
OWN_FOLDER = ".ci-eval"


class TitledCommand(Command):
    """One of ours, whose words would tell a user little."""

    title: str


def titled(title: str, *words: str) -> Command:
    """`title` says what it is doing, such as "installing the dependencies"."""
    command = TitledCommand(words)
    command.title = title
    return command


def wrapped(command: Command, *words: str) -> Command:
    """As the last arguments of `words`, which run it. It keeps its title."""
    return titled(command.title if isinstance(command, TitledCommand) else f"`{shlex.join(command)}`", *words, *command)


@dataclass(frozen=True, kw_only=True)
class ImageBuild:
    """A base image of the user's own making. Its working directory is the project's folder.

    Its jobs are like any container of that image: commands run as its user, be that root, or as the one in their
    `CI_EVAL_USER`, and what they start in the background stays.
    """

    dockerfile: str
    files: tuple[File, ...] = field(default=(), repr=False)  # the build's context
    prebuilt: str | None = None  # the result of a build by others, which is used if it can be had
    # In place of the image's.
    user: str | None = None
    workdir: str | None = None
    folders: tuple[str, ...] = ()  # absolute; each is made anew and empty, for jobs to write in
    timeout: float = 600


@dataclass(frozen=True)
class SystemPackage:
    """Added to an image by its own package manager. The `process` sandbox adds nothing to the machine."""

    name: str
    is_installed: str = "false"  # for `sh`; an image in which it succeeds is left as it is
    install: str = ""  # for `sh`, as root, in place of `add_package NAME`, which it may call

    @property
    def script(self) -> str:
        return f"({self.is_installed}) || ({self.install or f'add_package {shlex.quote(self.name)}'})"


@dataclass(frozen=True)
class Dependencies:
    """The start of a set-up, which needs only some of the files. Recipes that differ in the others share its result."""

    paths: frozenset[str]
    last_command: Command


@dataclass(frozen=True, kw_only=True, eq=False)
class Recipe:
    name: str  # for messages
    files: tuple[File, ...] = field(default=(), repr=False)
    # Run in order, without a shell, in the project's folder. What they leave there or in HOME is kept.
    commands: tuple[Command, ...] = ()
    dependencies: Dependencies | None = None
    offline_commands: tuple[Command, ...] = ()  # run after those, with no network
    env: Mapping[str, str] = field(default_factory=dict)  # for set-up and for every job
    hosts: tuple[str, ...] = ()  # names that lead to the loopback, where the sandbox has names of its own
    image: str | None = None  # asked for by the user, so it beats the sandbox's own setting
    default_image: str | None = None  # used if nobody asks for one; None is the Python image
    system_packages: tuple[SystemPackage, ...] = ()
    timeout: float = 1800
    # The packages of ci_eval/worker that its jobs need besides `core`. Only those are shipped, and count in a hash.
    workers: tuple[str, ...] = ()
    build: ImageBuild | None = None  # in place of any image
    has_network: bool = False  # its jobs get the network of set-up; `Trust` says whether they may
    # Set up apart, once for all the recipes that name it. Jobs find its project's folder in their `tools`.
    tools: Recipe | None = None
    # For a set-up that fails.
    advice: str = (
        "fix the dependencies, give `setup_commands` that install only what the tests need, or give an `image` that "
        "has the tools"
    )
    # Given what the failed command printed: the advice for the cause that it shows, if that is a known one.
    diagnose: Callable[[str], str | None] = field(default=lambda output: None, repr=False)


@dataclass(frozen=True)
class Environment:
    location: str  # an image or a folder
    env: Mapping[str, str]
    workers: tuple[str, ...]
    tools: str | None = None  # a volume or a folder
    is_own_image: bool = False  # of an `ImageBuild`
    has_network: bool = False
    hosts: tuple[str, ...] = ()


class Ending(StrEnum):
    EXITED = "exited"
    TIMED_OUT = "timed out"
    OUT_OF_MEMORY = "out of memory"
    OUT_OF_DISK = "out of disk"


@dataclass(frozen=True, kw_only=True)
class Completed:
    ending: Ending
    status: int | None
    stdout: bytes  # at most `max_output` bytes: the tail
    stderr: bytes
    truncated: bool
    seconds: float

    @property
    def was_stopped(self) -> bool:
        """By a signal that comes from outside a program. A shell reports its child's as 128 more."""
        return any(self.status in (-each, 128 + each) for each in (signal.SIGKILL, signal.SIGTERM))


class JobLost(SandboxError):
    """The cluster took a job away, or its stream broke. `again_if_lost` does the work again."""


class JobOutOfMemory(SandboxError):
    """The kernel killed the whole job, as it does in a pod under cgroup v2."""


class WorkerError(SandboxError):
    """A worker failed while the job itself stayed sound."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class WorkerLost(WorkerError):
    """It ended, garbled its stream or missed its deadline."""

    def __init__(self, ending: Ending, status: int | None, log: str) -> None:
        super().__init__(f"the worker {ending}: {log.strip()[-500:]}", log)
        self.ending = ending
        self.status = status  # negative for a signal; None if we ended it

    @property
    def was_killed(self) -> bool:
        """Only then can the code that it ran be to blame. An exit or a silence is the worker's own."""
        return self.ending in (Ending.OUT_OF_MEMORY, Ending.OUT_OF_DISK) or (self.status or 0) < 0


class Channel(Protocol):
    """JSON messages to and from a long-lived worker. One thread may send while another receives."""

    def send(self, message: Mapping[str, Any]) -> None: ...

    def receive(self, timeout: float) -> dict[str, Any]:
        """The next message. Raises `WorkerLost`, after which the worker and its children are dead."""

    def close(self) -> None: ...


class Job(Protocol):
    """Commands start in `root`, and relative paths, a program's included, are taken from there."""

    @property
    def root(self) -> str:
        """The project's folder, as the job sees it."""

    @property
    def scratch(self) -> str:
        """An empty folder outside the project."""

    @property
    def tools(self) -> str:
        """What the recipe's `tools` made, to be read only."""

    def put(self, files: Mapping[str, bytes], *, executable: bool = False) -> None: ...

    def get(self, path: str, *, max_bytes: int = 16 * 2**20) -> bytes | None:
        """A regular file's contents; None if there is no such file or it is larger."""

    def run(
        self,
        command: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        max_output: int = 2**20,
    ) -> Completed:
        """Run to the end or the deadline, then kill whatever it started."""

    def spawn(self, module: str, *, python: str = "python3", env: Mapping[str, str] | None = None) -> Channel:
        """Start `main()` of a module in ci_eval/worker, which talks through `worker/core/channel.py`."""

    def close(self) -> None:
        """Leaves nothing behind. Safe to call twice, and from another thread."""


@dataclass(frozen=True)
class Finding:
    subject: str
    message: str
    is_note: bool = False  # worth a look, though runs work


@dataclass
class ClusterShare:
    """For a sandbox whose jobs, idle ones too, take room that others need. `--jobs` then bounds them all."""

    default_jobs: int
    on_full: Callable[[], None] = lambda: None  # called again and again while a job waits for room


class Sandbox(Protocol):
    """Safe to share between threads. Making one is free: it contacts nothing until it is used."""

    @property
    def isolates(self) -> bool: ...

    @property
    def cluster_share(self) -> ClusterShare | None: ...

    def check(self) -> None:
        """Raise `SandboxError`, with the fix, if jobs cannot run here."""

    def findings(self, images: Iterable[str]) -> Iterator[Finding]:
        """For `doctor`, after `check`: how jobs run here, on its own image and on these. Raises as `check` does."""

    def fingerprint(self, recipe: Recipe) -> tuple[object, ...]:
        """As JSON, all but the workers that decides how jobs of this recipe behave. Sets nothing up."""

    def prepare(self, recipe: Recipe) -> Environment:
        """Set up, unless that was done before. Raises `SetupError` with the log."""

    def start(self, environment: Environment) -> Job: ...

    def connect(self, job: Job) -> None:
        """Give a running job the network of set-up. Raises `SetupError` if that network cannot be joined later."""

    def close(self) -> None:
        """End every job and set-up now; what they were doing raises `SandboxError`, and nothing more can start."""
