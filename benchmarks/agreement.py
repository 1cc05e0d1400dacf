"""Whether the shortcuts give the verdicts and the counts of `--exhaustive`, on line, block and function holes.

python -m benchmarks.agreement [LIBRARY ...] [--work DIR] [--jobs N] [--most N] [--answers speed|slips|pytest]

Exhaustive results are kept in the work folder, so a run resumes, and a second run judges only by the shortcuts.
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.libraries import DEFAULT_WORK, LIBRARIES, Batch, load_suite, load_tasks, open_context, open_repository
from ci_eval.cache import Cache, digest
from ci_eval.projects.judge import Judge

LARGER = ("block", "function")


def batches(library, manner):
    """The speed benchmark's holes; or others whose answers are harder to judge, as more of them compile."""
    return {
        "speed": [Batch(library, 100)],
        "slips": [Batch(library, 50, ("line", *LARGER), exact=0, slips=1)],
        "pytest": [Batch(library, 100, packages=(f"pytest=={major}.*",)) for major in (7, 8, 9)],
    }[manner]


def compare(batch, work, context, most):
    """Yields each task, with the judgement of the shortcuts and the result of the whole suite."""
    tasks = load_tasks(batch, work, context)[:most]
    repository = open_repository(load_suite(batch, work), context)
    kept = Cache(work / "exhaustive")
    with ThreadPoolExecutor(context.options.jobs) as pool:
        quick = Judge(repository.project, repository.toolchain, context)
        thorough = Judge(
            repository.project,
            repository.toolchain,
            replace(context, options=replace(context.options, exhaustive=True)),
        )

        def judge(task):
            contents = task.contents(repository)

            def run_whole():
                return thorough.score({task.path: contents}, fail_fast=False).judgement.model_dump(mode="json")

            whole = kept.fetch("judgement", digest(quick.intact.passing, task.path, contents), run_whole)
            return task, quick.score({task.path: contents}, fail_fast=False).judgement, whole

        yield from pool.map(judge, tasks)


def measure(libraries, manner, work, jobs, sandbox, most):
    totals, kinds, routes = Counter(), Counter(), Counter()
    for batch in (each for library in libraries for each in batches(library, manner)):
        with open_context(work / "speed" / batch.library, jobs, sandbox) as context:
            counts = Counter()
            for task, quick, whole in compare(batch, work, context, most):
                agrees = (quick.passed, quick.tests_passed) == (whole["passed"], whole["tests_passed"])
                counts.update(holes=1, agree=agrees, passed=quick.passed)
                kinds[task.kind] += 1
                routes[quick.route] += 1
                if not agrees:
                    yield (
                        f"DISAGREEMENT {task.id} {json.dumps(task.answer)}",
                        f"{quick.route}: {quick.reason} / {whole['reason']}",
                    )
            totals += counts
            yield " ".join((batch.library, *batch.packages)), f"{counts['agree']} of {counts['holes']} agree"
    yield (
        "The same verdict and count as `--exhaustive`",
        f"{totals['agree']} of {totals['holes']} ({totals['passed']} pass)",
    )
    yield "By kind", ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    yield "By route", ", ".join(f"{count} {route}" for route, count in routes.most_common())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help=", ".join(LIBRARIES))
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--sandbox", default="docker")
    parser.add_argument("--most", type=int, default=100, help="compare only the first so many holes of each batch")
    parser.add_argument("--answers", choices=("speed", "slips", "pytest"), default="speed", help=batches.__doc__)
    given = parser.parse_args()
    libraries = given.libraries or LIBRARIES
    for work, figure in measure(libraries, given.answers, given.work.absolute(), given.jobs, given.sandbox, given.most):
        print(f"| {work} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
