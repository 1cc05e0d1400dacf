"""What `ci-eval optimize` leaves beside the report: tests, suspected bugs, a chart and a policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ci_eval.cache import digest, write_atomically
from ci_eval.naming import unused_name
from ci_eval.results import CaseResult
from ci_eval.suites.optimizer.chart import draw_chart
from ci_eval.testgen.strategies.saved import policy_json

TESTS_FOLDER, BUGS_FOLDER = "tests", "suspected-bugs"
CHART_FILE, POLICY_FILE = "chart.svg", "policy.json"
# Lists what the last run wrote, with hashes, so that the next replaces that and nothing that the user made or edited.
_MANIFEST = ".written"
BESIDE_USERS_FILE = ".new"


def write_tests(results: Sequence[CaseResult], out: Path) -> list[str]:
    """Returns the paths, under `out`."""
    runs = [each.details for each in results if each.measured]
    files: dict[str, bytes] = {}
    for run in runs:
        _place(files, run["files"], TESTS_FOLDER, "")
        _place(files, run["bug_files"], BUGS_FOLDER, "bugs")
    if runs:
        files[CHART_FILE] = draw_chart([each for each in results if each.measured]).encode()
        policy = max(runs, key=lambda run: len(run["curve"]))["policy"]
        files[POLICY_FILE] = policy_json(policy["strategy"], policy["learned"])
    ours = _unedited(out)

    def place_for(name: str) -> str:
        is_free = name in ours or not (out / name).is_file() or (out / name).read_bytes() == files[name]
        return name if is_free else name + BESIDE_USERS_FILE

    placed = {place_for(name): data for name, data in files.items()}
    for name in filter(_is_inside, ours - placed.keys()):
        (out / name).unlink()
    for name, data in placed.items():
        write_atomically(out / name, data)
    write_atomically(out / _MANIFEST, "".join(f"{digest(data)} {name}\n" for name, data in placed.items()).encode())
    return list(placed)


def _unedited(out: Path) -> set[str]:
    manifest = out / _MANIFEST
    lines = manifest.read_text(encoding="utf-8", errors="replace").splitlines() if manifest.is_file() else ()
    listed = ((hashed, name) for hashed, _, name in (line.partition(" ") for line in lines))
    return {name for hashed, name in listed if (out / name).is_file() and digest((out / name).read_bytes()) == hashed}


def _place(placed: dict[str, bytes], files: Mapping[str, Any], folder: str, tag: str) -> None:
    for name, text in files.items():
        data = text.encode(errors="backslashreplace")
        path = PurePosixPath(folder, name.removeprefix(f"{TESTS_FOLDER}/"))
        # pytest refuses two files of one name.
        path = path.with_stem(f"{path.stem}_{tag}") if tag and path.suffix == ".py" else path
        # The modules `app.user_api` and `app.user.api` give their files one name.
        if path.name.startswith("test_") and placed.get(str(path), data) != data:
            path = PurePosixPath(unused_name(str(path.with_suffix("")), placed, "_", path.suffix))
        if _is_inside(str(path)):
            placed[str(path)] = data


def _is_inside(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return len(parts) > 1 and parts[0] in (TESTS_FOLDER, BUGS_FOLDER) and ".." not in parts
