"""A log of requests and replies. What its requests share becomes a prompt, and what varies becomes cases."""

from __future__ import annotations

import json
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ci_eval.cache import digest
from ci_eval.errors import ConfigError
from ci_eval.models.replies.fences import code_blocks
from ci_eval.naming import unused_name
from ci_eval.report.numbers import plural
from ci_eval.suites.codegen.entry import CaseEntry
from ci_eval.suites.codegen.importers.common_text import common_pieces, values_between
from ci_eval.suites.codegen.importers.logged_calls import LoggedCall, read_calls
from ci_eval.suites.codegen.importers.promptfoo_models import convert_provider
from ci_eval.suites.codegen.importers.suite_files import as_yaml
from ci_eval.suites.codegen.importers.tasks import unpacked_text
from ci_eval.suites.codegen.languages import bash
from ci_eval.suites.codegen.languages.sql import replies
from ci_eval.suites.importing import Imported

_LANGUAGES: dict[str, Collection[str]] = {
    "python": ("python", "py"),
    "javascript": ("javascript", "js"),
    "typescript": ("typescript", "ts"),
    "sql": replies.FENCE_TAGS,
    "bash": bash.FENCE_TAGS,
}
_TAKEN_NAMES = {*CaseEntry.model_fields, *keyword.kwlist, "language", "returns", "true", "false", "none", "self"}
_LABEL = re.compile(r"(?:\b([a-z]\w*)[*\"']*[:=>]|#+ *([a-z]\w*)\n)[\s*\"'`]*(?:```\w*\s*)?\Z", re.IGNORECASE)
_SHORTEST_LINE = 16  # that tells one prompt from another
_OWN_ENDING = 0.2  # a last line that this share of the requests has is a prompt's, and no variable's
_SAME_SYSTEM = 0.6  # the share of their words that two system messages of one prompt have in common


def convert(source: Path, out: Path) -> Imported:
    """`out` is a file for the cases, or a folder that also gets a config."""
    logged, skipped = read_calls(unpacked_text(source))
    notes = [f"Skipped {plural(count, 'row')}: {reason}." for reason, count in skipped.items()]
    if not logged:
        shapes = "OpenAI's, Anthropic's or OpenTelemetry's"
        raise ConfigError(
            " ".join([f"{source} has no request to import; give a JSON Lines log in {shapes} shape.", *notes])
        )
    calls: dict[tuple[str | None, str], LoggedCall] = {}
    for call in logged:
        if (key := (call.system, call.question)) not in calls or not calls[key].answer:
            calls[key] = call
    is_folder = out.suffix not in (".jsonl", ".yml", ".yaml")
    folder, stem, suffix = (out, "logged", ".yml") if is_folder else (out.parent, out.stem, out.suffix)
    files: dict[str, str] = {}
    config: dict[str, Any] = {"models": {}, "suites": {}}
    for group in _by_prompt(list(calls.values())):
        name = unused_name(stem, config["suites"])
        templates, cases = _templates_and_cases(group)
        own = {role: (f"{name}-{role}.j2", text) for role, text in templates.items()}
        lines = "".join(json.dumps(case) + "\n" for case in cases)
        own["cases"] = (name + suffix, lines if suffix == ".jsonl" else as_yaml(cases))
        files |= dict(own.values())
        paths = {key: file if is_folder else (folder / file).as_posix() for key, (file, _) in own.items()}
        model = _add_model(group, config["models"], notes)
        config["suites"][name] = {"kind": "codegen", "model": model, **paths, **_language(group)}
    written = f"Wrote {plural(len(calls), 'case')} for {plural(len(config['suites']), 'prompt')}"
    messages = [f"{written} to {out}, and dropped {plural(len(logged) - len(calls), 'duplicate')}.", *notes]
    if is_folder:
        files["ci-eval.yml"] = as_yaml({"version": 1, **config})
    else:
        messages += ["Add this to your config:", *as_yaml(config).splitlines()]
    return Imported(
        {folder / name: text for name, text in files.items()}, messages + _still_to_add(list(calls.values()))
    )


