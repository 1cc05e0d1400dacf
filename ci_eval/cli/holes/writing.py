"""Generates holes and writes them to files."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from ci_eval.cache import write_atomically
from ci_eval.cli.holes.targets import ChosenRepositories, ChosenRepository, open_jobs
from ci_eval.cli.terminal import say
from ci_eval.errors import EXIT_UNMEASURED, ConfigError, SetupError
from ci_eval.run.request import RunRequest
from ci_eval.suites.holes.hole import read_holes, write_holes
from ci_eval.suites.holes.options import ConfiguredRepository
from ci_eval.suites.holes.survey import BrokenRepository, ReadyRepository, survey
from ci_eval.threads import in_order


def adjusted(targets: ChosenRepositories, seed: int | None, **options: object) -> ChosenRepositories:
    """With the flags that were given in place of the config's settings."""
    given = {key: value for key, value in options.items() if value}
    changed = [
        ChosenRepository(each.options.model_copy(update=given), each.section, each.seed if seed is None else seed)
        for each in targets.all
    ]
    return replace(targets, all=changed)


def generate_files(targets: ChosenRepositories, request: RunRequest, *, out: Path | None, force: bool) -> int:
    if out and len(targets.all) > 1:
        raise ConfigError("--out is one file, and there are several repositories; choose one with --filter")
    files: dict[Path, ChosenRepository] = {}
    for target in targets.all:
        path = out or targets.root / targets.tree.locate(target.options.holes_file or _usual_file(target))
        if files.setdefault(path, target).options.source != target.options.source:
            raise target.section.error(f"another repository's holes also go to {path}; give each its own `holes_file`")
        _check_replaceable(path, force=force)
    code = 0
    with open_jobs(targets, request) as context:

        def generate(target: ChosenRepository) -> ReadyRepository | BrokenRepository:
            return survey([ConfiguredRepository(target.options, target.section)], targets.tree, target.seed, context)[0]

        for path, found in zip(files, in_order(generate, files.values(), context.options.jobs), strict=True):
            options, shown = files[path].options, os.path.relpath(path)
            if isinstance(found, BrokenRepository):
                explain_failure(found)
                code = EXIT_UNMEASURED
                continue
            write_atomically(path, write_holes(each.hole for each in found.holes))
            short = f"; its tests decide no more of the {options.holes}" if len(found.holes) < options.holes else ""
            say(f"{options.label}: wrote {len(found.holes)} holes to {shown}{short}")
            if not options.holes_file:
                say("  To use them, name that file under the repository's `holes_file`.")
    return code


def explain_failure(broken: BrokenRepository) -> None:
    log = f"{broken.error.log[-2000:]}\n" if isinstance(broken.error, SetupError) and broken.error.log else ""
    say(f"{log}{broken.entry.options.label} errored: {broken.error}", error=True)


def _usual_file(target: ChosenRepository) -> str:
    name = re.sub(r"[^\w.-]+", "-", target.options.label).strip(".-")
    return f"holes/{name or 'project'}.json"


def _check_replaceable(path: Path, *, force: bool) -> None:
    """What was generated can be generated again; anything else may be somebody's work."""
    if force or not path.exists():
        return
    if not all(hole.hash for hole in read_holes(path.read_bytes(), os.path.relpath(path))):
        raise ConfigError(f"{os.path.relpath(path)} has holes that were not generated here; replace it with --force")
