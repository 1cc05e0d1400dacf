"""The optimizer, with no model and from no tests, beside Pynguin.

    python benchmarks/pynguin.py [--seeds 1 2 3] [--seconds 60] [--modules inflection] [--mutmut]

Each pair starts at the same moment with the same priority. Pynguin gets `--seconds` for its search alone and takes
more to write its assertions; the optimizer gets them for everything. Both suites are then run by plain pytest under
plain coverage.py. Mutants are mutmut's, judged by the optimizer's scorer, or with `--mutmut` by `mutmut run` itself.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import mutation_kit as kit


def install_pynguin(work):
    if not (work / "venv/bin/pynguin").exists():
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        subprocess.run([work / "venv/bin/pip", "install", "--quiet", "pynguin==0.48.0"], check=True)
    return work / "venv/bin/pynguin"


def run_pynguin(program, library, project, folder, seed, options):
    folder.mkdir(parents=True, exist_ok=True)
    flags = {"project-path": project, "module-name": library.module, "output-path": folder, "seed": seed}
    flags["maximum-search-time"] = options.seconds
    command = [program, *(str(part) for name, value in flags.items() for part in (f"--{name}", value))]
    command += options.pynguin_flag
    cost = kit.timed(command, folder, PYNGUIN_DANGER_AWARE="1", PYTHONHASHSEED="0", PYTHONDONTWRITEBYTECODE="1")
    return {path.name: path.read_text() for path in folder.glob("test_*.py")}, cost


def score(library, project, files, folder, work, use_mutmut):
    if not files:
        return {"failed": "it wrote no tests"}
    figures = kit.plain_coverage(library, kit.with_tests(project, files, folder))
    if use_mutmut:
        verdicts, _ = kit.mutmut_run(library, folder, figures["failing"])
    else:
        with kit.open_session(library, folder, work) as session:
            verdicts = kit.our_verdicts(session)
    return figures | {"mutation_score": fmean(verdicts.values())}


def compare(program, library, seed, options, work):
    project, folder = library.unpack(work), work / f"{library.module}-{seed}"
    with ThreadPoolExecutor() as threads:
        theirs = threads.submit(run_pynguin, program, library, project, folder / "pynguin", seed, options)
        case, cost = kit.optimize(library, project, folder / "ours", seed=seed, minutes=options.seconds / 60)
        load = round(os.getloadavg()[0], 1)
    reported = {name: part / whole for name, (part, whole) in case["tallies"].items()}
    sides = {"ci-eval": (case["details"]["files"], cost | {"reported": reported}), "pynguin": theirs.result()}
    for tool, (files, facts) in sides.items():
        figures = score(library, project, files, folder / f"scored-{tool}", work, options.mutmut)
        yield {"module": library.module, "seed": seed, "tool": tool, "load": load, **facts, **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--modules", nargs="+", choices=kit.LIBRARIES, default=list(kit.LIBRARIES))
    parser.add_argument("--mutmut", action="store_true")
    parser.add_argument("--pynguin-flag", action="append", default=[], help="such as a longer time-out when busy")
    parser.add_argument("--work", type=Path, help="keep Pynguin, the suites and the logs here")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.work or Path(temporary)).resolve()
        program = install_pynguin(work)
        for seed in options.seeds:
            for module in options.modules:
                for row in compare(program, kit.LIBRARIES[module], seed, options, work):
                    print(json.dumps(row), file=sys.stderr, flush=True)
                    rows.append(row)
    print("| Module | Tool | Runs | Wall s | Tests | Branches | Mutants |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for module, tool in dict.fromkeys((row["module"], row["tool"]) for row in rows):
        own = [row for row in rows if (row["module"], row["tool"]) == (module, tool) and "failed" not in row]
        if not own:  # a run that failed is not a score of zero
            print(f"| `{module}` | {tool} | 0 | | | | |")
            continue
        wall, tests, branches, mutants = (
            fmean(row[key] for row in own) for key in ("wall", "tests", "branch_coverage", "mutation_score")
        )
        print(f"| `{module}` | {tool} | {len(own)} | {wall:.0f} | {tests:.0f} | {branches:.1%} | {mutants:.1%} |")


if __name__ == "__main__":
    main()
