"""Peak memory and CPU time of the main process, as the number of holes grows tenfold.

    python benchmarks/holes_memory.py [--holes 10000]

Each size is one real `ci-eval run --base` with a cold cache, on a made-up project with files of 30 kB. The base
answers with the original text, and the change with text that does not parse. So the tests seldom have to run, and
what is measured is ci-eval's own work: reading, prompting, cutting, caching, judging and reporting.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import yaml

FUNCTIONS_PER_FILE = 100
DOCSTRING = f'    """{"Words that make the file as long as a real one. " * 5}"""'
PROMPT = "{{ related }}{{ suffix }}{{ prefix }}"


def write_project(root, holes):
    entries = []
    for number in range(holes // FUNCTIONS_PER_FILE):
        path = f"lib/part{number}.py"
        functions = (f"def f{n}(x):\n{DOCSTRING}\n    return (x + 1)\n\n" for n in range(FUNCTIONS_PER_FILE))
        write(root / "project" / path, "".join(functions))
        entries += [{"file": path, "cursor": {"line": 4 * n + 2, "character": 12}} for n in range(FUNCTIONS_PER_FILE)]
    write(root / "project/lib/__init__.py", "")
    test = "from lib import part0\n\ndef test_adds():\n    assert part0.f0(1) == 2\n"
    write(root / "project/tests/test_lib.py", test)
    write(root / "holes.json", json.dumps(entries))
    write(root / "prompt.j2", PROMPT)
    repository = {
        "source": {"type": "local", "path": "project", "src_path": "lib"},
        "runner": "pytest",
        "runner_command": sys.executable,
        "setup_commands": [],
        "holes_file": "holes.json",
    }
    suite = {"kind": "holes", "model": "m", "prompt": "prompt.j2", "recheck": 0, "repositories": [repository]}
    config = {
        "version": 1,
        "gate": {"early_stop": False},
        "sandbox": {"kind": "process"},
        "models": {"m": {"provider": "replay", "file": "replies.jsonl", "api": "completions"}},
        "suites": {"holes": suite},
    }
    write(root / "ci-eval.yml", yaml.safe_dump(config))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def measure(holes):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_project(root, holes)
        write(root / "replies.jsonl", json.dumps({"reply": "x + 1)"}))
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "base", "--no-gpg-sign"]):
            subprocess.run([*git, *arguments], cwd=root, check=True)
        write(root / "replies.jsonl", json.dumps({"reply": "x + "}))
        started = time.monotonic()
        subprocess.run(
            [sys.executable, os.path.abspath(__file__), "--child"], cwd=root, check=True, capture_output=True
        )
        [suite] = json.loads((root / "ci-eval-out/report.json").read_text())["suites"]
        assert (suite["measured"], suite["base"], suite["head"]) == (holes, 1, 0), suite["cause"]
        return json.loads((root / "usage.json").read_text()) | {"wall": time.monotonic() - started}


def run_and_record():
    from ci_eval.cli.app import main

    with suppress(SystemExit):
        main(["run", "--base", "HEAD"])
    usage = resource.getrusage(resource.RUSAGE_SELF)
    write(Path("usage.json"), json.dumps({"cpu": usage.ru_utime + usage.ru_stime, "mb": usage.ru_maxrss / 1024}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--holes", type=int, default=10_000, help="a multiple of 1,000")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return run_and_record()
    results = {holes: measure(holes) for holes in (arguments.holes // 10, arguments.holes)}
    for holes, each in results.items():
        print(f"{holes:>7,} holes: {each['mb']:4.0f} MB, {each['cpu']:6.1f} CPU s, {each['wall']:6.1f} s of wall time")
    small, large = results.values()
    print(f"10 times the holes: {large['cpu'] / small['cpu']:.1f} times the CPU time (load {os.getloadavg()[0]:.1f})")
    return None


if __name__ == "__main__":
    main()
