"""How often the real gate blocks a harmless change and catches a harmful one, by seeded simulation.

python benchmarks/gate.py [--runs 2000] [--agents FOLDER] [--table harmless]

Pass/fail: a fifth of the cases are coin tosses, so a tenth flip between two runs of the same subject. Of the others
most always pass. Graded: each case has a level from 0.5 to 1, around which its score varies by 0.1. A drop of N points
makes each case that scores steadily fall to 0 for good, with the chance that gives N points on average.

FOLDER holds real agents' results as AGENT/RUN/results.json, in the format of Terminal-Bench's leaderboard. Each sample
of a task is then drawn from that agent's runs.
"""

import argparse
import json
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import permutations, product
from pathlib import Path
from statistics import fmean

from ci_eval.gate.decision import Gate
from ci_eval.gate.pooling import Pool
from ci_eval.results import CaseReport, CaseResult, GateRules, Outcome, Redraw, Verdict
from ci_eval.run.plan.planned import Heading
from ci_eval.run.sharing import Sharing
from ci_eval.suites.optimizer.options import MIN_FUNCTION_CASES

SOLVED, LEVEL = 0.6, 0.7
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
    # The share of cases that are coin tosses. Half of those flip.
    tossed: float = 0.2
    # Of graded samples, the share that score 0 by chance, as when none of a model's tests runs.
    lost: float = field(default=0, repr=False)
    # In place of all of the above: pairs of real agents, as each task's chance of a pass on the base and on the change.
    agents: tuple = ()


@dataclass(frozen=True)
class SimulatedSuite:
    gate: Gate
    cases: list
    sample_again: object  # takes a case's position
    blocked: bool

    @property
    def calls(self):
        return 2 * sum(1 + len(case.redraws) for case in self.cases)

    @property
    def stopped_early(self):
        return len(self.cases) < self.gate.planned


def true_scores(scenario, rng):
    """What one case scores on average, on the base and on the change."""
    if scenario.graded:
        base, exposed = rng.uniform(LEVEL - 0.2, LEVEL + 0.2), LEVEL * (1 - scenario.lost)
    elif (kind := rng.random()) < scenario.tossed:
        return 0.5, 0.5 * (scenario.drop < SOLVED)
    else:
        base, exposed = float(kind < scenario.tossed + SOLVED), SOLVED
    share = min(1, scenario.drop / exposed)
    return base, base * (1 - (share if scenario.spread else rng.random() < share))


def simulate_suite(scenario, rng):
    """Drives the gate as a run does."""
    rules = GateRules(rule=scenario.rule, early_stop=scenario.follows_up, resample=scenario.follows_up)
    heading = Heading(name="", kind="", rules=rules)
    gate = Gate(rules, Sharing(dict.fromkeys(range(scenario.suites), heading)).allowance(heading), scenario.cases)
    truths = (
        rng.sample(rng.choice(scenario.agents), scenario.cases)
        if scenario.agents
        else [true_scores(scenario, rng) for _ in range(scenario.cases)]
    )
    own = str(rng.random())  # no other suite has these cases

    def sample(mean):
        if scenario.lost and rng.random() < scenario.lost:
            return 0
        return max(0, mean and mean + rng.uniform(-0.1, 0.1)) if scenario.graded else int(rng.random() < mean)

    def result(score):
        return RESULTS.get(score) or CaseResult(outcome=Outcome.PASSED, score=score)

    cases, looks = [], gate.looks
    planned = [CaseReport(id="", group=str(number)) for number in range(scenario.repositories)]
    for number, truth in enumerate(truths):
        base, head = (result(sample(mean)) for mean in truth)
        cases.append(
            CaseReport(id=str(number), fingerprint=own, group=str(number % scenario.repositories), base=base, head=head)
        )
        if len(cases) in looks and gate.is_certain(cases, planned):
            break

    def sample_again(number):
        case = cases[number]
        base, head = map(sample, truths[number]) if scenario.sampled else case.pair
        cases[number] = case.model_copy(update={"redraws": (*case.redraws, Redraw(base=base, head=head))})

    while wanted := gate.wants_redraw(cases):
        for case in wanted:
            sample_again(int(case.id))
    return SimulatedSuite(gate, cases, sample_again, gate.decide(cases).verdict is Verdict.REGRESSED)


