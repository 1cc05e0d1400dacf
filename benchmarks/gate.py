"""How often the real gate blocks a harmless change and catches a harmful one, by seeded simulation.

python benchmarks/gate.py [--runs 2000]

Pass/fail: a fifth of the cases are coin tosses, so a tenth flip between two runs of the same subject. Of the others
most always pass. Graded: each case has a level from 0.5 to 1, around which its score varies by 0.1. A drop of N points
makes each case that scores steadily fall to 0 for good, with the chance that gives N points on average.
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import fmean

from ci_eval.gate.decision import Gate
from ci_eval.gate.scores import allowance
from ci_eval.results import CaseReport, CaseResult, GateRules, Outcome, Redraw, Verdict

TOSSED, SOLVED, LEVEL = 0.2, 0.6, 0.7
SIZES = (2, 5, 10, 25, 49, 120, 500)
RESULTS = {0: CaseResult(outcome=Outcome.FAILED, score=0), 1: CaseResult(outcome=Outcome.PASSED, score=1)}


@dataclass(frozen=True)
class Scenario:
    drop: float = 0
    cases: int = 120
    suites: int = 1
    repositories: int = 1
    rule: str = "auto"
    # False is how `compare` judges: no early stop and no fresh samples.
    follows_up: bool = True
    # False is a model at temperature 0: its flips come from the edit, and a fresh sample repeats them.
    sampled: bool = True
    graded: bool = False
    # True spreads the drop over all the cases that it could hit.
    spread: bool = False


@dataclass(frozen=True)
class SimulatedSuite:
    gate: Gate
    cases: list
    calls: int
    blocked: bool

    @property
    def stopped_early(self):
        return len(self.cases) < self.gate.planned


def true_scores(scenario, rng):
    """What one case scores on average, on the base and on the change."""
    if scenario.graded:
        base, exposed = rng.uniform(LEVEL - 0.2, LEVEL + 0.2), LEVEL
    elif (kind := rng.random()) < TOSSED:
        return 0.5, 0.5 * (scenario.drop < SOLVED)
    else:
        base, exposed = float(kind < TOSSED + SOLVED), SOLVED
    share = min(1, scenario.drop / exposed)
    return base, base * (1 - (share if scenario.spread else rng.random() < share))


def simulate_suite(scenario, rng):
    """Drives the gate as a run does."""
    rules = GateRules(rule=scenario.rule, early_stop=scenario.follows_up, resample=scenario.follows_up)
    gate = Gate(rules, allowance(rules, [rules] * scenario.suites), scenario.cases)
    truths = [true_scores(scenario, rng) for _ in range(scenario.cases)]

    def sample(mean):
        return max(0, mean and mean + rng.uniform(-0.1, 0.1)) if scenario.graded else int(rng.random() < mean)

    def result(score):
        return RESULTS.get(score) or CaseResult(outcome=Outcome.PASSED, score=score)

    cases, looks = [], gate.looks
    planned = [CaseReport(id="", group=str(number)) for number in range(scenario.repositories)]
    for number, truth in enumerate(truths):
        base, head = (result(sample(mean)) for mean in truth)
        cases.append(CaseReport(id=str(number), group=str(number % scenario.repositories), base=base, head=head))
        if len(cases) in looks and gate.is_certain(cases, planned):
            break
    calls = 2 * len(cases)
    while wanted := gate.wants_redraw(cases):
        calls += 2 * len(wanted)
        for case in wanted:
            base, head = map(sample, truths[int(case.id)]) if scenario.sampled else case.pair
            cases[int(case.id)] = case.model_copy(update={"redraws": (*case.redraws, Redraw(base=base, head=head))})
    return SimulatedSuite(gate, cases, calls, gate.decide(cases).verdict is Verdict.REGRESSED)


def simulate(scenario, runs):
    """Each is one suite of a run that has `scenario.suites`."""
    rng = random.Random(str(scenario))
    return (simulate_suite(scenario, rng) for _ in range(runs))


def blocked(scenario, runs):
    """The share of runs in which any suite blocks. Suites are independent, so it follows from the share of suites."""
    return 1 - (1 - fmean(suite.blocked for suite in simulate(scenario, runs * scenario.suites))) ** scenario.suites


def stated_drop_caught(scenario, runs):
    """A harmless run states a drop, and then a new run has that drop. None if too few runs state one."""
    rng, most = random.Random(0), LEVEL if scenario.graded else SOLVED
    stated = (suite.gate.detectable_drop(suite.cases) for suite in simulate(scenario, runs))
    # One that is more than these cases can lose on average holds for its own run's base alone.
    possible = [drop for drop in stated if drop and drop <= most]
    if len(possible) < runs / 4:
        return None
    return fmean(possible), fmean(simulate_suite(replace(scenario, drop=drop), rng).blocked for drop in possible)


def covered_after_stopping(scenario, runs):
    """The share of runs that stop early, and the share of those whose interval holds the true drop."""
    stopped = [suite for suite in simulate(scenario, runs) if suite.stopped_early]
    intervals = [suite.gate.interval(suite.cases, stopped_early=True) for suite in stopped]
    return len(stopped) / runs, fmean([low <= -scenario.drop <= high for low, high in intervals] or [1])


def collapses_blocked(runs):
    """Random suites, and repositories within suites that otherwise improve, whose scores fall from 90% to 10%."""
    rng, count = random.Random(0), 0
    for _ in range(runs):
        size, follows_up, is_graded = rng.choice((2, 3, 5, 7, 10, 25)), rng.random() < 0.5, rng.random() < 0.5
        scores = [(rng.uniform(0.9, 1), rng.uniform(0, 0.1)) if is_graded else (1, 0) for _ in range(size)]
        groups = ["fallen"] * size + ["other"] * rng.choice((0, 30))
        pairs = [
            [CaseResult(outcome=Outcome.FAILED, score=each) for each in pair] for pair in [*scores, *[(0, 1)] * 30]
        ]
        cases = [
            CaseReport(id="", group=name, base=pair[0], head=pair[1]) for name, pair in zip(groups, pairs, strict=False)
        ]
        gate = Gate(GateRules(early_stop=follows_up, resample=follows_up), 0.05 / rng.choice((1, 10, 100)), len(cases))
        while wanted := set(map(id, gate.wants_redraw(cases))):
            again = ({"redraws": (*case.redraws, Redraw(base=case.pair[0], head=case.pair[1]))} for case in cases)
            cases = [
                case.model_copy(update=more) if id(case) in wanted else case
                for case, more in zip(cases, again, strict=True)
            ]
        count += gate.decide(cases).verdict is Verdict.REGRESSED
    return count / runs


def caught(scenario, runs):
    suites = list(simulate(scenario, runs))
    calls = fmean(suite.calls for suite in suites) / (2 * scenario.cases)
    return fmean(suite.blocked for suite in suites), fmean(len(suite.cases) for suite in suites), calls


MODELS = {
    f"{'Graded' if graded else 'Pass/fail'}, {'sampled' if sampled else 'repeating'}": Scenario(
        graded=graded, sampled=sampled
    )
    for graded, sampled in product((False, True), (True, False))
}
DROPS = {
    "10 points": Scenario(drop=0.1),
    "10 points, spread over all cases": Scenario(drop=0.1, spread=True),
    "10 points, graded": Scenario(drop=0.1, graded=True),
    "10 points, a model that repeats itself": Scenario(drop=0.1, sampled=False),
    "10 points, with no fresh samples": Scenario(drop=0.1, follows_up=False),
    "10 points, 25 cases": Scenario(drop=0.1, cases=25),
    "10 points, 25 cases, `rule: breaks`": Scenario(drop=0.1, cases=25, rule="breaks"),
    "30 points": Scenario(drop=0.3),
}


def print_table(title, columns, rows):
    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n| --- |{' ---: |' * len(columns)}")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor() as pool:

        def by_size(measure, scenario, sizes=SIZES, runs=runs):
            most = 200_000 if scenario.graded else 1_000_000  # cases for one figure, as large suites take long
            counts = [min(runs, most // (size * scenario.suites)) for size in sizes]
            return pool.map(measure, [replace(scenario, cases=size) for size in sizes], counts)

        harmless = {
            f"{name}, {suites} suite{'s' * (suites > 1)}": replace(model, suites=suites)
            for (name, model), suites in product(MODELS.items(), (1, 10))
        } | {"Pass/fail, repeating, 1 suite, `rule: breaks`": Scenario(sampled=False, rule="breaks")}
        rows = ((name, [f"{share:.1%}" for share in by_size(blocked, each)]) for name, each in harmless.items())
        print_table("Harmless changes blocked, by cases", SIZES, rows)

        found = zip(DROPS, pool.map(partial(caught, runs=runs), DROPS.values()), strict=True)
        rows = ((name, [f"{share:.1%}", f"{cases:.0f}", f"{calls:.2f}"]) for name, (share, cases, calls) in found)
        print_table("Drop", ("Blocked", "Cases run", "Calls, times one pass"), rows)

        rows = (
            (
                name,
                [
                    f"{100 * cell[0]:.0f}: {cell[1]:.0%}" if cell else "–"
                    for cell in by_size(stated_drop_caught, model, SIZES[3:], runs // 4)
                ],
            )
            for name, model in MODELS.items()
        )
        print_table("Stated drop in points, and how often it is caught", SIZES[3:], rows)

        drops = (0.03, 0.05, 0.1, 0.2, 0.3)
        stopping = partial(covered_after_stopping, runs=runs // 5)
        rows = (
            (
                f"{'Graded' if graded else 'Pass/fail'}, {size} cases",
                [
                    f"{covered:.0%} of {stopped * (runs // 5):.0f}"
                    for stopped, covered in pool.map(stopping, [Scenario(drop, size, graded=graded) for drop in drops])
                ],
            )
            for graded, size in product((False, True), (120, 500))
        )
        print_table("Early stops whose interval covers a drop of", [f"{100 * drop:.0f}" for drop in drops], rows)
    print(f"\nCollapses blocked: {collapses_blocked(runs):.1%}")


if __name__ == "__main__":
    main()
