"""Watched files stand behind an endpoint, so they decide which samples each side gets, and whether it may ask."""

from __future__ import annotations

import os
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
    sample: SampleId

    @classmethod
    def read(cls, globs: Iterable[str], tree: Tree) -> Watched:
        patterns = sorted(set(globs))
        found = {tree.from_root(name): tree.locate(name) for pattern in patterns for name in tree.watched_by(pattern)}
        there = {path: found[path] for path in sorted(found) if tree.store.is_file(found[path])}
        loaded = tree.store.load(list(there.values())) if there else ()
        files = [replace(file, path=path) for path, file in zip(there, loaded, strict=True)]
        # What a link leads to may be on the machine alone, as a model's weights are.
        names = found.keys() - there.keys()
        files += [File(path, os.fsencode(target)) for path in sorted(names) if (target := tree.store.link(path))]
        files += [File(*each) for pattern in patterns for each in tree.submodules(pattern).items()]
        part = Part(kind=PartKind.WATCH, facts={"files": file_facts(files)}, contents=file_contents(files))
        state = digest({file.path: digest(file.contents) for file in files}) if patterns else ""
        programs = [file.path for file in files if file.executable]
        return cls(part, SampleId(watched=state, modes=digest(programs) if programs else ""))


def sample_alone(globs: Sequence[str], head: Tree, checkout: Tree) -> SampleId:
    """For a change with no base. The endpoint that runs is that of the `checkout`."""
    own = Watched.read(globs, head)
    running = own if checkout is head else Watched.read(globs, checkout)
    return replace(own.sample, is_replay_only=own.part.fingerprint != running.part.fingerprint)


def watch_sides(
    base_globs: Sequence[str], head_globs: Sequence[str], base: Tree, head: Tree, checkout: Tree
) -> tuple[tuple[Part, Part], tuple[SampleId, SampleId]]:
    """The part and the samples of the base and of the change. The endpoint that runs is that of the `checkout`."""
    globs = {*base_globs, *head_globs}
    before, after = Watched.read(globs, base), Watched.read(globs, head)
    running = after if checkout is head else Watched.read(globs, checkout)
    # A run on the default branch named the base's samples by the base's own globs.
    stored = (before if globs == set(base_globs) else Watched.read(base_globs, base)).sample
    parts = before.part, after.part
    is_base_running, is_head_running = (each.fingerprint == running.part.fingerprint for each in parts)
    if before.part.fingerprint == after.part.fingerprint:
        shared = stored if is_base_running else running.sample
        return parts, (shared, shared)
    # The change's samples must not pass for the base's, not even in a cache of format 1, which knew only contents.
    is_alike = after.sample.watched in (before.sample.watched, stored.watched)
    own = replace(after.sample, watched=after.part.fingerprint) if is_alike else after.sample
    return parts, (
        replace(stored, is_replay_only=not is_base_running),
        replace(own, is_replay_only=not is_head_running),
    )
