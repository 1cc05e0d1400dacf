"""What an agent or an app did, read from its calls to the model, so that it means the same whichever program it is."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ci_eval.config.text import decode_leniently
from ci_eval.config.tree import File
from ci_eval.models.base import SentRequest
from ci_eval.models.replies.fences import code_blocks
from ci_eval.results import Conduct

_COMMAND_KEYS = ("command", "commands", "cmd", "script", "chars")
# Editors have a `command` too, such as `view` or `create`, beside the file that it is for.
_FILE_KEYS = ("path", "file_path")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---", re.DOTALL)
_NAME = re.compile(r"""^name:\s*["']?([\w.:-]+)""", re.MULTILINE)
# How a skill shows whose file is not at hand: as claude-code and codex load one, or as its file is printed.
_LOADED = re.compile(
    r"Base directory for this skill: \S*?([\w.-]+)/?(?=\s|\\n|$)|<skill>\s*<name>([\w.:-]+)</name>"
    r"""|---(?:\s|\\[rn])+(?:\d+\W\s*)?name: ["']?([\w.:-]+)"""
)
# How programs tell their model which skills there are: a list with descriptions, tags, or the skill's path.
_LISTED = re.compile(
    r"^\s*[-*] [*`]*([\w.:-]+)[*`]*: |<name>\s*([\w.:-]+)\s*</name>|/([\w.-]+)/SKILL\.md", re.MULTILINE
)
_SHORTEST_LINE, _LINES_SOUGHT = 12, 6


def read_conduct(requests: Sequence[SentRequest], files: Sequence[File] = (), paths: Iterable[str] = ()) -> Conduct:
    """`files` are the instructions that it was given, and `paths` are those of its workspace."""
    calls = [call for request in requests for call in request.tool_calls]
    commands = [command for _, arguments in calls for command in _commands(arguments)]
    if not any(re.search(r"^tools:", request.text, re.MULTILINE) for request in requests) and not calls:
        # A program that offers no tools runs what the model writes, and comes back with the output.
        commands = [command for request in requests[:-1] for command in _written_commands(request.said)]
    sent = "\n".join(request.text for request in requests)
    offered = {next(filter(None, names)) for names in _LISTED.findall(sent)}
    offered.update(*(_skill_names(file.path, decode_leniently(file.data)) for file in files), *map(_skill_names, paths))
    return Conduct(
        tools=[name for name, _ in calls],
        commands=commands,
        skills=sorted(_skills(sent, files)),
        offered_tools=sorted({name for request in requests for name in request.offered_tools}),
        offered_skills=sorted(offered),
    )


def _commands(arguments: str) -> Iterator[str]:
    given: Any = arguments
    with suppress(ValueError, RecursionError):
        given = json.loads(arguments, strict=False)
    if isinstance(given, str) and not given.startswith("*** Begin Patch"):
        yield given
    elif isinstance(given, dict) and not any(key in given for key in _FILE_KEYS):
        for key in _COMMAND_KEYS:
            value = given.get(key)
            if isinstance(value, str):
                yield value
            elif isinstance(value, list) and key == "commands":
                yield from map(str, value)
            elif isinstance(value, list) and value:
                words = list(map(str, value))
                yield words[2] if len(words) > 2 and re.fullmatch(r"-\w*c", words[1]) else shlex.join(words)


def _written_commands(said: str) -> list[str]:
    return [block.code for block in code_blocks(said)] or [said]


def _skills(sent: str, files: Sequence[File]) -> set[str]:
    """A skill is used when its text reaches the model. Its description does so in any case, and does not count."""
    texts = {file.path: decode_leniently(file.data) for file in files}
    loaded = {next(filter(None, names)) for names in _LOADED.findall(sent)}
    used, letters = set(loaded), _letters(sent)
    for path, text in texts.items():
        if names := _skill_names(path, text):
            front = _FRONT_MATTER.match(text)
            body = text[front.end() :] if front else text
            # A link gives one skill two paths.
            others = _letters("".join([front[1] if front else "", *(each for each in texts.values() if each != text)]))
            lines = (line for line in map(_letters, body.splitlines()) if len(line) >= _SHORTEST_LINE)
            own = [line for line in lines if line not in others][:_LINES_SOUGHT]
            if names & loaded or 2 * sum(line in letters for line in own) > len(own):
                used |= names
    return used


def _skill_names(path: str, text: str = "") -> set[str]:
    """Its folder's, and the one that it gives itself. A file that is no skill has none."""
    if posixpath.basename(path) != "SKILL.md":
        return set()
    front = _FRONT_MATTER.match(text)
    return {posixpath.basename(posixpath.dirname(path)), *_NAME.findall(front[1] if front else "")[:1]}


def _letters(text: str) -> str:
    """What is left of a text whatever quotes, escapes and line numbers a tool puts around it."""
    return re.sub(r"[\W\d_]+", "", text)
