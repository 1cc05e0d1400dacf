"""Which generator may still be aimed at which function, and how each looks to a strategy."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from ci_eval.testgen.strategies.base import Action, Focus, Generator, Observation, Parent

# A generator is stopped for one function after so many barren batches in a row there,
BARREN_LIMIT = 3
# and everywhere after so many if it has never earned anything.
FRUITLESS_LIMIT = 12

Features = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class OpenFunction:
    """A function that is worth another batch."""

    focus: Focus
    generators: tuple[Generator, ...]  # those that are valid here
    parents: tuple[Parent, ...]
    size: float  # what is left to win, as a share of the repository's lines, branches and mutants
    tries: int
    barren: int  # batches since the last that earned something

    @property
    def promise(self) -> float:
        return self.size / (1 + self.barren) ** 2


class Ledger:
    """What each generator has earned at each function in this run."""

    def __init__(self, *, stops_arms: bool = True) -> None:
        self._stops_arms = stops_arms
        self._tries: Counter[str] = Counter()
        self._barren: Counter[str] = Counter()
        self._arm_tries: Counter[tuple[str, str]] = Counter()
        self._arm_barren: Counter[tuple[str, str]] = Counter()
        self._streak: Counter[str] = Counter()
        self._earners: set[str] = set()

    def record(self, action: Action, *, earned: bool) -> None:
        arm = (action.generator, action.focus)
        self._tries[action.focus] += 1
        self._arm_tries[arm] += 1
        if earned:
            self._earners.add(action.generator)
            self._barren[action.focus] = self._arm_barren[arm] = self._streak[action.generator] = 0
        else:
            self._barren[action.focus] += 1
            self._arm_barren[arm] += 1
            self._streak[action.generator] += 1

    def streak(self, generator: Generator) -> int:
        """How many of its latest batches earned nothing."""
        return self._streak[generator.name]

    def history(self, generator: Generator, gap: OpenFunction) -> Features:
        arm = (generator.name, gap.focus.id)
        return {"arm untried": float(not self._arm_tries[arm]), "arm barren": self._arm_barren[arm] / BARREN_LIMIT}

    def gaps(self, observation: Observation) -> list[OpenFunction]:
        """The most promising first."""
        lines, branches, mutants = _totals(observation)
        parents: dict[str, list[Parent]] = {}
        for parent in observation.parents:
            parents.setdefault(parent.focus, []).append(parent)
        gaps = []
        for focus in observation.focuses:
            size = (focus.missing_lines / lines + focus.missing_branches / branches + 2 * focus.survivors / mutants) / 4
            own = tuple(parents.get(focus.id, ()))
            valid = tuple(each for each in observation.generators if self._is_valid(each, focus, len(own), observation))
            if size > 0 and valid:
                tries, barren = self._tries[focus.id], self._barren[focus.id]
                gaps.append(
                    OpenFunction(focus=focus, generators=valid, parents=own, size=size, tries=tries, barren=barren)
                )
        return sorted(gaps, key=lambda gap: -gap.promise)

    def _is_valid(self, generator: Generator, focus: Focus, parents: int, observation: Observation) -> bool:
        if generator.parents > parents or (generator.uses_model and not observation.templates):
            return False
        if focus.generators is not None and generator.name not in focus.generators:
            return False
        is_fruitless = generator.name not in self._earners and self.streak(generator) >= FRUITLESS_LIMIT
        is_spent = self._arm_barren[generator.name, focus.id] >= BARREN_LIMIT
        return not (self._stops_arms and (is_fruitless or is_spent))


def repository_features(observation: Observation) -> Features:
    """All in 0..1 and free of names, so that weights learned on one repository fit another."""
    lines, branches, mutants = _totals(observation)
    return {
        "lines left": sum(focus.missing_lines for focus in observation.focuses) / lines,
        "branches left": sum(focus.missing_branches for focus in observation.focuses) / branches,
        "mutants left": sum(focus.survivors for focus in observation.focuses) / mutants,
        "repository size": min(1.0, math.log10(lines) / 5),
    }


def gap_features(gap: OpenFunction, largest: float) -> Features:
    focus = gap.focus
    return {
        "gap": math.sqrt(gap.size / largest),
        "uncovered": focus.missing_lines / max(1, focus.lines),
        "surviving": focus.survivors / max(1, focus.mutants),
        "untried": float(not gap.tries),
        "barren": gap.barren / (gap.barren + 2),
        "typed": float(focus.typed),
        "examples": float(focus.has_examples),
        "parameters": min(1.0, focus.parameters / 5),
    }


def coverage_map(observation: Observation) -> Features:
    """The share of the functions in each band of coverage."""
    bands = Counter(math.ceil(3 * focus.missing_lines / max(1, focus.lines)) for focus in observation.focuses)
    return {f"band {band}": bands[band] / len(observation.focuses) for band in range(4)}


def crossed(name: str, features: Features) -> Features:
    return {f"{name} × {feature}": value for feature, value in features.items()}


def _totals(observation: Observation) -> tuple[int, int, int]:
    return (
        max(1, sum(focus.lines for focus in observation.focuses)),
        max(1, sum(focus.branches for focus in observation.focuses)),
        max(1, sum(focus.mutants for focus in observation.focuses)),
    )
