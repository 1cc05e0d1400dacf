"""Runs testbed's files as a holes suite, and gives the results in testbed's form."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ci_eval.cache import write_atomically
from ci_eval.cli.holes.targets import ChosenRepositories
from ci_eval.cli.progress import show_progress
from ci_eval.cli.terminal import say, show_table
from ci_eval.config.schema import Config, RootOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import File, FolderStore, Tree
from ci_eval.errors import EXIT_UNMEASURED
from ci_eval.results import CaseResult, Report
from ci_eval.run.engine import evaluate
from ci_eval.run.outputs import write_outputs
from ci_eval.run.request import RunRequest
from ci_eval.suites.holes.options import ConfiguredRepository

RESULTS_FILE = Path("results.json")
_HEADERS = ("Repository name", "Source type", "Holes", "Model (s)", "Tests (s)", "Pass percentage", "All tests pass")
_SILENCE = File(".ci-eval-empty-replies.jsonl", b'{"reply": ""}')
_SILENT_MODEL = {"provider": "replay", "file": _SILENCE.path, "api": "completions"}


class _WithSilence(FolderStore):
    """A folder, and in it a recording of a model that says nothing."""

    def is_file(self, path: str) -> bool:
        return path == _SILENCE.path or super().is_file(path)

    def load(self, paths: Sequence[str]) -> Iterator[File]:
        return iter([_SILENCE]) if list(paths) == [_SILENCE.path] else super().load(paths)


def run_testbed(targets: ChosenRepositories, model: Mapping[str, Any] | None, request: RunRequest, out: Path) -> int:
    """With no model, every answer is empty, unless the request asks for the original text."""
    for target in targets.all:
        ConfiguredRepository.load(
            target.options, target.section, targets.tree
        )  # so that an error points into testbed's own file
    repositories = [each.options.model_dump(mode="json", exclude_defaults=True) for each in targets.all]
    suite = {"kind": "holes", "model": "model", "repositories": repositories, "score_all": True}
    file = targets.all[0].section.file
    config = Config(
        options=RootOptions(suites={"testbed": suite}),
        models={"model": Section.from_value(dict(model or _SILENT_MODEL), file)},
        suites={"testbed": Section.from_value(suite, file)},
        tree=targets.tree if model else Tree(_WithSilence(targets.root)),
    )
    with show_progress() as progress:
        report = evaluate(config, request, progress).model_copy(update={"command": ""})
    write_outputs(report, out)
    kinds = {each.options.label: each.section.at("source", "type").value for each in targets.all}
    return _deliver(report, kinds, out)


def _deliver(report: Report, kinds: Mapping[str, str], out: Path) -> int:
    suite = report.suites[0]
    results: dict[str, list[CaseResult]] = {name: [] for name in kinds}
    for case in suite.cases:
        results[case.group] += filter(None, [case.head])
    entries = [
        {
            "repo_name": name,
            "source_type": kinds[name],
            # Seconds, in spite of the name, as testbed has it.
            "avg_hole_completion_time_ms": f"{fmean(each.cost.seconds + _judging(each) for each in measured):.3f}",
            "pass_percentage": f"{fmean(map(_percentage, measured)):.2f}",
        }
        for name, all_results in results.items()
        if (measured := [each for each in all_results if each.measured])
    ]
    write_atomically(RESULTS_FILE, json.dumps(entries).encode())
    everything = [each for group in results.values() for each in group]
    rows = [_row(name, kinds[name], group) for name, group in results.items()]
    show_table(_HEADERS, [*rows, _row("Total", "", everything)], labels=2)
    errors = {each.reason: each.log for each in reversed(everything) if not each.measured}
    for reason, log in list(errors.items())[:10]:
        say(f"\n{log.rstrip()}\nerrored: {reason}" if log else f"errored: {reason}", error=True)
    for note in (*suite.notes, *report.notes, *([] if entries else [suite.cause])):
        say(note)
    say(f"Wrote {RESULTS_FILE}, and every hole's answer and result to {out}.")
    # A score of 0 is a measurement here, as there is nothing to gate.
    measured_share = sum(each.measured for each in everything) / max(1, len(everything))
    return 0 if len(entries) == len(kinds) and measured_share >= 0.9 else EXIT_UNMEASURED


def _row(name: str, kind: str, results: Sequence[CaseResult]) -> list[str]:
    measured = [each for each in results if each.measured]
    if not measured:
        return [name, kind, "0", "", "", "errored", ""]
    return [
        name,
        kind,
        str(len(measured)) if len(measured) == len(results) else f"{len(measured)} of {len(results)}",
        f"{fmean(each.cost.seconds for each in measured):.3f}",
        f"{fmean(map(_judging, measured)):.3f}",
        f"{fmean(map(_percentage, measured)):.2f}%",
        f"{fmean(each.score for each in measured):.2%}",
    ]


def _judging(result: CaseResult) -> float:
    return float(result.details["judge_seconds"])


def _percentage(result: CaseResult) -> float:
    return 100 * result.tallies["tests_passed"][0]
