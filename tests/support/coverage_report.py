"""Prints branches and lines by package from `coverage json`, whose own total blends the two. Fails under the target."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import PurePath

TARGET = 0.9
_COUNTS = ("covered_branches", "num_branches", "covered_lines", "num_statements")


def share(covered, total):
    return f"{covered / total if total else 1:7.1%} of {total:6,}"


def main():
    packages = defaultdict(Counter)
    for path, file in json.load(sys.stdin)["files"].items():
        parts = PurePath(path).parts
        packages[parts[1] if len(parts) > 2 else "(top level)"].update({key: file["summary"][key] for key in _COUNTS})
    total = sum(packages.values(), Counter())
    print(f"{'':12}{'branches':>19}{'lines':>19}")
    for name, counts in [*sorted(packages.items()), ("all", total)]:
        numbers = [counts[key] for key in _COUNTS]
        print(f"{name:12}  {share(*numbers[:2])}  {share(*numbers[2:])}")
    if total["covered_branches"] < TARGET * total["num_branches"]:
        sys.exit(f"Fewer than {TARGET:.0%} of the branches ran.")


if __name__ == "__main__":
    main()
