"""A codegen suite's results for the change, in the short form that `evaluate_codegen` also returns."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ci_eval.cache import write_atomically
from ci_eval.results import CaseResult, Outcome, Report

FOLDER = "codegen"
_OPENING = b'{\n "generator_id": '


def summarise(generator_id: str, results: Mapping[str, CaseResult]) -> dict[str, Any]:
    """A case that could not be measured is neither passed nor failed, and is left out of the score."""
    kept = {name: result for name, result in results.items() if result.outcome is not Outcome.SKIPPED}
    counts = Counter(result.outcome for result in kept.values())
    scores = [result.score for result in kept.values() if result.measured]
    summary = {"total": len(kept), "passed": counts[Outcome.PASSED], "failed": counts[Outcome.FAILED]}
    flawed = {name: result.details["flaw"] for name, result in results.items() if "flaw" in result.details}
    return {
        "generator_id": generator_id,
        "summary": summary | ({"errored": counts[Outcome.ERRORED]} if counts[Outcome.ERRORED] else {}),
        "test_case_details": [_details(name, result) for name, result in kept.items()],
        "overall_score": sum(scores) / len(scores) if scores else None,
        **({"flawed": flawed} if flawed else {}),
    }


def write_codegen_files(report: Report, out: Path) -> None:
    """Those of an earlier run go, or they would pass for this one's. A file that we did not write stays."""
    for path in (out / FOLDER).glob("*.json"):
        if _is_ours(path):
            path.unlink(missing_ok=True)
    for name, data in _files(report).items():
        write_atomically(out / name, data)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def _files(report: Report) -> dict[str, bytes]:
    """By path below the output folder, one for each codegen suite or cell that ran."""
    files: dict[str, bytes] = {}
    for suite in report.suites:
        results = {case.id: case.head for case in suite.cases if case.head}
        if suite.kind != "codegen" or not results:
            continue
        stem = re.sub(r"[^\w-]+", "-", suite.name, flags=re.ASCII).strip("-")[:100] or "suite"
        taken = {path.lower() for path in files}
        paths = (f"{FOLDER}/{stem}{f'-{number}' if number > 1 else ''}.json" for number in range(1, len(files) + 2))
        path = next(path for path in paths if path.lower() not in taken)
        files[path] = json.dumps(summarise(suite.name, results), indent=1).encode() + b"\n"
    return files


def _details(case_id: str, result: CaseResult) -> dict[str, Any]:
    has_code = result.measured and result.details.get("step") != "reply"
    return {
        "id": case_id,
        "name": result.details.get("name", case_id),
        "passed": result.outcome is Outcome.PASSED,
        "details": (result.reason or "passed") if result.measured else f"not measured: {result.reason}",
        "generated_code": result.output if has_code else "",
    }
