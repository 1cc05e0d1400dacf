"""How much faster ci-eval judges holes than testbed's loop does, in Docker, with the same number of jobs.

python -m benchmarks.hole_speed [LIBRARY ...] [--holes N] [--minutes M] [--jobs N] [--work DIR] [--sandbox KIND]

Installing the library is left out of both. Starting and ending the containers is counted in both.
"""

import argparse
import json
import math
import queue
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.libraries import (
    DEFAULT_WORK,
    LIBRARIES,
    Batch,
    Meter,
    fix_answers,
    load_suite,
    open_context,
    open_repository,
    save_tasks,
)
from ci_eval.projects.judge import Judge
from ci_eval.suites.holes.options import HolesOptions

# testbed would wait for ever. The loop is stopped after so many times the intact run's time.
PATIENCE = 3


@dataclass
class Cost:
    wall: float = 0.0
    cpu: float = 0.0

    def __add__(self, other):
        return Cost(self.wall + other.wall, self.cpu + other.cpu)

    def __mul__(self, factor):
        return Cost(self.wall * factor, self.cpu * factor)

    def __str__(self):
        return f"{self.wall:.1f} s ({self.cpu:.1f} CPU s)"


class Trial:
    """One library."""

    def __init__(self, batch, work, context, meter):
        self.batch, self.work, self.context, self.meter = batch, work, context, meter
        self.suite = load_suite(batch, work)
        self.repository = open_repository(self.suite, context)
        self.environment = context.sandbox.prepare(self.repository.toolchain.recipe(self.repository.project))

    @contextmanager
    def timed(self, *forgotten):
        for kind in forgotten:
            shutil.rmtree(self.context.cache.folder(kind))
        cost, wall, cpu = Cost(), time.monotonic(), self.meter.read()
        yield cost
        self.context.pool.close_idle()  # so that each step pays for its own jobs
        cost.wall, cost.cpu = time.monotonic() - wall, self.meter.read() - cpu

    def run_reference(self):
        with self.timed("reference") as cost:
            self.reference = Judge(self.repository.project, self.repository.toolchain, self.context).intact
        return cost

    def validate(self):
        with self.timed("holes", "judgement") as cost:
            evaluator = self.suite.open(self.context)
            evaluator.close()
        self.tasks = fix_answers(self.batch, self.suite, evaluator, self.context)
        save_tasks(self.batch, self.work, self.tasks)  # for the benchmark of agreement
        return cost

    def judge(self, *forgotten, recheck=0.0):
        suite = replace(self.suite, options=self.suite.options.model_copy(update={"recheck": recheck}))
        with self.timed(*forgotten) as cost, closing(suite.open(self.context)) as evaluator:
            cases = {case.id: case for case in evaluator.cases}
            # As in a run, more threads than jobs, so that what needs no job does not hold one up.
            with ThreadPoolExecutor(2 * self.context.options.jobs) as pool:
                results = list(
                    pool.map(lambda task: evaluator.judge_answers(cases[task.id], [task.answer]), self.tasks)
                )
        return cost, dict(zip(self.tasks, results, strict=True))

    def run_baseline(self, choose):
        """`choose` is given the seconds that the intact project takes, and gives the tasks."""
        script = Path(__file__).with_name("plain_loop.py").read_text()
        jobs, workers = queue.SimpleQueue(), self.context.options.jobs

        def judge(path, contents, limits):
            job = jobs.get()
            command = ["python3", "-c", script, path, LIBRARIES[self.batch.library][2], *map(str, limits)]
            try:
                return json.loads(job.run(command, stdin=contents, timeout=3600).stdout)
            finally:
                jobs.put(job)

        with self.timed() as once, closing(self.context.sandbox.start(self.environment)) as job:
            jobs.put(job)
            path = self.tasks[0].path
            intact = judge(path, self.repository.text(path).data, (3600, 3600))
            jobs.get()
        tasks = choose(once.wall)
        limits = math.ceil(PATIENCE * once.cpu), math.ceil(PATIENCE * workers * once.wall)
        with self.timed() as cost, ThreadPoolExecutor(workers) as pool:
            for job in pool.map(self.context.sandbox.start, [self.environment] * workers):
                jobs.put(job)
            counts = list(pool.map(lambda task: judge(task.path, task.contents(self.repository), limits), tasks))
            list(pool.map(lambda _: jobs.get().close(), range(workers)))
        return cost, {task: each == intact for task, each in zip(tasks, counts, strict=True)}

    def sample(self, results, suites):
        """In proportion from the answers that compile and those that do not, for about so many runs of the suite."""
        tasks = random.Random(0).sample(self.tasks, len(self.tasks))
        broken = [task for task in tasks if results[task].details["route"] == "syntax"]
        size = math.ceil(min(len(tasks), suites * len(tasks) / max(1, len(tasks) - len(broken))))
        count = round(size * len(broken) / len(tasks))
        return broken[:count] + [task for task in tasks if task not in broken][: size - count]


