"""What an entry of `agents` and a `kind: agent` suite may say."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ci_eval.config.access import Variable
from ci_eval.config.schema import Network, SuiteOptions
from ci_eval.config.section import OneOf, Options
from ci_eval.models.providers.programs import CommandLine
from ci_eval.projects.options import RepositoryOptions
from ci_eval.suites.agent.presets import PRESETS
from ci_eval.toolchains.base import Argument, ProjectOptions

TaskKind = Literal["function", "bug", "commit"]


class TrialLimits(Options):
    """For one trial. Reaching one ends the trial, and what the agent left is judged."""

    usd: float | None = Field(None, gt=0, strict=True)
    """US dollars."""
    tokens: int | None = Field(None, ge=1, strict=True)
    """Input and output together."""
    calls: int = Field(200, ge=1, strict=True)
    """Calls to the model."""
    minutes: float = Field(10, gt=0, le=300, strict=True)
    """Of the agent's own work. Waiting for the model does not count. A task's own limit holds too."""


class AgentOptions(Options):
    """A coding agent: a `preset`, or your own `command`."""

    preset: Annotated[str, OneOf(PRESETS.keys)] | None = None
    """An agent that ci-eval installs. `codex` needs a model with `api: responses`, `claude-code` an `anthropic`
    model, and `aider` one with `api: chat`."""
    version: str | None = Field(None, pattern=r"^\d+\.\d+\.\d+[\w.+-]*$")
    """The exact version of the preset's package. The default is the one that ci-eval was tested with."""
    command: CommandLine | None = None
    """Starts in the task's workspace, with the instruction on stdin. `OPENAI_BASE_URL`, `ANTHROPIC_BASE_URL`,
    `OPENAI_MODEL`, `ANTHROPIC_MODEL` and dummy keys are set."""
    args: tuple[Argument, ...] = ()
    """Further arguments."""
    files: tuple[str, ...] = ()
    """Globs of the files that `command` needs, besides those that it names or imports. They lie outside the
    workspace, below `$CI_EVAL_AGENT`."""
    setup_commands: tuple[CommandLine, ...] = ()
    """Run once, with a network. What they leave among the agent's files is kept. So is what `pip install` installs,
    for a command that starts with `python3`."""
    setup_files: tuple[str, ...] | None = None
    """Globs of all that `setup_commands` read. They then run again only when one of those files changes."""
    image: str | None = None
    """Where the agent is installed. For `codex` and `claude-code` it needs npm. The agent runs in each task's own
    image."""
    env: dict[Variable, Argument] = {}
    """Further variables."""
    model: str | None = None
    """An `openai` or `anthropic` entry of `models`. Its `params` go into each request. Its `max_tokens`, or else
    16,384, limits a request that sets no limit."""
    instructions: tuple[str, ...] = ()
    """Files, folders and globs. Each side's copies are put into every workspace, with what they link to or import
    with `@path`."""
    limits: TrialLimits = TrialLimits()
    """For one trial."""

    @model_validator(mode="after")
    def _is_one_agent(self) -> Self:
        if bool(self.preset) == bool(self.command):
            raise ValueError(f"give either `command` or a `preset`, which is one of {', '.join(PRESETS)}")
        if self.preset and (self.files or self.setup_commands or self.setup_files):
            raise ValueError(
                "a preset installs itself; remove `files`, `setup_commands` and `setup_files`, or use `command`"
            )
        if self.preset and not self.model:
            raise ValueError("`model` is missing; give a name from `models`")
        if self.command and self.version:
            raise ValueError("`version` is for a preset; remove it")
        return self


class TaskRepositoryOptions(RepositoryOptions, ProjectOptions):
    """A project to make tasks from."""

    tasks: int = Field(20, ge=1, le=10_000, strict=True)
    """How many to make from the suite's `seed`."""
    kinds: tuple[TaskKind, ...] = Field(("function", "bug", "commit"), min_length=1)
    """`function` removes a body of 3 to 60 lines. `bug` alters one operator or constant. `commit` undoes one of the
    last 500 commits, and needs a `local` source with its history."""


class AgentSuiteOptions(SuiteOptions):
    """Has a coding agent work on tasks, and runs hidden tests on what it leaves."""

    kind: Literal["agent"]
    agent: str | Annotated[tuple[str, ...], Field(min_length=1)]
    """A name from `agents`. Several make a grid."""
    tasks: str | tuple[str, ...] = ()
    """Folders in Harbor's layout, or globs of them."""
    repositories: tuple[TaskRepositoryOptions, ...] = ()
    """Projects to make tasks from."""
    samples: int = Field(1, ge=1, le=100, strict=True)
    """Trials for each task."""
    network: Network = "none"
    """`verifier` gives a network to a task's own test.sh, and `all` to the agent too."""

    MEASURING = frozenset({"samples", "repositories", "network"})
    NAMING = frozenset({"agent", "tasks"})

    @property
    def wanted_network(self) -> Network:
        return self.network

    @model_validator(mode="after")
    def _has_tasks(self) -> Self:
        if not self.tasks and not self.repositories:
            raise ValueError("there is nothing for the agent to do; add `tasks` or `repositories`")
        return self
