"""What ci-eval itself adds to a trial, beside the start of one bare job.

    python -m benchmarks.agent_trial [--trials 10]

The agent only touches a file and the tests only write a reward, so all of a trial's time is ci-eval's: two fresh
containers, the git repository, the proxy, and moving the changes. Every trial differs, so the cache answers none.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Cap, Outcome
from ci_eval.run.context import open_context
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.agent.suite import load
from tests.support.repos import write_files

TASK = {
    "task.toml": "",
    "instruction.md": "Make the file `done`.",
    "environment/Dockerfile": "FROM python:3.12-bookworm\nWORKDIR /app\nCOPY . .",
    **{f"environment/src/module{n}.py": f"value = {n}\n" * 200 for n in range(100)},
    "solution/solve.sh": "touch done",
    "tests/test.sh": "test -e done && r=1; echo ${r:-0} > /logs/verifier/reward.txt",
}
CONFIG = {
    "agents": {"toucher": {"command": "touch done"}},
    "suite": {"kind": "agent", "agent": "toucher", "tasks": "task"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=10)
    count = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name, "task"), TASK)
        suite = load(Section.from_value(CONFIG, "benchmark").at("suite"), Tree.of_folder(Path(name)), {})
        request = RunRequest(config=Path(name, "ci-eval.yml"), environ=os.environ, jobs=1)
        with open_context(Cap(), trust_own(SandboxOptions(), request), request, Progress()) as context:
            evaluator, [subject] = suite.open(context), suite.subjects
            agent, bare = subject.responder.open(context), context.sandbox.prepare(Recipe(name="a bare job"))
            trials, jobs = [], []
            for draw in range(count):
                started = time.monotonic()
                result = evaluator.run(evaluator.cases[0], subject, agent, SampleId(draw=f"draw-{draw}"))
                trials.append(time.monotonic() - started)
                assert result.outcome is Outcome.PASSED, result
                started = time.monotonic()
                context.sandbox.start(bare).close()
                jobs.append(time.monotonic() - started)
    trial, job = median(trials), median(jobs)
    print(f"a trial: {trial:.2f} s; a bare job: {job:.2f} s; ratio {trial / job:.1f}; load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