def simulate_run(scenario, rng):
    """Whether it blocks, and its calls as a multiple of one pass. All its suites share the change."""
    suites = [simulate_suite(scenario, rng) for _ in range(scenario.suites)]
    is_blocked = any(suite.blocked for suite in suites)

    def pool():
        whole = {number: suite.cases for number, suite in enumerate(suites) if not suite.stopped_early}
        return Pool.of(whole, [suite.gate for suite in suites])

    if len(suites) > 1 and not is_blocked:
        while wanted := pool().wants_redraw():
            for number, position in wanted:
                suites[number].sample_again(position)
        verdicts = [pool().decide().verdict, *(suite.gate.decide(suite.cases).verdict for suite in suites)]
        is_blocked = Verdict.REGRESSED in verdicts
    return is_blocked, fmean(suite.calls for suite in suites) / (2 * scenario.cases)


def simulate(scenario, runs):
    rng = random.Random(str(scenario))
    return (simulate_suite(scenario, rng) for _ in range(runs))


def blocked(scenario, runs):
    """The share of runs that block, and their mean calls."""
    rng = random.Random(str(scenario))
    return tuple(map(fmean, zip(*(simulate_run(scenario, rng) for _ in range(runs)), strict=True)))


def read_agents(folder):
    """For each agent, the share of its runs that solved each task."""
    agents = {}
    for agent in sorted(each for each in folder.iterdir() if each.is_dir()):
        runs = [json.loads(path.read_bytes())["results"] for path in sorted(agent.glob("*/results.json"))]
        solved = [{trial["task_id"]: bool(trial["is_resolved"]) for trial in run} for run in runs]
        agents[agent.name] = [fmean(run[task] for run in solved) for task in sorted(solved[0])]
    return sorted(agents.values(), key=fmean, reverse=True)


def swaps(pairs):
    return Scenario(agents=tuple(tuple(zip(base, head, strict=True)) for base, head in pairs))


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
    "30 points, 10 cases": Scenario(drop=0.3, cases=10),
}


