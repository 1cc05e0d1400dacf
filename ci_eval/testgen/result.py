"""What one optimisation gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ci_eval.results import Spend


@dataclass(frozen=True, kw_only=True)
class Step:
    """One iteration. Costs and scores are for the run so far."""

    iteration: int
    action: Mapping[str, Any]
    candidates: int
    kept: int
    reward: float
    terms: Mapping[str, float]  # coverage, mutation, failures, redundancy and cost, unweighted
    cost: float  # the share of the budget
    usd: float
    tokens: int
    executions: int
    seconds: float
    cpu_seconds: float
    line_coverage: float
    branch_coverage: float
    path_coverage: float
    mutation_score: float


@dataclass(frozen=True, kw_only=True)
class Bug:
    """Only ever suspected: a person decides."""

    id: str
    error: str
    test: str
    rank: int = 1  # in its run, from the likeliest


@dataclass(frozen=True)
class Score:
    won: int
    whole: int
    unit: Literal["mutants", "lines"]
    tests: int  # how many counted

    @property
    def share(self) -> float:
        return self.won / self.whole if self.whole else 1.0


@dataclass(frozen=True, kw_only=True)
class LoopResult:
    module: str
    path: str = ""
    seed: int
    stop: str  # "plateau", "nothing left to try", or the limit: "iterations", "time", "CPU time", "money"
    curve: tuple[Step, ...]
    # Of the final suite, as (part, whole): line_coverage, branch_coverage, path_coverage, mutation_score.
    tallies: Mapping[str, tuple[float, float]]
    scored: Score
    # This module's own scores after each iteration, by the rule of `scored`. The last are those of the final suite.
    progress: tuple[Mapping[str, float], ...]
    files: Mapping[str, str]
    tests: int
    bugs: tuple[Bug, ...]
    bug_files: Mapping[str, str]  # tests that fail, one for each suspected bug that is not dismissed
    counts: Mapping[str, int]  # what became of the candidates; "flaky" is out of "rerun"
    similarity: float  # in the final suite, the mean similarity of a test to its nearest
    embedder: str
    functions_touched: int
    import_only_mutants: int
    survivors: tuple[Mapping[str, Any], ...]
    missed_by_existing: tuple[Mapping[str, Any], ...] = ()  # in a run aimed at changed lines
    notes: tuple[str, ...] = ()
    exchanges: tuple[Mapping[str, Any], ...]
    spend: Spend
    receipts: Mapping[str, float]
    cpu_seconds: float  # with the finishing
    shared_by: int = 1  # how many modules one run served; if several, `curve` has the scores of them all

    def score(self, metric: str) -> float:
        part, whole = self.tallies[metric]
        return part / whole if whole else 1.0