def _by_prompt(calls: list[LoggedCall]) -> list[list[LoggedCall]]:
    """Calls of one prompt share their commonest line, or most of their system message. The largest group is first."""

    def lines(call: LoggedCall) -> list[str]:
        return [line for line in (call.system or call.question).split("\n") if len(line) >= _SHORTEST_LINE]

    counts = Counter(line for call in calls for line in set(lines(call)))
    groups: defaultdict[object, list[LoggedCall]] = defaultdict(list)
    systems: dict[str | None, frozenset[str]] = {}  # by the commonest line, the words of the group's first
    for call in calls:
        line = max(lines(call), key=counts.__getitem__, default=None)
        if call.system is None:
            last = next(reversed(lines(call)), "")
            is_common = counts[last] > max(2, _OWN_ENDING * len(calls))
            groups[line if line and counts[line] > 1 else None, is_common and last].append(call)
            continue
        if (line := line or call.system) not in systems:
            words = frozenset(re.findall(r"\w+", call.system))
            alike = (each for each in systems.values() if len(each & words) >= _SAME_SYSTEM * len(each | words))
            systems[line] = next(alike, words)
        groups[systems[line]].append(call)
    return sorted(groups.values(), key=len, reverse=True)


def _templates_and_cases(calls: list[LoggedCall]) -> tuple[dict[str, str], list[dict[str, Any]]]:
    roles = {"prompt": [call.question for call in calls]}
    if calls[0].system is not None:
        roles["system"] = [call.system or "" for call in calls]
    names: dict[tuple[str, ...], str] = {}  # a value that stands in two places is one variable
    templates = {}
    for role, texts in roles.items():
        pieces = common_pieces(texts) if calls[1:] or role == "system" else ["", ""]
        columns = zip(*(values_between(pieces, text) or () for text in texts), strict=True)
        template = _as_text(pieces[0])
        for before, after, column in zip(pieces, pieces[1:], columns, strict=False):
            if column not in names:
                label = _LABEL.search(before[-100:])
                name = (label[1] or label[2]).lower() if label else "question" if role == "prompt" else "context"
                names[column] = unused_name(f"{name}_text" if name in _TAKEN_NAMES else name, names.values(), "_")
            template += f"{{{{ {names[column]} }}}}{_as_text(after)}"
        templates[role] = template + "\n"  # which Jinja drops
    cases = [
        {
            # The same in the next import, whatever else that log holds.
            "id": f"log-{digest(call.system, call.question):.10}",
            "vars": {name: column[index] for column, name in names.items()},
            **({"reference": call.answer} if call.answer else {}),
        }
        for index, call in enumerate(calls)
    ]
    return templates, cases


def _as_text(piece: str) -> str:
    return re.sub(r"\{(?=[{%#]|\Z)|\0", lambda found: f"{{{{ {json.dumps(found[0])} }}}}", piece)


def _add_model(calls: list[LoggedCall], models: dict[str, Any], notes: list[str]) -> str:
    """The one that answered most of these calls, with the settings of its latest."""
    counts = Counter(call.provider for call in calls)
    provider = counts.most_common(1)[0][0]
    entry, unused = convert_provider(provider, next(c.settings for c in reversed(calls) if c.provider == provider))
    if entry is None:
        notes.append("The log names no model; add one called `logged` to `models`.")
        return "logged"
    if len(counts) > 1:
        notes.append(f"{len(counts)} models answered one prompt; its suite has the commonest, {entry['model']}.")
    if known := [name for name, each in models.items() if each == entry]:
        return known[0]
    if unused:
        notes.append(f"These fields of the requests to {entry['model']} are not used: {', '.join(unused)}.")
    models[name := unused_name(entry["model"], models)] = entry
    return name


def _language(calls: list[LoggedCall]) -> dict[str, str]:
    tags = Counter(block.tag for call in calls for block in code_blocks(call.answer))
    tags["sql"] += sum(bool(re.match(r"\s*(?:SELECT|WITH)\b", call.answer)) for call in calls)
    name = max(_LANGUAGES, key=lambda name: sum(tags[tag] for tag in _LANGUAGES[name]))
    return {"language": name} | ({} if name in ("sql", "bash") else {"returns": "value"})


def _still_to_add(calls: list[LoggedCall]) -> list[str]:
    unanswered = sum(not call.answer for call in calls)
    return [
        "Before you run it:",
        "- Give each case an `input`, such as a database or a function's argument. A log does not hold it.",
        "- Review each `reference`. It is the logged answer, and what it gives counts as right.",
        *[f"- Add a `reference` or `expected` to {plural(unanswered, 'case')} with no whole answer in the log."]
        * bool(unanswered),
        "- Check each suite's `language`, which is a guess, and set `function` if the code defines one.",
        "- Point `prompt` and `system` at your app's own prompts, so that an edit to those is measured.",
        "- Set a `budget`, and `base_url` if the model is not at its maker's address.",
        "- Remove personal data and secrets before you commit the cases.",
    ]
