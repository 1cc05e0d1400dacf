"""What a whole `ci-eval run` costs: start-up, reruns, overlap with the model, scaling, and a second job.

python -m benchmarks.run_speed [ROW ...] [--sandbox docker|process]

Every figure is of the installed command as a process, on real repositories, with a model on loopback.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from ci_eval.cache import Cache
from tests.support.provider import Provider, Say
from tests.support.repos import Repo
from tests.support.scenario import RIGHT, Scenario, case_of, cases

LIBRARY = {"type": "pypi", "name": "cachetools", "version": "8.0.5", "src_path": "src/cachetools"}
ONE_PASS = {"early_stop": False, "resample": False}


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    report: dict | None


def timed(scenario, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "ci_eval", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=scenario.repo.root, env=scenario.environ, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - started
    if process.returncode not in (0, 1):
        raise SystemExit(f"{command} exited with {process.returncode}")
    path = scenario.repo.root / "ci-eval-out/report.json"
    return Timing(seconds, usage.ru_maxrss / 1024, json.loads(path.read_text()) if "run" in arguments else None)


def uncached(scenario, *arguments):
    shutil.rmtree(scenario.repo.root / ".ci-eval-cache", ignore_errors=True)
    return timed(scenario, "run", *arguments)


def start_holes(scenario, holes):
    suite = {"kind": "holes", "model": "coder", "prompt": "hole.j2", "recheck": 0}
    suite["repositories"] = [{"source": LIBRARY, "holes": holes}]
    scenario.config["models"] = {"coder": {"provider": "ngram"}}
    return scenario.start(files={"hole.j2": "{{ prefix }}"}, suites={"csv": None, "holes": suite}, gate=ONE_PASS)


def distinct_answer(call, work=""):
    return f"{RIGHT}\n{work}\ncase = {case_of(call)}"


def start_up(scenario):
    start_holes(scenario, 100).repo.write({"README.md": "words"})
    skipped = [timed(scenario, "run", "--base", "HEAD") for _ in range(7)]
    assert all(each.report["verdict"] == "skipped" for each in skipped)
    yield "A pull request that touches no suite", f"{median(each.seconds for each in skipped):.2f} s"
    yield "`ci-eval --help`", f"{median(timed(scenario, '--help').seconds for _ in range(7)):.2f} s"


def rerun(scenario):
    start_holes(scenario, 100).repo.write({"hole.j2": "{{ prefix[-400:] }}"})
    first = timed(scenario, "run", "--base", "HEAD")
    entries = sum(1 for _ in (scenario.repo.root / ".ci-eval-cache").rglob("*"))
    again = [timed(scenario, "run", "--base", "HEAD") for _ in range(3)]
    # Every call and every test run leaves an entry, but for a run that stalls.
    added = sum(1 for _ in (scenario.repo.root / ".ci-eval-cache").rglob("*")) - entries
    calls = sum(each.report["spend"]["calls"] for each in again)
    figure = f"{median(each.seconds for each in again):.1f} s against {first.seconds:.0f} s"
    yield "A rerun of 100 holes, both sides", f"{figure}; {calls} calls, {added} new results"


def overlap(scenario, count=320, in_flight=16):
    # About 0.1 s of work in each answer, so that judging takes nearly as long as calling and has to overlap it.
    work = "import time\nwhile time.process_time() < 0.08:\n    pass"
    scenario.start(count, models={"coder": {"concurrency": in_flight}})
    scenario.server.script = lambda call: distinct_answer(call, work)
    uncached(scenario, "--case", "case-0")
    judging = uncached(scenario).seconds
    scenario.server.script = lambda call: Say(distinct_answer(call, work), delay=1)
    both, calling = uncached(scenario).seconds, count / in_flight
    parts = f"{both:.1f} s; calling {calling:.0f} s, judging {judging:.1f} s"
    figure = f"{both / max(calling, judging):.2f} times the slower ({parts})"
    yield f"{count} cases, a model that takes 1 s, {in_flight} in flight", figure


def scaling(scenario):
    scenario.server.script = distinct_answer
    scenario.start(1000)
    small = uncached(scenario)
    large = uncached(scenario.edit(cases=cases(range(10_000))))
    figure = f"{large.seconds / small.seconds:.1f} times ({large.seconds:.0f} s); {large.megabytes:.0f} MB"
    yield "10,000 cases against 1,000", figure


def jobs(scenario, holes=200):
    start_holes(scenario, holes)
    timed(scenario, "run")
    seconds = {1: [], 2: []}
    for count in (1, 2, 2, 1):
        shutil.rmtree(Cache(scenario.repo.root / ".ci-eval-cache").folder("judgement"))
        seconds[count].append(timed(scenario, "run", "--jobs", count).seconds)
    one, two = median(seconds[1]), median(seconds[2])
    yield f"2 jobs against 1, judging {holes} holes", f"{one / two:.2f} times ({one:.1f} s, {two:.1f} s)"


ROWS = {row.__name__: row for row in (start_up, rerun, overlap, scaling, jobs)}


def measure(names=ROWS, sandbox="docker"):
    for name in names:
        with tempfile.TemporaryDirectory() as folder, Provider() as server:
            scenario = Scenario(Repo(Path(folder)), server)
            scenario.config["sandbox"] = {"kind": sandbox}
            yield from ROWS[name](scenario)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--sandbox", default="docker")
    arguments = parser.parse_args()
    for work, figure in measure(arguments.rows or ROWS, arguments.sandbox):
        print(f"| {work} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
