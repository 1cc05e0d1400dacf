"""The optimizer on single modules, with no model and from no tests, refereed by plain pytest and coverage.py.

    python benchmarks/modules.py [--seeds 1 2 3] [--minutes 1] [MODULE ...]

Mutants are all of mutmut's, judged again on the written files.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

import mutation_kit as kit


def measure(library, seed, minutes, work):
    project = library.unpack(work)
    case, cost = kit.optimize(library, project, work / "optimized", seed=seed, minutes=minutes)
    folder = kit.with_tests(project, case["details"]["files"], work / "scored")
    plain = kit.plain_coverage(library, folder)
    with kit.open_session(library, folder, work) as session:
        killed = fmean(kit.our_verdicts(session).values())
    return {"branches": plain["branch_coverage"], "mutants": killed, "failing": len(plain["failing"])} | cost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modules", nargs="*", default=list(kit.LIBRARIES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--minutes", type=float, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for module in options.modules:
            runs = [measure(kit.LIBRARIES[module], seed, options.minutes, Path(work)) for seed in options.seeds]
            means = {key: round(fmean(run[key] for run in runs), 3) for key in runs[0]}
            print(json.dumps({"module": module} | means), flush=True)


if __name__ == "__main__":
    main()
