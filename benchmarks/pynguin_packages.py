"""The branches that Pynguin reaches in the packages of packages.py, by plain pytest and coverage.py.

    python benchmarks/pynguin_packages.py [--minutes 3] [--work DIR] [NAME==VERSION ...]

Pynguin takes one module at a time, so each gets a share of the time by its size. All of that time goes to its search:
its start-up is not counted, and it writes no assertions. It calls whatever it finds, so it runs in a job container.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from packages import SIX, unpack

from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.tree import File
from ci_eval.sandbox import make_sandbox
from ci_eval.sandbox.base import Recipe

PYTHON = ".venv/bin/python"
GRACE_SECONDS = 60


def measure(requirement, minutes, work, sandbox):
    project = work / "project"
    src = Path(unpack(requirement, project, work))
    files = [
        File(str(path.relative_to(project)), path.read_bytes()) for path in (project / src).rglob("*") if path.is_file()
    ]
    install = (PYTHON, "-m", "pip", "install", "--quiet", "pynguin==0.48.0", "pytest-timeout", "coverage", requirement)
    recipe = Recipe(
        name=requirement,
        files=tuple(files),
        commands=(("python3", "-m", "venv", ".venv"), install),
        env={"PYNGUIN_DANGER_AWARE": "1", "PYTHONHASHSEED": "0", "PYTHONPATH": str(src.parent)},
    )
    environment = sandbox.prepare(recipe)
    sizes = {
        ".".join(Path(file.path).relative_to(src.parent).with_suffix("").parts).removesuffix(".__init__"): len(
            file.data
        )
        for file in files
        if file.path.endswith(".py") and b"def " in file.data and not file.path.endswith("__main__.py")
    }
    written, seconds = {}, 0.0
    for module, size in sizes.items():
        share = math.ceil(60 * minutes * size / sum(sizes.values()))
        flags = [f"--project-path={src.parent}", f"--module-name={module}", f"--maximum-search-time={share}"]
        flags += ["--output-path=generated", "--assertion-generation=NONE", "--seed=0"]
        with closing(sandbox.start(environment)) as job:
            ran = job.run([PYTHON, "-m", "pynguin", "-v", *flags], timeout=share + GRACE_SECONDS)
            seconds += ran.seconds
            if tests := job.get(f"generated/test_{module.rpartition('.')[2]}.py"):
                written[f"generated/test_{module.replace('.', '_')}.py"] = tests
            else:
                print(module, ran.ending, (ran.stdout + ran.stderr).decode()[-600:], file=sys.stderr, flush=True)
    with closing(sandbox.start(environment)) as job:
        job.put(written)
        pytest = ["-m", "pytest", "--timeout=10", "--continue-on-collection-errors", "generated"]
        job.run([PYTHON, "-m", "coverage", "run", "--branch", f"--source={src}", *pytest], timeout=600)
        totals = json.loads(job.run([PYTHON, "-m", "coverage", "json", "-qo-"], timeout=60, max_output=2**25).stdout)
    covered, branches = totals["totals"]["covered_branches"], totals["totals"]["num_branches"]
    return {
        "package": requirement,
        "modules with tests": f"{len(written)} of {len(sizes)}",
        "branches": f"{covered / branches:.1%} of {branches}",
        "wall s in all": round(seconds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", default=SIX)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--work", type=Path, help="keep the packages here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.work or Path(temporary)).resolve()
        with closing(make_sandbox(SandboxOptions(), Cache(work / "cache"), os.environ)) as sandbox:
            for requirement in options.packages:
                print(json.dumps(measure(requirement, options.minutes, work, sandbox)), flush=True)


if __name__ == "__main__":
    main()
