"""How much faster ci-eval judges holes than testbed's loop does, in a Go, Rust, TypeScript or Maven project.

python -m benchmarks.toolchain_speed PROJECT --test COMMAND [--slips] [--entry YAML] [--sample N] [--sandbox KIND]
python -m benchmarks.toolchain_speed PROJECT --slips     # with no command, against --exhaustive

Holes are a seeded draw of the lines in functions. `ngram` answers them, and then seeded ones get the original until
40% are exact. Few of the others build. With `--slips`, they are the original with one slip, and more need tests.
Set-up is left out of both sides; starting and ending the jobs is counted in both, and so is the entry's build command.
"""

import argparse
import json
import os
import random
import resource
import shlex
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.hole_speed import PATIENCE, Cost
from benchmarks.libraries import EXACT_SHARE, Meter, Task, slip
from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext, RunOptions
from ci_eval.languages import language_of
from ci_eval.models import read_model
from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.projects.judge import Judge
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox
from ci_eval.suites.holes import suite as holes
from ci_eval.suites.holes.answers import cut_answer
from ci_eval.suites.holes.asking import build_prompt
from ci_eval.suites.holes.placing import Placer
from ci_eval.suites.holes.repository import Repository
from ci_eval.suites.holes.text import HoleSpan


def read_own_cpu():
    """Jobs of the `process` sandbox are this process's children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Trial:
    def __init__(self, given, context):
        self.context = context
        self.read_cpu = Meter(context.sandbox).read if given.sandbox == "docker" else read_own_cpu
        entry = {"source": {"type": "local", "path": given.project.name}, **given.entry}
        tree = Tree.of_folder(given.project.parent)
        model = read_model("ngram", Section.from_value({"provider": "ngram"}, "benchmark"), tree)
        section = Section.from_value({"kind": "holes", "model": "ngram", "repositories": [entry]}, "benchmark")
        suite = holes.load(section, tree, {"ngram": model})
        self.repository = Repository(suite.entries[0], tree, context)
        self.commands = [*filter(None, [self.repository.project.options.build]), shlex.split(given.test)]
        self.environment = context.sandbox.prepare(self.repository.toolchain.recipe(self.repository.project))
        self.tasks = self.fix_answers(suite.subjects[0], given.holes, given.slips)

    def fix_answers(self, subject, count, slips):
        draw, tasks = random.Random(0), []
        sites = [
            (text, site) for text in self.repository.code() for site in Placer(text, language_of(text.path)).sites()
        ]
        lines = [(text, site) for text, site in sites if site.kind == "line"]
        if slips:
            whole = [HoleSpan(text, min(site.cursors), site.end) for text, site in lines]
            fitting = [cut for cut in whole if slip(cut.original, draw)]
            cuts = draw.sample(fitting, count := min(count, len(fitting)))
            answers = [slip(cut.original, draw) for cut in cuts]
        else:
            cuts = [HoleSpan(text, draw.choice(site.cursors), site.end) for text, site in draw.sample(lines, count)]
            answers = self.ask(subject, cuts)
        missing = int(EXACT_SHARE * count) - sum(a == cut.original for a, cut in zip(answers, cuts, strict=True))
        for cut, answer in zip(cuts, answers, strict=True):
            if missing > 0 and answer != cut.original:
                answer, missing = cut.original, missing - 1
            path = cut.text.path
            tasks.append(Task(f"{path}:{cut.line}", "line", path, cut.start, cut.end, answer, answer == cut.original))
        return draw.sample(tasks, count)

    def ask(self, subject, cuts):
        with closing(subject.model.open(self.context)) as model:
            prompts = [build_prompt(self.repository, cut, "line", subject) for cut in cuts]
            replies = [model.complete(prompt, USUAL_SAMPLE).text for prompt in prompts]
        return [cut_answer(reply, cut, "line", "continuation") for reply, cut in zip(replies, cuts, strict=True)]

    @contextmanager
    def timed(self):
        cost, wall, cpu = Cost(), time.monotonic(), self.read_cpu()
        yield cost
        self.context.pool.close_idle()  # so that each step pays for its own jobs
        cost.wall, cost.cpu = time.monotonic() - wall, self.read_cpu() - cpu

    def judge(self, tasks):
        """The first call makes the reference run, and later ones find it in the cache."""
        repository = self.repository
        with self.timed() as cost:
            judge = Judge(repository.project, repository.toolchain, self.context)
            self.suite_seconds = judge.intact.seconds
            with ThreadPoolExecutor(2 * self.context.options.jobs) as pool:
                found = list(pool.map(lambda t: judge.score({t.path: t.contents(repository)}, fail_fast=False), tasks))
        self.seconds = {task: each.seconds for task, each in zip(tasks, found, strict=True)}
        return cost, {task: each.judgement for task, each in zip(tasks, found, strict=True)}

    def run_baseline(self, tasks):
        # testbed would wait forever. This is wall time, so it grows with the load.
        seconds = max(30, PATIENCE * self.suite_seconds) * max(1, os.getloadavg()[0] / os.cpu_count())
        script = Path(__file__).with_name("plain_commands.py").read_text()
        env = {"CI": "true"}
        if not self.context.sandbox.isolates:  # or cargo would build the dependencies again for every hole
            env["CARGO_HOME"] = f"{self.environment.location}/home/.cargo"

        recipe = self.repository.toolchain.recipe(self.repository.project)

        def as_it_is(job):
            return job

        def judge(task):
            command = ["python3", "-c", script, task.path, str(seconds), json.dumps(self.commands)]
            with self.context.pool.lease(recipe, as_it_is) as job:
                done = job.run(command, stdin=task.contents(self.repository), timeout=7200, env=env)
            return {"passed": True, "failed": False}[done.stdout.decode().strip()]

        with (
            self.timed() as cost,
            ThreadPoolExecutor(self.context.options.jobs) as pool,
        ):
            verdicts = dict(zip(tasks, pool.map(judge, tasks), strict=True))
        return cost, verdicts


def describe(theirs, ours):
    return f"{theirs.wall / ours.wall:.1f} times ({theirs.cpu / ours.cpu:.1f} by CPU time)"


def measure(trial, sample):
    shutil.rmtree(trial.context.cache.folder("judgement"))
    has_reference = any(trial.context.cache.folder("reference").iterdir())
    reference, _ = trial.judge([])
    ours, judgements = trial.judge(trial.tasks)
    # What a hole costs the baseline depends most on whether it builds, so each kind is sampled and scaled apart.
    kinds = {"build": [], "do not build": []}
    for task, judgement in judgements.items():
        kinds["do not build" if judgement.route == "build" else "build"].append(task)
    theirs, verdicts = Cost(), {}
    for name, tasks in ((name, tasks) for name, tasks in kinds.items() if tasks):
        chosen = tasks[: sample or None]
        cost, found = trial.run_baseline(chosen)
        theirs, verdicts = theirs + cost * (len(tasks) / len(chosen)), verdicts | found
        yield f"Baseline, {len(chosen)} of the {len(tasks)} answers that {name}", str(cost)
    yield "Judging", f"{ours} against {theirs}"
    yield "Speed-up", describe(theirs, ours)
    if not has_reference:
        yield "With the reference run", f"{describe(theirs, ours + reference)}; it took {reference}"
    same = sum(verdict == judgements[task].passed for task, verdict in verdicts.items())
    exact, passed = sum(task.is_exact for task in judgements), sum(each.passed for each in judgements.values())
    yield "Verdicts", f"{same} of {len(verdicts)} as the baseline's; {exact} answers are exact and {passed} pass"
    routes = Counter(each.route for each in judgements.values())
    for route, number in routes.most_common():
        spent = {task: trial.seconds[task] for task, each in judgements.items() if each.route == route}
        slowest = max(spent, key=spent.get)
        longest = f"the longest {spent[slowest]:.1f} s ({judgements[slowest].reason[:60]})"
        yield f"Route {route}", f"{number} in {sum(spent.values()):.1f} s; {longest}"
    yield "Load", f"{os.getloadavg()[1]:.1f}"


def compare_with_exhaustive(trial):
    trial.judge([])
    ours, quick = trial.judge(trial.tasks)
    trial.context = replace(trial.context, options=replace(trial.context.options, exhaustive=True))
    theirs, slow = trial.judge(trial.tasks)
    yield "Against --exhaustive", f"{describe(theirs, ours)}; {ours} against {theirs}"
    differing = [
        (task, quick[task].reason, each.reason)
        for task, each in slow.items()
        if (each.passed, each.tests_passed) != (quick[task].passed, quick[task].tests_passed)
    ]
    yield "Verdicts and counts", f"{len(slow) - len(differing)} of {len(slow)} the same {differing or ''}"
    yield "Routes", dict(Counter(each.route for each in quick.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", type=lambda text: Path(text).resolve(), help="a folder whose tests all pass")
    parser.add_argument(
        "--entry", type=yaml.safe_load, default={}, help="a repository's keys, such as '{runner: jest}'"
    )
    parser.add_argument("--test", default="", help="what runs the whole suite, such as 'cargo test --offline'")
    parser.add_argument("--holes", type=int, default=50)
    parser.add_argument("--slips", action="store_true", help="answer with slips, and not with `ngram`")
    parser.add_argument("--sample", type=int, help="time the baseline on so many answers that build, and that do not")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--sandbox", choices=("docker", "process"), default="docker")
    parser.add_argument("--cache", help="a folder to keep the reference run in, which is then timed only once")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        cache = Cache(Path(given.cache or folder))
        with closing(make_sandbox(SandboxOptions(kind=given.sandbox), cache, os.environ)) as sandbox:
            shared = {"budget": Budget(Cap()), "cache": cache, "sandbox": sandbox, "environ": os.environ}
            trial = Trial(given, RunContext(**shared, options=RunOptions(jobs=given.jobs)))
            for row in measure(trial, given.sample) if given.test else compare_with_exhaustive(trial):
                print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
