"""What a front end asks of a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.results import RunMode, Shard, Spend
from ci_eval.run.selection import CaseSelection

if TYPE_CHECKING:
    from ci_eval.github.history import History

# How the name of a draw starts that `--fresh` made.
FRESH_PREFIX = "fresh-"


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    config: Path
    environ: Mapping[str, str] = field(repr=False)
    base: str | None = None
    head: str | None = None  # a commit to read as data, in place of the working tree
    suites: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    sandbox: str | None = None
    cache: Path | None = None  # None is the default folder beside the config
    jobs: int | None = None
    exhaustive: bool = False
    use_reference: bool = False
    may_lose_model: bool = False  # as in `RunOptions`
    shard: Shard | None = None
    shard_cache: Path | None = None  # where a shard leaves the entries that it used, for the job that joins them
    already_spent: Spend = field(default_factory=Spend)  # by the shards, out of the same cap
    max_usd: float | None = None  # can only lower the cap
    # Another name gives fresh samples. With `base` equal to the head, it measures how the provider has drifted.
    draw: str = USUAL_SAMPLE.draw
    # A stranger's change, which gets no credential, no private source, and no endpoint that the base does not list.
    untrusted: bool = False
    # Where keys are withheld by design, the sentence that says how to go on. A suite that lacks its key is then
    # `unmeasured` and the others run; otherwise a missing key is a config error.
    keyless_advice: str | None = None
    # Asked only if the base cannot run. None is what the clone has of the history.
    history: Callable[[], History] | None = None

    @property
    def selection(self) -> CaseSelection:
        return CaseSelection(self.shard, self.cases)

    @property
    def mode(self) -> RunMode:
        return RunMode(exhaustive=self.exhaustive, reference=self.use_reference, cases=self.cases)

    @property
    def is_fresh(self) -> bool:
        return self.draw != USUAL_SAMPLE.draw

    @property
    def has_fresh_flag(self) -> bool:
        return self.draw.startswith(FRESH_PREFIX)


class Progress:
    """Told how a run is going, from any thread. This one ignores it."""

    def announce(self, message: str) -> None:
        """A long step has begun. The text may hold names from the repository."""

    def advance(self, done: int, total: int, spent: Spend) -> None:
        """So many cases have ended."""

    def wait(self, model: str, cause: str, seconds: float) -> None:
        """Calls to this model are held back for so long, by a rate limit or an outage."""
