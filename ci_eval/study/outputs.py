"""Writes study.json, study.csv and study.html."""

from __future__ import annotations

import csv
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from ci_eval.cache import write_atomically
from ci_eval.report.escape import one_line, printable
from ci_eval.shipped_files import templates_folder
from ci_eval.study import analysis, charts, tables
from ci_eval.study.records import STUDY_FILE, Study

CSV_FILE, HTML_FILE = "study.csv", "study.html"
_COLUMNS = ("phase", "strategy", "repository", "budget", "seed", "variant", "status", "reason", "model", "read_from")


def write_study(study: Study, out: Path) -> None:
    study = study.model_copy(update={"runs": analysis.with_gains(study.runs)})
    for name, render in ((STUDY_FILE, render_json), (CSV_FILE, render_csv), (HTML_FILE, render_html)):
        write_atomically(out / name, render(study).encode(errors="replace"))


def render_json(study: Study) -> str:
    comparisons = {
        "baselines": [each for budget in study.budgets for each in analysis.against_baselines(study, budget)],
        "pilot": [each for budget in study.budgets for each in analysis.pilot_gains(study.runs, budget)],
        "ablation": analysis.against_main(study, "ablation"),
        "transfer": analysis.against_main(study, "transfer"),
    }
    frontiers = {
        size: {cost: analysis.frontier(study, size, cost) for cost in ("cpu_seconds", "usd")} for size in _sizes(study)
    }
    document = study.model_dump(mode="json") | {"comparisons": comparisons, "frontiers": frontiers}
    return json.dumps(document, default=asdict) + "\n"


def render_csv(study: Study) -> str:
    weights = list(dict.fromkeys(name for run in study.runs for name in run.weights))
    metrics = list(dict.fromkeys(name for run in study.runs for name in run.metrics))
    rows: list[list[Any]] = [[*_COLUMNS, *(f"weight_{name}" for name in weights), *metrics]]
    rows += [
        [*(getattr(run, name) for name in _COLUMNS), *map(run.weights.get, weights), *map(run.metrics.get, metrics)]
        for run in study.runs
    ]
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def render_html(study: Study) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(templates_folder() / "study"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    makers = (tables.scores, tables.gains, tables.against_random, tables.by_repository, tables.details, tables.costs)
    return environment.get_template("study.html.j2").render(
        study=study,
        status=tables.status(study),
        box=charts,
        curves=charts.learning_curves(study),
        frontiers=charts.frontiers(study),
        sizes=[tables.by_size(study, size) for size in _sizes(study)],
        budgets={budget: [make(study, budget) for make in makers] for budget in reversed(study.budgets)},
        phases=[tables.pilot(study), tables.ablations(study), tables.transfer(study), tables.unfinished(study)],
    )


def _sizes(study: Study) -> list[str]:
    return list(dict.fromkeys(each.size for each in study.repositories))


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and in some locales `;` starts another cell."""
    line = one_line(cell).replace(";", ",")
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
