"""Every figure about speed, each as a ratio within one run. In full it takes several hours on two cores.

python -m benchmarks.speed [ROW ...] [--holes N] [--sample N] [--project 'FOLDER --test COMMAND']

Each row is a module of this folder, which can also be run alone and has further options.
"""

import argparse
import os
import shlex
import subprocess
import sys


def commands(given):
    sample = ["--sample", str(given.sample)] if given.sample else []
    return {
        "cachetools": [["hole_speed", "cachetools"]],
        "holes": [["hole_speed", "--holes", str(given.holes)]],
        "agreement": [["agreement"]],
        "toolchains": [["toolchain_speed", *shlex.split(project), *sample] for project in given.project],
        "mutants": [["mutant_speed"]],
        "runs": [["run_speed"]],
        "image": [["image"], ["action_speed"]],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--holes", type=int, default=100, help="in each Python library")
    parser.add_argument("--sample", type=int, help="time each other project's baseline on so many answers of a kind")
    parser.add_argument("--project", action="append", default=[], help="arguments for toolchain_speed; repeatable")
    known = commands(parser.parse_args([]))
    parser.add_argument("rows", nargs="*", help=", ".join(known))
    given = parser.parse_args()
    if unknown := set(given.rows) - known.keys():
        parser.error(f"there is no row `{min(unknown)}`; give any of {', '.join(known)}")
    failed = False
    for row in given.rows or known:
        print(f"\n## {row} (load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)\n", flush=True)
        if not commands(given)[row]:
            print("Not measured: name a Go, Rust, TypeScript or Maven project with --project.", flush=True)
        for module, *arguments in commands(given)[row]:
            failed |= subprocess.call([sys.executable, "-m", f"benchmarks.{module}", *arguments]) != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