def print_table(title, columns, rows):
    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n| --- |{' ---: |' * len(columns)}")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def by_size(pool, measure, scenario, sizes, runs):
    most = 200_000 if scenario.graded else 500_000  # cases for one figure, as large suites take long
    counts = [min(runs, most // (size * scenario.suites)) for size in sizes]
    if scenario == Scenario(suites=10):  # at 120 cases it is too near to 5% for fewer runs to tell
        counts = [runs if size == 120 else count for size, count in zip(sizes, counts, strict=True)]
    return pool.map(measure, [replace(scenario, cases=size) for size in sizes], counts)


def print_blocked(pool, title, scenarios, sizes, runs):
    rows = (
        (name, [f"{share:.1%} · {calls:.2f}" for share, calls in by_size(pool, blocked, each, sizes, runs)])
        for name, each in scenarios.items()
    )
    print_table(f"{title} · calls, by cases", sizes, rows)


def print_harmless(pool, runs):
    harmless = {
        f"{name}, {suites} suite{'s' * (suites > 1)}": replace(model, suites=suites)
        for (name, model), suites in product(MODELS.items(), (1, 10))
    } | {
        "A fifth flip, sampled": Scenario(tossed=0.4),
        "A fifth flip, repeating": Scenario(tossed=0.4, sampled=False),
        "Repeating, 5 repositories": Scenario(sampled=False, repositories=5),
        "Repeating, `rule: breaks`": Scenario(sampled=False, rule="breaks"),
    }
    print_blocked(pool, "Harmless changes blocked", harmless, SIZES, runs)


def print_agents(pool, runs, folder):
    best, *_ = agents = read_agents(folder)
    alike = [(one, other) for one, other in permutations(agents, 2) if abs(fmean(one) - fmean(other)) <= 0.02]
    scenarios = {"The same agent": swaps(zip(agents, agents, strict=True)), "Another within 2 points": swaps(alike)}
    scenarios |= {f"{fmean(best):.0%} to {fmean(each):.0%}": swaps([(best, each)]) for each in agents[-3:]}
    print_blocked(pool, "Real agents blocked", scenarios, (5, 10, 20, 40, 80), runs)


def print_drops(pool, runs):
    found = zip(DROPS, pool.map(partial(caught, runs=runs), DROPS.values()), strict=True)
    rows = ((name, [f"{share:.1%}", f"{cases:.0f}", f"{calls:.2f}"]) for name, (share, cases, calls) in found)
    print_table("Drop", ("Blocked", "Cases run", "Calls, times one pass"), rows)
    shared = {f"{count} suite{'s' * (count > 1)}": Scenario(drop=0.15, suites=count) for count in (1, 4)}
    print_blocked(pool, "A drop of 15 points blocked", shared, (5, 10, 25), runs)
    print(f"\nCollapses blocked: {collapses_blocked(runs):.1%}")


def print_optimizer(pool, runs):
    """A suite with default settings, whose cases are independent runs on one function each."""
    changes = ({}, {"drop": 0.15}, {"drop": 0.15, "spread": True})

    def cells(lost, sampled):
        model = Scenario(cases=MIN_FUNCTION_CASES, graded=True, lost=lost, sampled=sampled)
        found = pool.map(partial(blocked, runs=runs), [replace(model, **each) for each in changes])
        return [f"{share:.1%}" for share, _ in found]

    rows = (
        (f"{lost:.0%} score 0 by chance, {'sampled' if sampled else 'repeating'}", cells(lost, sampled))
        for lost, sampled in ((0, True), (0.1, True), (0.3, True), (0.1, False), (0.3, False))
    )
    print_table("Optimizer suites blocked", ("Harmless", "15 points", "15 points, spread over all cases"), rows)


def print_stated(pool, runs):
    def cells(model):
        found = by_size(pool, stated_drop_caught, model, SIZES[2:], runs // 2)
        return [f"{100 * cell[0]:.0f}: {cell[1]:.0%}" if cell else "–" for cell in found]

    rows = ((name, cells(model)) for name, model in MODELS.items())
    print_table("Stated drop in points, and how often it is caught", SIZES[2:], rows)


def print_stops(pool, runs):
    drops, stopping = (0.03, 0.05, 0.1, 0.2, 0.3), partial(covered_after_stopping, runs=runs // 5)

    def cells(graded, size):
        found = pool.map(stopping, [Scenario(drop, size, graded=graded) for drop in drops])
        return [f"{covered:.0%} of {stopped * (runs // 5):.0f}" for stopped, covered in found]

    rows = (
        (f"{'Graded' if graded else 'Pass/fail'}, {size} cases", cells(graded, size))
        for graded, size in product((False, True), (120, 500))
    )
    print_table("Early stops whose interval covers a drop of", [f"{100 * drop:.0f}" for drop in drops], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--agents", type=Path)
    tables = {"harmless": print_harmless, "drops": print_drops, "stated": print_stated, "stops": print_stops}
    tables["optimizer"] = print_optimizer
    parser.add_argument("--table", action="append", choices=[*tables, "agents"])
    given = parser.parse_args()
    tables |= {"agents": partial(print_agents, folder=given.agents)} if given.agents else {}
    with ProcessPoolExecutor() as pool:
        for name, show in tables.items():
            if not given.table or name in given.table:
                show(pool, given.runs)


if __name__ == "__main__":
    main()
