"""What it costs to put a database back, and whether the shortcuts agree with `--exhaustive` on projects that have one.

    python -m benchmarks.services reset [postgresql ...]
    python -m benchmarks.services agreement FOLDER [--answers N]

A FOLDER is one that `repositories.py --list applications` left in its work folder.
"""

import argparse
import json
import random
import statistics
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.libraries import DEFAULT_WORK, open_context, slip
from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.projects.judge import Judge
from ci_eval.run.plan.configs import read_side
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.holes.generate import _candidates
from ci_eval.suites.holes.repository import Repository
from ci_eval.toolchains.base import SetupOptions
from ci_eval.toolchains.services import equip

TABLES, ROWS, ROUNDS = 20, 1000, 20
FILL = "CREATE TABLE t{0} (id int PRIMARY KEY, name text); INSERT INTO t{0} SELECT n, md5(n::text) FROM {1} n;"
POSTGRESQL = {
    "fill": f'psql -Xq -c "{" ".join(FILL.format(each, f"generate_series(1, {ROWS})") for each in range(TABLES))}"',
    "check": f'test "$(psql -XAt -c "SELECT count(*) FROM t0 WHERE name > \'\'")" = {ROWS}',
    "deeds": {
        "an update": "psql -Xq -c \"UPDATE t0 SET name = ''; CHECKPOINT\"",
        "the schema dropped": "psql -Xq -c 'DROP SCHEMA public CASCADE' -c CHECKPOINT",
        "the server killed": 'kill -9 "$(head -1 "$CI_EVAL_SCRATCH/services/postgresql/postmaster.pid")"',
    },
}
IDLE = {"fill": "true", "check": "true", "deeds": {"nothing": "true"}}
# From the end of one answer until the server is ready for the next, as the workers do it.
TIMER = """
import json, subprocess, sys, time
from ci_eval_worker.core.processes import adopt_orphans, kill_descendants
from ci_eval_worker.services.running import Services
deed, check, rounds = sys.argv[1:]
adopt_orphans()
services, seconds = Services(), []
services.start()
for _ in range(int(rounds)):
    subprocess.run(deed, shell=True, check=True, capture_output=True)
    began = time.monotonic()
    kill_descendants()
    services.release()
    services.start()
    seconds.append(time.monotonic() - began)
    subprocess.run(check, shell=True, check=True)
print(json.dumps(seconds))
"""


def reset(flags):
    with open_context(DEFAULT_WORK, 1) as context:
        for name in flags.names or ["postgresql"]:
            plan = POSTGRESQL if name == "postgresql" else IDLE
            recipe = equip(Recipe(name=name), SetupOptions(services=[name], migrate_commands=[plan["fill"]]))
            with closing(context.sandbox.start(context.sandbox.prepare(recipe))) as job:
                for title, deed in plan["deeds"].items():
                    done = job.run(["python3", "-c", TIMER, deed, plan["check"], str(ROUNDS)], timeout=600)
                    assert done.status == 0, done.stderr.decode()
                    seconds = json.loads(done.stdout)
                    print(f"| {name}, after {title} | {statistics.median(seconds):.3f} s | {max(seconds):.3f} s |")


def answers(repository, count):
    """For any line, be it tested or not: one with a slip that still compiles, or else with the line emptied."""
    draw = random.Random(0)
    cuts = [cut for cut, _ in _candidates(repository, ["line"], 0)]
    slipped = [(cut, wrong) for cut in cuts if (wrong := slip(cut.original, draw))][: count * 3 // 4]
    for cut, answer in (*slipped, *((cut, "") for cut in cuts[: count - len(slipped)])):
        yield cut, {cut.text.path: cut.filled(answer)}


def agreement(flags):
    [suite] = read_side(load_config(Tree.of_folder(flags.folder))).suites.values()
    counts, routes = Counter(), Counter()
    with open_context(flags.folder, 1) as context:
        repository = Repository(suite.entries[0], suite.tree, context)
        assert repository.project.options.services
        quick = Judge(repository.project, repository.toolchain, context)
        repository.follow_tests(quick.intact)
        plain = replace(context, options=replace(context.options, exhaustive=True))
        thorough = Judge(repository.project, repository.toolchain, plain)
        for cut, changes in answers(repository, flags.answers):
            one, other = (each.score(changes, fail_fast=True).judgement for each in (quick, thorough))
            counts.update(answers=1, agree=one.passed == other.passed, passed=other.passed)
            routes[one.route] += 1
            if one.passed != other.passed:
                print(f"DISAGREEMENT {cut.text.path}:{cut.line}: {one.route}: {one.reason} / {other.reason}")
    by_route = ", ".join(f"{count} {route}" for route, count in routes.most_common())
    print(f"| {repository.name} | {counts['agree']} of {counts['answers']} ({counts['passed']} pass) | {by_route} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    resetting, agreeing = commands.add_parser("reset"), commands.add_parser("agreement")
    resetting.add_argument("names", nargs="*")
    resetting.set_defaults(run=reset)
    agreeing.add_argument("folder", type=Path)
    agreeing.add_argument("--answers", type=int, default=100)
    agreeing.set_defaults(run=agreement)
    flags = parser.parse_args()
    flags.run(flags)


if __name__ == "__main__":
    main()
