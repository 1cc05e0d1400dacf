"""How often the real gate blocks a harmless change and catches a harmful one, by seeded simulation.

python benchmarks/gate.py [--runs 2000]

A fifth of the cases are coin tosses, so a tenth flip between two runs of the same subject. Of the others most always
pass. A drop of N points makes each of those fail for good, with the chance that gives N points on average.
"""

import argparse
import random
from dataclasses import dataclass
from statistics import fmean

from ci_eval.gate.decision import Gate
from ci_eval.gate.scores import allowance
from ci_eval.results import CaseReport, CaseResult, GateRules, Outcome, Redraw, Verdict

TOSSED, SOLVED = 0.2, 0.6
RESULTS = (CaseResult(outcome=Outcome.FAILED, score=0), CaseResult(outcome=Outcome.PASSED, score=1))


@dataclass(frozen=True)
class Scenario:
    drop: float = 0
    cases: int = 120
    suites: int = 1
    repositories: int = 1
    early_stop: bool = False
    resample: bool = False
    # False is a model at temperature 0: its flips come from the edit, and a fresh sample repeats them.
    sampled: bool = True
    # True spreads the drop: every case that always passed now fails some of its samples.
    spread: bool = False


def simulate_suite(scenario, rng):
    """Drives the gate as a run does. Returns whether it blocked, the cases run and the calls made."""
    rules = GateRules(early_stop=scenario.early_stop, resample=scenario.resample)
    gate = Gate(rules, allowance(rules, [rules] * scenario.suites), scenario.cases)
    chances = {}
    for number in range(scenario.cases):
        kind = rng.random()
        base = head = 0.5 if kind < TOSSED else float(kind < TOSSED + SOLVED)
        if base == 1:
            head -= scenario.drop / SOLVED if scenario.spread else rng.random() < scenario.drop / SOLVED
        chances[str(number)] = (base, head) if scenario.sampled else (rng.random() < base, rng.random() < head)

    def draw(name):
        return [int(rng.random() < chance) for chance in chances[name]]

    cases = []
    planned = [CaseReport(id=name, group=str(int(name) % scenario.repositories)) for name in chances]
    for case in planned:
        base, head = draw(case.id)
        cases.append(case.model_copy(update={"base": RESULTS[base], "head": RESULTS[head]}))
        if len(cases) in gate.looks and gate.is_certain(cases, planned):
            break
    calls = 2 * len(cases)
    while wanted := gate.wants_redraw(cases):
        calls += 2 * len(wanted)
        for case in wanted:
            base, head = draw(case.id)
            cases[int(case.id)] = case.model_copy(update={"redraws": (*case.redraws, Redraw(base=base, head=head))})
    return gate.decide(cases).verdict is Verdict.REGRESSED, len(cases), calls


def simulate(scenario, runs, seed=0):
    """The share of runs blocked, the mean cases run per suite, and the calls as a multiple of one plain pass."""
    rng = random.Random(f"{seed} {scenario}")
    outcomes = [[simulate_suite(scenario, rng) for _ in range(scenario.suites)] for _ in range(runs)]
    suites = [suite for run in outcomes for suite in run]
    blocked = fmean(any(is_blocked for is_blocked, _, _ in run) for run in outcomes)
    return blocked, fmean(cases for _, cases, _ in suites), fmean(calls for *_, calls in suites) / (2 * scenario.cases)


DEFAULTS = {"early_stop": True, "resample": True}
SCENARIOS = {
    "Harmless, one sample": Scenario(),
    "Harmless, early stopping": Scenario(early_stop=True),
    "Harmless, defaults": Scenario(**DEFAULTS),
    "Harmless, defaults, flips that repeat": Scenario(sampled=False, **DEFAULTS),
    "Harmless, defaults, 5 suites": Scenario(suites=5, **DEFAULTS),
    "Harmless, defaults, 4 repositories": Scenario(repositories=4, **DEFAULTS),
    "Harmless, defaults, 30 cases": Scenario(cases=30, **DEFAULTS),
    "10-point drop, one sample": Scenario(drop=0.1),
    "10-point drop, one sample, early stopping": Scenario(drop=0.1, early_stop=True),
    "10-point drop, defaults": Scenario(drop=0.1, **DEFAULTS),
    "10-point drop spread over all cases, defaults": Scenario(drop=0.1, spread=True, **DEFAULTS),
    "10-point drop, defaults, 30 cases": Scenario(drop=0.1, cases=30, **DEFAULTS),
    "30-point drop, defaults": Scenario(drop=0.3, **DEFAULTS),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    print("| Change and settings | Blocked | Cases run | Calls, times one pass |\n| --- | ---: | ---: | ---: |")
    for name, scenario in SCENARIOS.items():
        blocked, cases, calls = simulate(scenario, runs)
        print(f"| {name} | {blocked:.1%} | {cases:.0f} | {calls:.2f} |", flush=True)


if __name__ == "__main__":
    main()
