"""How the compared suites of a run divide the chance of a false alarm, and which are also judged together."""

from __future__ import annotations

from collections.abc import Mapping

from ci_eval.gate.pooling import find_pools
from ci_eval.gate.scores import allowance
from ci_eval.results import GateRules
from ci_eval.run.plan.planned import Heading


class Sharing:
    """A pool takes the share of one more suite. Candidates cannot block, so they divide an allowance of their own."""

    def __init__(self, compared: Mapping[int, Heading]) -> None:
        gating = {number: each for number, each in compared.items() if not (each.rules.advisory or each.is_candidate)}
        self.pools = find_pools({number: each.changes for number, each in gating.items()})
        self._gating = [*(each.rules for each in gating.values()), *[GateRules()] * len(self.pools)]
        self._candidates = [each.rules for each in compared.values() if each.is_candidate]

    def allowance(self, heading: Heading) -> float:
        return allowance(heading.rules, self._candidates if heading.is_candidate else self._gating)
