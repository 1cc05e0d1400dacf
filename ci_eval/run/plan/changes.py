"""Finds the parts that differ between two subjects, and says how."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ci_eval.cache import digest, unordered_digest
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.listing import first_few
from ci_eval.parts import Part
from ci_eval.results import Change, PartKind
from ci_eval.run.plan.diffs import diff_contents, diff_texts

_SHOWN = 4


@dataclass(frozen=True)
class Edit:
    """One part of a subject that a change edits, adds or removes."""

    before: Part | None
    after: Part | None

    @property
    def part(self) -> Part:
        part = self.after or self.before
        assert part
        return part

    @property
    def may_only_reorder(self) -> bool:
        """Whether it could make a request that differs from the base's in the order of its keys alone."""
        if self.part.kind in (PartKind.PROMPT, PartKind.WATCH):
            return False
        before, after = _facts(self.before), _facts(self.after)
        is_program = self.part.kind in (PartKind.AGENT, PartKind.SERVER) or bool(self.part.contents)
        return is_program or any(_is_reordered(before.get(key), after[key]) for key in after)

    @property
    def may_only_alter_the_caller(self) -> bool:
        """Whether it could make the base's very request, with another key or another answer to a refusal."""
        before, after = (dict(_flatten(_facts(part))) for part in (self.before, self.after))
        return any(key.endswith(("api_key_env", "max_tokens_field")) for key in _differing(before, after))


def find_edits(base: Sequence[Part], head: Sequence[Part]) -> list[Edit]:
    before, after = ({part.key: part for part in side} for side in (base, head))
    edits = (Edit(before.get(key), after.get(key)) for key in dict.fromkeys([*after, *before]))
    return [
        each for each in edits if not (each.before and each.after and each.before.fingerprint == each.after.fingerprint)
    ]


def describe(edit: Edit, suite: Section, model: Section, tree: Tree) -> Change:
    """`suite` and `model` are the change's entries, and say where to point."""
    kind, before, after = edit.part.kind, _facts(edit.before), _facts(edit.after)
    old, new = (part.contents if part else {} for part in (edit.before, edit.after))
    # A step of the workflow may have written a file of secrets among a server's, an app's or an agent's files.
    is_public = tree.store.is_tracked if kind in (PartKind.WATCH, PartKind.MODEL, PartKind.AGENT) else lambda path: True
    match kind:
        case PartKind.PROMPT:
            return _of_prompt(edit.before, edit.after)
        case PartKind.VARIABLES:
            cases = _differing(before, after)
            texts = (
                {f"{case}: {name}": str(value) for case in cases[:_SHOWN] for name, value in side.get(case, {}).items()}
                for side in (before, after)
            )
            return Change(what=kind, summary=short_list(cases), diff=diff_texts(*texts))
        case PartKind.WATCH:
            paths = sorted(_differing(before["files"], after["files"]))
            old, new = ({path: side[path] for path in paths[:_SHOWN] if path in side} for side in (old, new))
            return Change(what=kind, summary=short_list(paths), path=paths[0], diff=diff_contents(old, new, is_public))
    place = suite if kind is PartKind.SETTINGS else model
    summary, diff = _contrast(before, after), diff_contents(old, new, is_public)
    return Change(what=kind, summary=summary, path=place.file, line=place.node.line, diff=diff)


def short_list(items: Sequence[str]) -> str:
    return first_few(items, _SHOWN)


def _facts(part: Part | None) -> Mapping[str, Any]:
    return part.facts if part else {}


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [key for key in dict.fromkeys([*after, *before]) if digest(before.get(key)) != digest(after.get(key))]


def _is_reordered(before: Any, after: Any) -> bool:
    return digest(before) != digest(after) and unordered_digest(before) == unordered_digest(after)


def _of_prompt(before: Part | None, after: Part | None) -> Change:
    kind = PartKind.PROMPT
    if after is None:
        assert before
        return Change(what=kind, summary=f"{before.path} is no longer used")
    if before is None:
        diff = diff_contents({}, after.contents)
        return Change(what=kind, summary=f"{after.path} is new", path=after.path, line=1, diff=diff)
    # Under the new name, so that a prompt that moved is compared with itself.
    old = {after.path if path == before.path else path: data for path, data in before.contents.items()}
    diff = diff_contents(old, after.contents)
    if before.path != after.path:
        return Change(what=kind, summary=f"{before.path} → {after.path}", path=after.path, line=1, diff=diff)
    path = next((path for path, data in after.contents.items() if old.get(path) != data), after.path)
    new_lines = bytes(after.contents[path]).splitlines()
    rows = zip_longest(bytes(old.get(path, b"")).splitlines(), new_lines)
    line = next((number for number, (was, now) in enumerate(rows, start=1) if was != now), 1)
    summary = path if diff else f"{path}, {_contrast(before.facts, after.facts)}"
    line = after.first_line - 1 + max(1, min(line, len(new_lines)))
    return Change(what=kind, summary=summary, path=path, line=line, diff=diff)


def _contrast(base: Mapping[str, Any], head: Mapping[str, Any]) -> str:
    before, after = dict(_flatten(base)), dict(_flatten(head))

    def contrast(key: str) -> str:
        is_hash = key != "sha256" and all(re.fullmatch(r"[0-9a-f]{64}", str(side.get(key))) for side in (before, after))
        if key.startswith("files."):
            deed = "added" if key not in before else "removed" if key not in after else "edited"
            return f"file {key.removeprefix('files.')} {deed}"
        if _is_reordered(before.get(key, base.get(key)), after.get(key, head.get(key))):
            return f"{key}: keys reordered"
        return f"{key}: edited" if is_hash else f"{key}: {_show(before.get(key))} → {_show(after.get(key))}"

    # With the same values throughout, what differs is the order of keys, or one that holds nothing.
    return short_list(list(map(contrast, _differing(before, after) or _differing(base, head))))


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _show(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 48 else f"{text[:12]}…" if text.isalnum() else f"{text[:47]}…"
