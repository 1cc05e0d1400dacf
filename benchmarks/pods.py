"""Jobs as pods: a warm pod beside a warm container, and the main process with many pods.

    python -m benchmarks.pods warm [--cases 2000]
    python -m benchmarks.pods real 10 40
    python -m benchmarks.pods simulated 250 1000

`warm` and `real` use the cluster that KUBECONFIG names. Each count of pods is measured in a process of its own, which
holds them all at once, and runs 20 commands in each.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

from benchmarks.codegen import case, judge
from benchmarks.simulated_cluster import simulated_cluster
from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext, RunOptions
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.codegen.evaluator import CodegenEvaluator
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.threads import in_order

ROUNDS = 20
COMMANDS = 20


def open_context(stack, kind, jobs, environ):
    cache = Cache(Path(stack.enter_context(tempfile.TemporaryDirectory())))
    sandbox = stack.enter_context(closing(make_sandbox(SandboxOptions(kind=kind, memory="256m"), cache, environ)))
    sandbox.check()
    return RunContext(
        budget=Budget(Cap()), cache=cache, sandbox=sandbox, environ=environ, options=RunOptions(jobs=jobs)
    )


def warm(count):
    suite = Section.from_value({"kind": "codegen", "model": "none", "cases": "none"}, "suite")
    entries = [Section.from_value(case("python", n), "cases") for n in range(count + 1)]
    measures = Yardstick.read(suite, Tree.of_folder(Path(__file__).parent), entries)
    with ExitStack() as stack:
        evaluators = {
            kind: stack.enter_context(closing(CodegenEvaluator(measures, open_context(stack, kind, 2, os.environ))))
            for kind in ("docker", "kubernetes")
        }
        seconds = dict.fromkeys(evaluators, 0)
        for evaluator in evaluators.values():
            judge(evaluator, "python", [count])
        for turn in range(ROUNDS):
            for kind, evaluator in evaluators.items():
                seconds[kind] += judge(evaluator, "python", range(turn, count, ROUNDS))
    print(*(f"{kind}: {count / each:.0f} cases/s" for kind, each in seconds.items()), sep=", ")
    print(f"ratio {seconds['docker'] / seconds['kubernetes']:.2f}, load {os.getloadavg()[0]:.1f}")


def many(count, environ):
    everyone, recipe, started = threading.Barrier(count, timeout=900), Recipe(name="empty"), time.monotonic()

    def work(_):
        with context.pool.lease(recipe, lambda job: job, reuse=False) as job:
            everyone.wait()
            return sum(job.run(["true"], timeout=60).status == 0 for _ in range(COMMANDS))

    with ExitStack() as stack:
        context = open_context(stack, "kubernetes", count, environ)
        context.sandbox.start(context.sandbox.prepare(recipe)).close()
        before = time.process_time()
        assert sum(in_order(work, range(count), count)) == count * COMMANDS
        cpu = time.process_time() - before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{count} pods: {peak:.0f} MB, {1000 * cpu / count:.0f} ms of CPU each, {time.monotonic() - started:.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("warm", "real", "simulated"))
    parser.add_argument("counts", type=int, nargs="*")
    parser.add_argument("--cases", type=int, default=2000)
    asked = parser.parse_args()
    if asked.what == "warm":
        warm(asked.cases)
    for count in asked.counts:
        with (
            simulated_cluster() if asked.what == "simulated" else nullcontext(({}, None)) as (environ, requests),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            figures = process.submit(many, count, os.environ | environ).result()
            print(figures + (f", {requests() / count:.1f} requests each" if requests else ""), flush=True)


if __name__ == "__main__":
    main()
