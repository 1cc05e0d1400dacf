"""Finds what differs between the subjects of two sides, and undoes it part by part."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.results import Change
from ci_eval.run.plan.diffs import diff_files, diff_texts
from ci_eval.suites.base import Subject

_SHOWN_SETTINGS = 4


def subject_changes(
    base: Subject, head: Subject, suite: Section, models: Mapping[str, Section], trees: tuple[Tree, Tree]
) -> list[Change]:
    """`suite` and `models` are the change's, and say where to point."""
    changes = list(_prompt_changes(base.prompts, head.prompts).values())
    place = models.get(head.model.name, suite) if head.model else suite
    before, after = _model_facts(base), _model_facts(head)
    if before != after:
        diff = diff_files((path for side in (base, head) if side.model for path in side.model.files), *trees)
        changes.append(
            Change(what="model", summary=_contrast(before, after), path=place.file, line=place.node.line, diff=diff)
        )
    theirs, own = (subject.model.parts if subject.model else {} for subject in (base, head))
    for part in (part for part in own if theirs.get(part, own[part]) != own[part]):
        changes.append(
            Change(what=part, summary=_contrast(theirs[part], own[part]), path=place.file, line=place.node.line)
        )
    if base.settings != head.settings:
        summary = _contrast(base.settings, head.settings)
        changes.append(Change(what="settings", summary=summary, path=suite.file, line=suite.node.line))
    # As text, since a prompt shows the order of keys, and tells `true` from 1.
    shared = (name for name in head.variables if name in base.variables)
    if edited := [name for name in shared if repr(base.variables[name]) != repr(head.variables[name])]:
        texts = (
            {
                f"{case}: {name}": str(value)
                for case in edited[:_SHOWN_SETTINGS]
                for name, value in side.variables[case].items()
            }
            for side in (base, head)
        )
        changes.append(Change(what="variables", summary=_some(edited), diff=diff_texts(*texts)))
    return changes


def watched_files(globs: Iterable[str], tree: Tree) -> dict[str, str]:
    """The hash of each, by its path from the repository's root."""
    paths = sorted({tree.locate(path) for pattern in globs for path in tree.glob(pattern)})
    files = tree.store.load([path for path in paths if tree.store.is_file(path)]) if paths else ()
    return {file.path: digest(file.data) for file in files}


def watched_changes(before: Mapping[str, str], after: Mapping[str, str], trees: tuple[Tree, Tree]) -> list[Change]:
    paths = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    return (
        [Change(what="watch", summary=_some(paths), path=paths[0], diff=diff_files(paths[:_SHOWN_SETTINGS], *trees))]
        if paths
        else []
    )


def files_in_view(subject: Subject) -> str:
    """A sentence for a skipped suite, as a program's list of files is easy to leave short."""
    if not (subject.model and subject.model.files):
        return ""
    return f" The program `{subject.model.name}` is given only {_some(list(subject.model.files))}; `files` adds more."


def revert(change: Change, base: Subject, head: Subject) -> Subject | None:
    """The change's subject with this one part as the base has it; None for a part that cannot be undone."""
    match change.what:
        case "prompt" if head.has_separate_prompts:
            role = next(role for role, each in _prompt_changes(base.prompts, head.prompts).items() if each == change)
            prompts = {name: each for name, each in head.prompts.items() if name != role}
            return replace(head, prompts=prompts | ({role: base.prompts[role]} if role in base.prompts else {}))
        case "prompt":
            return replace(head, prompts=base.prompts)
        case "settings":
            return replace(head, settings=base.settings)
        case "variables":
            return replace(head, variables=base.variables)
        case "model" if base.model and head.model:
            return replace(head, model=base.model.with_parts_of(head.model))
        case part if base.model and head.model and part in head.model.parts:
            return replace(head, model=head.model.with_parts_of(base.model))
    return None


def fingerprint(subject: Subject) -> str:
    """Of all but its variables."""
    prompts = {role: template.fingerprint for role, template in subject.prompts.items()}
    parts = subject.model.parts.values() if subject.model else ()
    facts = {key: value for part in parts for key, value in part.items()}
    return digest(prompts, _model_facts(subject), facts, dict(subject.settings))


def _model_facts(subject: Subject) -> dict[str, Any]:
    if subject.model is None:
        return {}
    # A new key alters no reply, but it must not slip into the base unchecked.
    keys = sorted(endpoint.api_key_env for endpoint in subject.model.endpoints if endpoint.api_key_env)
    return {**subject.model.settings, **({"api_key_env": ", ".join(keys)} if keys else {})}


def _prompt_changes(base: Mapping[str, PromptTemplate], head: Mapping[str, PromptTemplate]) -> dict[str, Change]:
    changes = {}
    for role in dict.fromkeys([*head, *base]):
        before, after = base.get(role), head.get(role)
        if after is None:
            changes[role] = Change(what="prompt", summary=f"{base[role].path} is no longer used")
        elif before is None:
            changes[role] = Change(
                what="prompt",
                summary=f"{after.path} is new",
                path=after.path,
                line=1,
                diff=diff_texts({}, after.sources),
            )
        elif before.fingerprint != after.fingerprint:
            # Under the new name, so that a prompt that moved is compared with itself.
            old = {after.path if path == before.path else path: text for path, text in before.sources.items()}
            changes[role] = _edit(before, after).model_copy(update={"diff": diff_texts(old, after.sources)})
    return changes


def _edit(before: PromptTemplate, after: PromptTemplate) -> Change:
    if before.path != after.path:
        return Change(what="prompt", summary=f"{before.path} → {after.path}", path=after.path, line=1)
    path = next((path for path, text in after.sources.items() if before.sources.get(path) != text), after.path)
    new_lines = after.sources[path].splitlines()
    rows = zip_longest(before.sources.get(path, "").splitlines(), new_lines)
    line = next((number for number, (old, new) in enumerate(rows, start=1) if old != new), 1)
    return Change(what="prompt", summary=path, path=path, line=after.first_line - 1 + max(1, min(line, len(new_lines))))


def _contrast(base: Mapping[str, Any], head: Mapping[str, Any]) -> str:
    before, after = dict(_flatten(base)), dict(_flatten(head))
    keys = [key for key in dict.fromkeys([*after, *before]) if before.get(key) != after.get(key)]

    def contrast(key: str) -> str:
        is_hash = key != "sha256" and all(re.fullmatch(r"[0-9a-f]{64}", str(side.get(key))) for side in (before, after))
        if key.startswith("files."):
            deed = "added" if key not in before else "removed" if key not in after else "edited"
            return f"file {key.removeprefix('files.')} {deed}"
        return f"{key}: edited" if is_hash else f"{key}: {_show(before.get(key))} → {_show(after.get(key))}"

    return _some(list(map(contrast, keys)))


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _show(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 48 else f"{text[:12]}…" if text.isalnum() else f"{text[:47]}…"


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _SHOWN_SETTINGS} more" if len(items) > _SHOWN_SETTINGS else ""
    return ", ".join(items[:_SHOWN_SETTINGS]) + more
