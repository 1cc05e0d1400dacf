"""Joins the shards of a study."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ci_eval.errors import ConfigError
from ci_eval.results import Spend
from ci_eval.study.outputs import write_study
from ci_eval.study.records import STUDY_FILE, Study, StudyRun, read_study


def is_study(folder: Path) -> bool:
    return _file(folder).name == STUDY_FILE and _file(folder).exists()


def merge_studies(folders: Sequence[Path], out: Path) -> Study:
    """Writes the whole into `out`. Runs that no shard has are counted as not run."""
    paths = list(dict.fromkeys(_file(folder).resolve() for folder in folders))
    shards = [read_study(path) for path in paths]
    runs: dict[tuple[object, ...], StudyRun] = {}
    for path, shard in zip(paths, shards, strict=True):
        if shard.design != shards[0].design:
            raise ConfigError(f"{path} and {paths[0]} come from different studies; merge the shards of one study file")
        for run in shard.runs:
            if run.key not in runs or runs[run.key].status == "failed":
                runs[run.key] = run
    notes = [note for shard in shards for note in shard.notes]
    if len({shard.similarity for shard in shards if shard.similarity}) > 1:
        notes.append("The shards measured similarity in different ways, so their rewards are not quite alike.")
    weights = defaultdict(set)
    for run in runs.values():
        if run.phase == "main" and run.weights:
            weights[run.budget].add(tuple(run.weights.items()))
    if any(len(found) > 1 for found in weights.values()):
        notes.append(
            "The shards' pilots chose different weights. Run `--phase pilot` once and copy its folder to each."
        )
    widest = max(shards, key=lambda shard: shard.planned)
    # What has no id was paid under format 1, and is taken for the shard's own.
    starts = {
        start or f"shard {number}": paid
        for number, shard in enumerate(shards)
        for start, paid in (shard.spend_by_start or {"": shard.spend}).items()
    }
    found = {"runs": tuple(runs.values()), "spend": sum(starts.values(), Spend()), "spend_by_start": {}}
    study = widest.model_copy(update=found | {"notes": tuple(dict.fromkeys(notes))})
    write_study(study, out)
    return study


def _file(folder: Path) -> Path:
    return folder if folder.is_file() else folder / STUDY_FILE
