"""All that is read from the module before any search, once for each worker."""

from __future__ import annotations

from collections.abc import Mapping

from ..mutants import LoadedMutant
from ..subject import CodeUnderTest
from . import constants
from .api import Api
from .examples import from_docstrings
from .expressions import walk
from .probes import Probes


class Knowledge:
    def __init__(self, subject: CodeUnderTest, mutants: Mapping[str, LoadedMutant]) -> None:
        self.api = Api(subject)
        self.mutants = mutants
        self.probes = Probes(subject)
        self.constants = constants.of_project(self.api)
        self.examples = from_docstrings(self.api)
        for example in self.examples:
            for _, expr in walk(example.scenario):
                if expr.form == "literal":
                    self.constants.add(expr.value)
        self._near: dict[str, constants.Constants] = {}

    def constants_near(self, function: str) -> constants.Constants:
        if function not in self._near:
            callers = [entry.function for entry in self.api.reaching(function)[:3]]
            self._near[function] = constants.of_functions(self.api, [*self.api.reach[function][:8], *callers])
        return self._near[function]
