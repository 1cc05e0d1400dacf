"""What `ci-eval optimize` leaves beside the report: tests, suspected bugs, a chart and a policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ci_eval.cache import write_atomically
from ci_eval.results import CaseResult
from ci_eval.suites.optimizer.chart import draw_chart
from ci_eval.testgen.strategies.saved import policy_json

TESTS_FOLDER, BUGS_FOLDER = "tests", "suspected-bugs"
CHART_FILE, POLICY_FILE = "chart.svg", "policy.json"
# Lists what the last run wrote, so that the next removes that and nothing of the user's.
_MANIFEST = ".written"


def write_tests(results: Sequence[CaseResult], out: Path) -> list[str]:
    """Returns the paths, under `out`."""
    runs = [each.details for each in results if each.measured]
    files: dict[str, bytes] = {}
    for run in runs:
        files |= _placed(run["files"], TESTS_FOLDER, "") | _placed(run["bug_files"], BUGS_FOLDER, "bugs")
    if runs:
        files[CHART_FILE] = draw_chart([each for each in results if each.measured]).encode()
        policy = max(runs, key=lambda run: len(run["curve"]))["policy"]
        files[POLICY_FILE] = policy_json(policy["strategy"], policy["learned"])
    manifest = out / _MANIFEST
    for name in manifest.read_text(encoding="utf-8", errors="replace").splitlines() if manifest.is_file() else ():
        if name not in files and _is_inside(name):
            (out / name).unlink(missing_ok=True)
    for name, data in files.items():
        write_atomically(out / name, data)
    write_atomically(manifest, "".join(f"{name}\n" for name in files).encode())
    return list(files)


def _placed(files: Mapping[str, Any], folder: str, tag: str) -> dict[str, bytes]:
    placed = {}
    for name, text in files.items():
        path = PurePosixPath(folder, name.removeprefix(f"{TESTS_FOLDER}/"))
        # pytest refuses two files of one name.
        path = path.with_stem(f"{path.stem}_{tag}") if tag and path.suffix == ".py" else path
        if _is_inside(str(path)):
            placed[str(path)] = text.encode(errors="backslashreplace")
    return placed


def _is_inside(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return len(parts) > 1 and parts[0] in (TESTS_FOLDER, BUGS_FOLDER) and ".." not in parts
