"""Makes repositories ready, side by side: their files, their reference runs, and their holes with any flaws."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SandboxError, SetupError
from ci_eval.languages.layout import is_under
from ci_eval.projects.judge import Judge
from ci_eval.suites.holes.generate import generate_holes
from ci_eval.suites.holes.options import ConfiguredRepository
from ci_eval.suites.holes.repository import Flaw, Repository, ResolvedHole
from ci_eval.threads import in_order

_LISTED_FOLDERS = 8


@dataclass(frozen=True)
class ReadyRepository:
    repository: Repository
    judge: Judge
    holes: Sequence[ResolvedHole]

    @property
    def notes(self) -> list[str]:
        """What was found for the user, with its size."""
        repository, intact = self.repository, self.judge.intact
        counts = Counter(
            next((each for each in repository.folders if is_under(hole.hole.file, each)), hole.hole.file)
            for hole in self.holes
        )
        places = ", ".join(f"{count} in `{folder or '.'}`" for folder, count in counts.most_common(_LISTED_FOLDERS))
        more = " and more elsewhere" if len(counts) > _LISTED_FOLDERS else ""
        left_out = len(intact.failing) + len(intact.flaky)
        notes = [
            f"{repository.name}: {len(self.holes)} holes ({places}{more}), judged with {repository.toolchain.runner} "
            f"by {len(intact.passing)} test{'s' * (len(intact.passing) != 1)}"
            + (f"; {left_out} more are left out." if left_out else ".")
        ]
        return [*intact.warnings, *notes, *repository.notes, *self.judge.notes]


@dataclass(frozen=True)
class BrokenRepository:
    entry: ConfiguredRepository
    error: SetupError | SandboxError
    holes: Sequence[ResolvedHole] = ()  # as far as they are known without running anything


def survey(
    entries: Sequence[ConfiguredRepository],
    tree: Tree,
    seed: int,
    context: RunContext,
    *,
    auditing: bool = False,
    as_testbed: bool = False,
) -> list[ReadyRepository | BrokenRepository]:
    """One result for each entry. Unless `auditing`, a hole that is out of range is a `ConfigError`."""

    def fetch(entry: ConfiguredRepository) -> tuple[Repository, list[ResolvedHole]] | BrokenRepository:
        try:
            repository = Repository(entry, tree, context)
        except SetupError as error:
            return BrokenRepository(entry, error)
        except ConfigError as error:
            # testbed's files name a local project that only its own checkout has, and the others must still run.
            if not as_testbed or len(entries) == 1:
                raise
            return BrokenRepository(entry, SetupError(str(error)))
        holes = repository.locate(entry.listed or ())
        if not auditing and (lost := [each for each in holes if each.flaw is Flaw.OUT_OF_RANGE]):
            raise entry.section.at("holes_file").error(
                f"the hole at {lost[0].place} is out of range: {lost[0].why}; "
                "fix it, or list all such holes with `ci-eval holes check`"
            )
        return repository, holes

    def set_up(fetched: tuple[Repository, list[ResolvedHole]] | BrokenRepository) -> ReadyRepository | BrokenRepository:
        if isinstance(fetched, BrokenRepository):
            return fetched
        repository, holes = fetched
        try:
            judge = context.pool.again_if_lost(lambda: Judge(repository.project, repository.toolchain, context))
            repository.follow_tests(judge.intact)
            if repository.entry.listed is None:
                return ReadyRepository(
                    repository, judge, repository.locate(generate_holes(repository, judge, seed, context))
                )
            context.announce(f"Checking the {len(holes)} holes of {repository.name}")
            checked, count = [], context.counting()
            for hole in in_order(lambda each: _tried_empty(each, judge), holes, context.options.jobs):
                checked.append(hole)
                count(f"{repository.name}: {len(checked)} of {len(holes)} holes checked")
            return ReadyRepository(repository, judge, checked)
        except (SetupError, SandboxError) as error:
            context.budget.check()  # a sandbox that the run itself closed is no fault of this repository
            return BrokenRepository(repository.entry, error, holes)

    # Every source is read before any is set up, so that a wrong path is told at once.
    return list(in_order(set_up, list(in_order(fetch, entries, context.options.jobs)), context.options.jobs))


def _tried_empty(each: ResolvedHole, judge: Judge) -> ResolvedHole:
    if each.cut and not each.flaw and judge.passes({each.hole.file: each.cut.filled("")}):
        return replace(each, flaw=Flaw.ANSWER_FREE, why="the tests pass with it left empty")
    return each
