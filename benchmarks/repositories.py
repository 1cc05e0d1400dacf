"""Tries well-known projects as a new user would: with only `source:` given, 10 holes, answered with their own text.

    python benchmarks/repositories.py [NAME ...] [--list applications] [--copies DIR] [--image LANGUAGE=IMAGE]

Where GitHub cannot be reached, DIR/owner/name is a clone that has the pinned commit, or a folder of its files.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from ci_eval.threads import in_order

HOLES = 10


def read_list(name="repositories"):
    """Each project's group, language, name and version."""
    group = None
    for line in Path(__file__).with_name(f"{name}.txt").read_text().splitlines():
        if line.startswith("["):
            group = line.strip("[]")
        elif line and not line.startswith("#"):
            yield group, *line.partition("#")[0].split()


def source_of(name, version, folder, copies):
    if "/" not in name:
        return {"type": "pypi", "name": name, "version": version}
    owner, repository = name.split("/")
    if not copies or not (copies / name).exists():
        return {"type": "github", "owner": owner, "name": repository, "revision": version}
    if not any((copies / name / each).exists() for each in (".git", "HEAD")):
        shutil.copytree(copies / name, folder / repository, symlinks=True, dirs_exist_ok=True)
        return {"type": "local", "path": repository}
    if not (folder / repository).exists():
        clone = ["git", "clone", "--quiet", "--shared", "--no-checkout", (copies / name).resolve(), folder / repository]
        subprocess.run(clone, check=True)
    return {"type": "git", "url": repository, "revision": version}


def try_project(language, name, version, flags):
    folder = flags.work / name.replace("/", "+")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    repository = {"source": source_of(name, version, folder, flags.copies), "holes": HOLES}
    suite = {"kind": "holes", "model": "coder", "repositories": [repository]}
    config = {"version": 1, "models": {"coder": {"provider": "ngram"}}, "suites": {"holes": suite}}
    (folder / "ci-eval.yml").write_text(json.dumps(config))
    images = dict(each.split("=") for each in flags.image)
    image = images.get(name) or images.get(language)
    command = [sys.executable, "-m", "ci_eval", "run", "--reference", "--json", "--jobs", str(flags.jobs)]
    started = time.monotonic()
    log = folder.with_name(f"{folder.name}.log")  # can be watched during the run
    with log.open("w") as progress:
        environ = os.environ | ({"CI_EVAL_IMAGE": image} if image else {})
        done = subprocess.run(command, cwd=folder, env=environ, stdout=subprocess.PIPE, stderr=progress, text=True)
    [report] = json.loads(done.stdout)["suites"] if done.stdout else [{}]
    passed = sum((case.get("head") or {}).get("outcome") == "passed" for case in report.get("cases", ()))
    works = passed == HOLES and not done.returncode
    said = [*report.get("notes", ()), *([] if works else [report.get("cause", ""), log.read_text()[-1500:]])]
    print(
        f"{'ok' if works else 'FAILS':<6}{name} ({time.monotonic() - started:.0f} s)", *said, sep="\n      ", flush=True
    )
    return works


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="projects, languages or groups of the list; all by default")
    parser.add_argument("--list", choices=("repositories", "applications"), default="repositories")
    parser.add_argument("--copies", type=Path)
    parser.add_argument(
        "--image", action="append", default=[], help="for a language or a project, if none can be pulled"
    )
    parser.add_argument("--work", type=Path, default=Path(".ci-eval-cache/benchmarks/repositories"))
    parser.add_argument("--together", type=int, default=2, help="projects at a time")
    parser.add_argument("--jobs", type=int, default=1, help="for each project")
    flags = parser.parse_args()
    chosen = [each for each in read_list(flags.list) if not flags.names or set(each[:3]) & set(flags.names)]
    results = list(in_order(lambda each: try_project(*each[1:], flags), chosen, flags.together))
    for group in dict.fromkeys(each[0] for each in chosen):
        own = [works for each, works in zip(chosen, results, strict=True) if each[0] == group]
        print(f"{group}: {sum(own)} of {len(own)} give {HOLES} holes whose original text passes")


if __name__ == "__main__":
    main()
