"""Watched files stand behind an endpoint, so they decide which samples each side gets, and whether it may ask."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ci_eval.cache import digest
from ci_eval.config.tree import File, Tree
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import Part, file_contents, file_facts
from ci_eval.results import PartKind


@dataclass(frozen=True)
class Watched:
    """One side's watched files."""

    part: Part
    state: str  # for its samples' names; empty if it watches nothing

    @classmethod
    def read(cls, globs: Iterable[str], tree: Tree) -> Watched:
        patterns = sorted(set(globs))
        found = {tree.from_root(name): tree.locate(name) for pattern in patterns for name in tree.glob(pattern)}
        there = {path: found[path] for path in sorted(found) if tree.store.is_file(found[path])}
        loaded = tree.store.load(list(there.values())) if there else ()
        files = [replace(file, path=path) for path, file in zip(there, loaded, strict=True)]
        files += [File(*each) for pattern in patterns for each in tree.submodules(pattern).items()]
        part = Part(kind=PartKind.WATCH, facts={"files": file_facts(files)}, contents=file_contents(files))
        return cls(part, digest({file.path: digest(file.data) for file in files}) if patterns else "")


def watch_sides(
    base_globs: Sequence[str], head_globs: Sequence[str], base: Tree, head: Tree, checkout: Tree
) -> tuple[tuple[Part, Part], tuple[SampleId, SampleId]]:
    """The part and the samples of the base and of the change. The endpoint that runs is that of the `checkout`."""
    globs = {*base_globs, *head_globs}
    before, after = Watched.read(globs, base), Watched.read(globs, head)
    running = after if checkout is head else Watched.read(globs, checkout)
    # A run on the default branch named the base's samples by the base's own globs.
    stored = before.state if globs == set(base_globs) else Watched.read(base_globs, base).state
    parts = before.part, after.part
    is_base_running, is_head_running = (each.fingerprint == running.part.fingerprint for each in parts)
    if before.part.fingerprint == after.part.fingerprint:
        shared = SampleId(watched=stored if is_base_running else running.state)
        return parts, (shared, shared)
    # A state is of contents alone, and a file's mode may be all that changed.
    own = after.part.fingerprint if after.state in (before.state, stored) else after.state
    return parts, (
        SampleId(watched=stored, is_replay_only=not is_base_running),
        SampleId(watched=own, is_replay_only=not is_head_running),
    )
