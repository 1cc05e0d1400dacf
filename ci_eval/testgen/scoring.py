"""A case's score: the share of mutants that all its tests kill, or that a model's tests add to the project's."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from ci_eval.testgen.kept import KeptTest, KeptTests
from ci_eval.testgen.result import Score
from ci_eval.testgen.target import Module, Test


@dataclass(frozen=True)
class Scorer:
    # If only the model's tests count: all that each of them kills.
    model_kills: Mapping[Test, frozenset[str]] | None = None

    def score(self, module: Module, members: Sequence[KeptTest]) -> Score:
        """By lines where there is no mutant, as killing all of none deserves no full marks."""
        goals: Collection[Hashable] = {each.id for each in module.mutants} or module.lines
        model_kills, given = self.model_kills, set[Hashable]()
        counted = [(each.kills, each.run.lines) for each in members]
        if model_kills is not None:
            own = [each for each in members if each.test.origin == "existing"]
            given = given.union(*(each.kills if module.mutants else each.run.lines for each in own))
            counted = [(model_kills[each.test], each.run.lines) for each in members if each.test in model_kills]
        left = set(goals) - given
        won = left & set[Hashable]().union(*(kills if module.mutants else lines for kills, lines in counted))
        return Score(len(won), len(left), "mutants" if module.mutants else "lines", len(counted))

    def progress(self, module: Module, members: Sequence[KeptTest], sizes: Sequence[int]) -> list[dict[str, float]]:
        """The module's own scores when the pool had each of these sizes."""
        pool, points = KeptTests(module), list[dict[str, float]]()
        for size in sizes:
            if not points or size > len(pool.members):
                for member in members[len(pool.members) : size]:
                    pool.add(member)
                point = self.point(pool, self.score(module, pool.members))
            points.append(point)
        return points

    @staticmethod
    def point(pool: KeptTests, score: Score) -> dict[str, float]:
        scores = pool.scores
        return {"mutation_score": score.share} | {name: scores[name] for name in ("branch_coverage", "line_coverage")}
