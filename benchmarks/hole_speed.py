"""How much faster ci-eval judges holes than testbed's loop does, in Docker, with the same number of jobs.

python -m benchmarks.hole_speed [LIBRARY ...] [--holes N] [--baseline N] [--jobs N] [--work DIR] [--sandbox KIND]

Installing the library is left out of both. Starting and ending the containers is counted in both.
"""

import argparse
import json
import math
import queue
import random
import shutil
import time
import timeit
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, mean, median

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
from ci_eval.toolchains.pytest.arguments import pytest_arguments
from ci_eval.toolchains.pytest.recipe import python_of

# testbed would wait forever. The loop is stopped after so many times the intact run's time.
PATIENCE = 3
COLD_HOLES = 100
ROUTES_WITH_TESTS = ("warm fork", "new import", "whole suite", "crash")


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
        self.arguments = pytest_arguments(self.repository.project)

    @contextmanager
    def timed(self, *forgotten):
        for kind in forgotten:
            shutil.rmtree(self.context.cache.folder(kind))
        cost, wall, cpu = Cost(), time.monotonic(), self.meter.read()
        yield cost
        self.context.pool.close_idle()  # so that each step pays for its own jobs
        cost.wall, cost.cpu = time.monotonic() - wall, self.meter.read() - cpu

    def run_plainly(self):
        """Seconds of `python -m pytest` in a job that is running already: the quicker of two runs."""
        command = [python_of(self.repository.project.options), "-m", "pytest", *self.arguments, "-q", "--tb=no"]
        with closing(self.context.sandbox.start(self.environment)) as job:
            return min(timeit.repeat(lambda: job.run(command, timeout=3600), number=1, repeat=2))

    def run_cold(self):
        """Seconds of the reference run, of choosing and of judging, with one job and an empty cache."""
        batch, announced = replace(self.batch, holes=COLD_HOLES), {}
        context = replace(
            self.context,
            options=replace(self.context.options, jobs=1),
            announce=lambda message: announced.setdefault(message.split()[0], time.monotonic()),
        )
        for kind in ("reference", "holes", "judgement"):
            shutil.rmtree(context.cache.folder(kind))
        suite, began = load_suite(batch, self.work), time.monotonic()
        evaluator = suite.open(context)
        chosen = time.monotonic()
        tasks = fix_answers(batch, suite, evaluator, context)
        answered = time.monotonic()
        judge_all(evaluator, tasks, jobs=1)
        context.pool.close_idle()
        return announced["Choosing"] - began, chosen - announced["Choosing"], time.monotonic() - answered

    def choose(self):
        with closing(self.suite.open(self.context)) as evaluator:
            self.tasks = fix_answers(self.batch, self.suite, evaluator, self.context)
        self.context.pool.close_idle()
        save_tasks(self.batch, self.work, self.tasks)  # for the benchmark of agreement

    def judge(self, *, fail_fast):
        suite = replace(self.suite, options=self.suite.options.model_copy(update={"fail_fast": fail_fast}))
        with self.timed("judgement") as cost, closing(suite.open(self.context)) as evaluator:
            results = judge_all(evaluator, self.tasks, self.context.options.jobs)
        return cost, results

    def run_baseline(self, tasks):
        script = Path(__file__).with_name("plain_loop.py").read_text()
        jobs, workers = queue.SimpleQueue(), self.context.options.jobs

        def judge(path, contents, limits):
            job = jobs.get()
            command = ["python3", "-c", script, path, *map(str, limits), *self.arguments]
            try:
                return json.loads(job.run(command, stdin=contents, timeout=3600).stdout)
            finally:
                jobs.put(job)

        with self.timed() as once, closing(self.context.sandbox.start(self.environment)) as job:
            jobs.put(job)
            path = self.tasks[0].path
            intact = judge(path, self.repository.text(path).data, (3600, 3600))
            jobs.get()
        limits = math.ceil(PATIENCE * once.cpu), math.ceil(PATIENCE * workers * once.wall)
        with self.timed() as cost, ThreadPoolExecutor(workers) as pool:
            for job in pool.map(self.context.sandbox.start, [self.environment] * workers):
                jobs.put(job)
            counts = list(pool.map(lambda task: judge(task.path, task.contents(self.repository), limits), tasks))
            list(pool.map(lambda _: jobs.get().close(), range(workers)))
        return cost, {task: each == intact for task, each in zip(tasks, counts, strict=True)}

    def sample(self, results, size):
        """In proportion from the answers that compile and those that do not."""
        tasks = random.Random(0).sample(self.tasks, len(self.tasks))
        broken = [task for task in tasks if results[task].details["route"] == "syntax"]
        count = round(min(size, len(tasks)) * len(broken) / len(tasks))
        return broken[:count] + [task for task in tasks if task not in broken][: size - count]


