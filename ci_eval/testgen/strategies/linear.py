"""Features by name, so that a model grows with the generators and prompts it meets and its weights can be saved."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ci_eval.testgen.strategies.gaps import Features

Array = NDArray[np.float64]

# Before any evidence: large gaps pay, and what was barren stays so.
PRIOR_WEIGHTS = {"gap": 1.0, "barren": -0.5, "arm barren": -0.5, "arm untried": 0.25}
# Looking for laws reaches new code at about an eighth of the search's rate, so it waits until little is left.
PRIOR_WEIGHTS |= {"property × branches left": -1.0, "property × mutants left": -0.5}


class Vocabulary:
    def __init__(self) -> None:
        self._columns: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def matrix(self, rows: Sequence[Features]) -> Array:
        """With a column for every name seen so far."""
        columns = [self._columns.setdefault(name, len(self._columns)) for row in rows for name in row]
        matrix = np.zeros((len(rows), len(self._columns)))
        numbers = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        matrix[numbers, columns] = [value for row in rows for value in row.values()]
        return matrix

    def named(self, vector: Array) -> dict[str, float]:
        return {name: round(float(value), 5) for name, value in zip(self._columns, vector, strict=True)}