def measure_library(trial, minutes):
    """Returns the ratios by wall time and by CPU time, each without and with the reference run."""
    name, count = trial.batch.library, trial.batch.holes
    reference = trial.run_reference()
    validation = trial.validate()
    ours, results = trial.judge("judgement")
    rechecks, _ = trial.judge(recheck=HolesOptions.model_fields["recheck"].default)
    theirs, verdicts = trial.run_baseline(
        lambda once: trial.sample(results, 60 * minutes * trial.context.options.jobs / once)
    )
    tasks = list(verdicts)
    theirs *= len(results) / len(tasks)
    same = sum(verdict == (results[task].outcome == "passed") for task, verdict in verdicts.items())
    whole = ours + reference
    ratios = theirs.wall / ours.wall, theirs.wall / whole.wall, theirs.cpu / ours.cpu, theirs.cpu / whole.cpu
    scaled = f", scaled up from {len(tasks)} holes" if len(tasks) < len(results) else ""
    yield f"{name}, {len(results)} of {count} line holes", f"{describe(ratios)}; {ours} against {theirs}{scaled}"
    exact, passed = sum(task.is_exact for task in results), sum(each.outcome == "passed" for each in results.values())
    yield f"{name}: verdicts", f"{same} of {len(tasks)} as the baseline's; {exact} answers are exact and {passed} pass"
    routes = Counter(each.details["route"] for each in results.values())
    yield f"{name}: routes", ", ".join(f"{number} {route}" for route, number in routes.most_common())
    ran = [each.details for each in results.values() if each.details["test_seconds"]]
    floor, spent = (sum(each[key] for each in ran) for key in ("test_seconds", "judge_seconds"))
    usual = median(each["judge_seconds"] - each["test_seconds"] for each in ran)
    yield f"{name}: floor", f"{spent:.1f} s for {floor:.1f} s in tests; the median hole is {usual * 1000:.0f} ms above"
    yield (
        f"{name}: apart",
        f"reference run {reference}, choosing and validating holes {validation}, rechecks {rechecks}",
    )
    return ratios


def describe(ratios):
    return "{:.1f} times, {:.1f} with the reference run (by CPU time {:.1f} and {:.1f})".format(*ratios)


def measure(libraries=LIBRARIES, holes=200, minutes=math.inf, jobs=2, work=DEFAULT_WORK, sandbox="docker"):
    ratios = []
    with open_context(work / "speed", jobs, sandbox) as context:
        meter = Meter(context.sandbox)
        for library in libraries:
            ratios.append((yield from measure_library(Trial(Batch(library, holes), work, context, meter), minutes)))
    if len(ratios) > 1:
        yield "Geometric mean", describe(map(geometric_mean, zip(*ratios, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help=", ".join(LIBRARIES))
    parser.add_argument("--holes", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=math.inf, help="sample each baseline, to take about so long")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    parser.add_argument("--sandbox", choices=("docker", "process"), default="docker")
    given = parser.parse_args()
    libraries, work = given.libraries or LIBRARIES, given.work.absolute()
    for row in measure(libraries, given.holes, given.minutes, given.jobs, work, given.sandbox):
        print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
