"""Cuts a project's README, docs, examples, sample files and docstrings into passages and scripts."""

from __future__ import annotations

import ast
import doctest
import os
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..subject import CodeUnderTest, SourceFile

MAX_TEXT = 400
_MAX_FILE, _MAX_FILES = 100_000, 400
_PROSE = (".md", ".rst", ".txt", ".markdown")
_SHOWN = re.compile(r"(^|/)(docs?|examples?|samples?|demos?)/|^readme", re.IGNORECASE)
_SAMPLES = re.compile(r"(^|/)(tests?|examples?|samples?|fixtures|(test)?data)/")
_TESTS = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
# These describe other releases, or the project and not its use.
_BESIDE_THE_POINT = re.compile(r"change|history|release|upgrad|migrat|licen[cs]e|contribut|authors|conf\.py", re.I)
_FENCE = re.compile(r"^( *)(`{3,}|~{3,})[^\n`]*\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(r"(?<=\n\n)(?: {2,}\S.*\n+)+")
_IS_PYTHON = re.compile(r"^(>>> |(from \S+ )?import |[\w.]+( = [\w.]+)?\()", re.MULTILINE)
_MAX_BESIDE = 8
_INLINE = re.compile(r"`+([^`\n]{1,120})`+")


class Document(NamedTuple):
    topic: str  # its path or its module's name
    file: SourceFile | None  # if it is a docstring
    scripts: list[tuple[str, tuple[str, ...]]]  # what may be Python, in order, each with the other blocks beside it
    examples: list[str]  # code blocks and samples, in whatever language
    prose: list[str]
    text: str


def read_documents(subject: CodeUnderTest, *, reads_tests: bool) -> list[Document]:
    found = []
    for path in sorted(_paths(subject.root, reads_tests), key=lambda each: (not _SHOWN.search(each), each))[
        :_MAX_FILES
    ]:
        with suppress(OSError, UnicodeError), open(os.path.join(subject.root, path), encoding="utf-8") as file:
            text = file.read(_MAX_FILE)
            if path.endswith(".py"):
                found.append(Document(path.lower(), None, [(text, ())], [], [], text if _SHOWN.search(path) else ""))
            elif _SHOWN.search(path) and path.endswith(_PROSE):
                found.append(_from_prose(path.lower(), None, text))
            elif "\0" not in text:
                found.append(Document(path.lower(), None, [], list(_passages(text))[:12], [], ""))
    for source in subject.files:
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (doc := ast.get_docstring(node)):
                found.append(_from_prose(source.name.lower(), source, doc))
    return found


def _paths(root: str, reads_tests: bool) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name[0] not in "._" and name != "node_modules"]
        for path in (os.path.relpath(os.path.join(folder, name), root) for name in names):
            if _TESTS.search(path):
                is_wanted = reads_tests
            elif path.endswith(".py"):
                is_wanted = bool(_SHOWN.search(path))
            else:
                is_wanted = bool(_SAMPLES.search(path) or (_SHOWN.search(path) and path.endswith(_PROSE)))
            if is_wanted and not _BESIDE_THE_POINT.search(path):
                yield path


def _from_prose(topic: str, file: SourceFile | None, text: str) -> Document:
    rest = _FENCE.sub(lambda match: "\n" * len(match[0]), f"{text}\n")  # with everything in its place
    blocks = [(match.start(), match[3]) for match in _FENCE.finditer(f"{text}\n")]
    blocks += [(match.start(), match[0]) for match in _INDENTED.finditer(rest)]
    blocks += [(match.start(), match[0]) for match in re.finditer(r"^>>> .*\n(?:.+\n)*", rest, re.MULTILINE)]
    shown = [textwrap.dedent(block).strip("\n") for _, block in sorted(blocks)]
    inline = _INLINE.findall(rest)
    data = [(place, block[:MAX_TEXT]) for place, block in enumerate(shown) if not _IS_PYTHON.search(block)]

    def beside(place: int) -> tuple[str, ...]:
        return tuple(text for _, text in sorted(data, key=lambda each: abs(each[0] - place))[:_MAX_BESIDE])

    scripts = [(script, beside(place)) for place, block in enumerate(shown) for script in _scripts(block)]
    scripts += [(each, ()) for each in inline if "(" in each]
    examples = [passage for block in shown if ">>>" not in block for passage in _passages(block)]
    return Document(topic, file, scripts, examples, [*_passages(_INDENTED.sub("", rest)), *inline], text)


def _scripts(block: str) -> list[str]:
    with suppress(ValueError):
        return [each.source for each in doctest.DocTestParser().get_examples(block)] or [block]
    return []


def _passages(text: str) -> Iterator[str]:
    """Whole paragraphs where they fit, and else whole lines."""
    passage = ""
    for paragraph in re.split(r"(?<=\n\n)", re.sub(r"\n{3,}", "\n\n", text)):
        for piece in [paragraph] if len(paragraph) <= MAX_TEXT else paragraph.splitlines(keepends=True):
            if len(passage) + len(piece) > MAX_TEXT and passage.strip():
                yield passage.strip("\n") + "\n"
                passage = ""
            passage += piece[:MAX_TEXT]
    if passage.strip():
        yield passage.strip("\n") + "\n"