def judge_all(evaluator, tasks, jobs):
    cases = {case.id: case for case in evaluator.cases}
    # As in a run, more threads than jobs, so that what needs no job does not hold one up.
    with ThreadPoolExecutor(2 * jobs) as pool:
        results = pool.map(lambda task: evaluator.judge_answers(cases[task.id], [task.answer]), tasks)
        return dict(zip(tasks, results, strict=True))


def measure_library(trial, baseline_holes):
    """Returns the ratios of judging: exact, with `fail_fast`, and exact with the reference run counted."""
    name, plain = trial.batch.library, trial.run_plainly()
    cold = trial.run_cold()
    yield f"{name}: a plain run", f"{plain:.2f} s"
    yield (
        f"{name}: a cold run of {COLD_HOLES} holes",
        "{:.1f} plain runs: reference {:.1f}, choosing {:.1f}, judging {:.1f}".format(
            *(each / plain for each in (sum(cold), *cold))
        ),
    )
    trial.choose()
    ours, results = trial.judge(fail_fast=False)
    early, _ = trial.judge(fail_fast=True)
    ran = [each.details for each in results.values() if each.details["route"] in ROUTES_WITH_TESTS]
    spent = [each["judge_seconds"] for each in ran]
    yield (
        f"{name}: an answer that needs tests",
        f"{plain / mean(spent):.1f} times as fast as a plain run (the median {plain / median(spent):.1f}); "
        f"{sum(each['test_seconds'] for each in ran) / sum(spent):.0%} of it is inside the tests",
    )
    routes = Counter(each.details["route"] for each in results.values())
    yield f"{name}: routes", ", ".join(f"{number} {route}" for route, number in routes.most_common())
    theirs, verdicts = trial.run_baseline(trial.sample(results, baseline_holes))
    theirs *= len(results) / len(verdicts)
    same = sum(verdict == (results[task].outcome == "passed") for task, verdict in verdicts.items())
    ratios = theirs.wall / ours.wall, theirs.wall / early.wall, theirs.wall / (ours.wall + cold[0])
    yield f"{name}: {len(results)} holes", f"{describe(ratios)}; {ours} against {theirs}"
    yield f"{name}: verdicts", f"{same} of {len(verdicts)} as the baseline's"
    return ratios


def describe(ratios):
    return "{:.1f} times, {:.1f} with `fail_fast`, {:.1f} with the reference run".format(*ratios)


def measure(libraries, holes, baseline_holes, jobs, work, sandbox):
    ratios = []
    for library in libraries:
        with open_context(work / "speed" / library, jobs, sandbox) as context:
            trial = Trial(Batch(library, holes), work, context, Meter(context.sandbox))
            ratios.append((yield from measure_library(trial, baseline_holes)))
    if len(ratios) > 1:
        yield "Geometric mean", describe(map(geometric_mean, zip(*ratios, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help=f"{', '.join(LIBRARIES)}, or any NAME==VERSION of PyPI")
    parser.add_argument("--holes", type=int, default=100)
    parser.add_argument("--baseline", type=int, default=30, help="time the baseline on so many of the holes")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    parser.add_argument("--sandbox", choices=("docker", "process"), default="docker")
    given = parser.parse_args()
    libraries, work = given.libraries or LIBRARIES, given.work.absolute()
    for row in measure(libraries, given.holes, given.baseline, given.jobs, work, given.sandbox):
        print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
