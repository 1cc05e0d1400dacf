"""A repository's files, and where a hole lies in them."""

from __future__ import annotations

import posixpath
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.languages import is_test_file, language_of, suffixes_of
from ci_eval.languages.layout import describe_folders, is_aside, is_under, source_folders
from ci_eval.sources import fetch_source
from ci_eval.suites.holes.anchors import Finder
from ci_eval.suites.holes.hole import Hole
from ci_eval.suites.holes.options import ConfiguredRepository
from ci_eval.suites.holes.placing import Placer
from ci_eval.suites.holes.related import SnippetIndex
from ci_eval.suites.holes.text import HoleSpan, Text
from ci_eval.toolchains.base import IntactRun
from ci_eval.toolchains.finding import find_toolchain

# Larger files are made by programs, not by people.
MAX_GENERATED_FROM_BYTES = 2**20


class Flaw(StrEnum):
    STALE = "stale"
    OUT_OF_RANGE = "out of range"
    DUPLICATE = "duplicate"
    ANSWER_FREE = "answer-free"


@dataclass(frozen=True, slots=True)
class ResolvedHole:
    hole: Hole  # as listed
    cut: HoleSpan | None
    flaw: Flaw | None = None
    why: str = ""

    @property
    def place(self) -> str:
        """Where it is now."""
        return f"{self.hole.file}:{self.cut.line}:{len(self.cut.head)}" if self.cut else self.hole.place


class Repository:
    def __init__(self, entry: ConfiguredRepository, tree: Tree, context: RunContext) -> None:
        """Raises `SetupError` if the source cannot be had."""
        self.entry = entry
        self.name = entry.options.label
        try:
            self.snapshot = fetch_source(entry.options.source, tree, context.cache, context.environ, context.trust)
            self.project = entry.options.project(self.snapshot)
            if entry.options.source.src_path is None:  # the tests will show where the code is
                self.project = replace(self.project, src_path="")
            self.toolchain = find_toolchain(self.project)
        except ConfigError as error:
            raise entry.section.error(str(error)) from error
        # Where generated holes and related snippets come from.
        self.folders: Sequence[str] = [self.project.src_path]
        if entry.options.source.src_path is None:
            self.folders = source_folders(self.project.contents, self.toolchain.language) or [""]
        self._texts: dict[str, Text | None] = {}
        self._finders: dict[str, Finder] = {}
        self._index: SnippetIndex | None = None
        self._indexing = threading.Lock()

    @property
    def notes(self) -> list[str]:
        large = self.too_large() if self.entry.listed is None else ()
        note = f"{self.name}: no holes go in {describe_folders(large)}, as a file with holes may have at most 1 MiB."
        return [*self.snapshot.notes, *([note] if large else [])]

    def language(self, path: str) -> str:
        language = language_of(path)
        return language.name if language else self.toolchain.language or posixpath.splitext(path)[1][1:] or "text"

    def text(self, path: str) -> Text | None:
        """None unless it is a regular file of UTF-8 text."""
        if path not in self._texts:
            try:
                self._texts[path] = Text(path, self.project.contents[path])
            except (KeyError, UnicodeDecodeError):
                self._texts[path] = None
        return self._texts[path]

    def follow_tests(self, intact: IntactRun) -> None:
        """Keep only the folders that the tests use, unless the user has named one."""
        if self.entry.options.source.src_path is None and intact.folders:
            self.folders = intact.folders

    def code(self) -> list[Text]:
        """The source files that may have holes."""
        return [text for path in self._sources() if not self._is_too_large(path) and (text := self.text(path))]

    def too_large(self) -> list[str]:
        return list(filter(self._is_too_large, self._sources()))

    def _sources(self) -> Iterator[str]:
        suffixes, excluded = suffixes_of(self.toolchain.language), self.snapshot.exclude_paths
        is_guessed = self.entry.options.source.src_path is None
        for path in self.project.contents:
            if path.endswith(suffixes) and not any(is_under(path, each) for each in excluded):
                folder = next((each for each in self.folders if is_under(path, each)), None)
                is_passed_over = not folder and is_guessed and is_aside(posixpath.dirname(path))
                if folder is not None and not is_passed_over and not is_test_file(path.removeprefix(f"{folder}/")):
                    yield path

    def _is_too_large(self, path: str) -> bool:
        return len(self.project.contents[path]) > MAX_GENERATED_FROM_BYTES

    def related(self, cut: HoleSpan, count: int) -> tuple[tuple[str, str], ...]:
        if not count:
            return ()
        with self._indexing:
            self._index = self._index or SnippetIndex(self.code())
        return self._index.search(cut, count)

    def locate(self, holes: tuple[Hole, ...]) -> list[ResolvedHole]:
        """Each hole's place in today's files, and the flaws that show without running anything."""
        found = []
        seen: set[HoleSpan] = set()
        for hole in holes:
            each = self._locate(hole)
            if each.cut in seen:
                each = ResolvedHole(hole, each.cut, Flaw.DUPLICATE, "an earlier hole cuts the same text")
            if each.cut:
                seen.add(each.cut)
            found.append(each)
        self._finders.clear()
        return found

    def _locate(self, hole: Hole) -> ResolvedHole:
        text = self.text(hole.file)
        if text is None:
            why = "the file is not UTF-8" if hole.file in self.project.contents else "there is no such file"
            return ResolvedHole(hole, None, Flaw.STALE if hole.hash else Flaw.OUT_OF_RANGE, why)
        if hole.hash:
            cut = self._finders.setdefault(hole.file, Finder(text)).find(hole)
            return (
                ResolvedHole(hole, cut) if cut else ResolvedHole(hole, None, Flaw.STALE, "the text that it cut is gone")
            )
        cut = HoleSpan.at(text, hole.line, hole.character, hole.lines or 1)
        if cut is None:
            return ResolvedHole(
                hole, None, Flaw.OUT_OF_RANGE, "the file has no such line or character (both count from 0)"
            )
        if hole.lines:
            return ResolvedHole(hole, cut)
        language = language_of(hole.file)
        end = Placer(text, language).end_of_body(cut.start) if language else None
        if end is None or end < cut.start:
            return ResolvedHole(hole, None, Flaw.OUT_OF_RANGE, f"the cursor is not in the body of a {hole.kind}")
        return ResolvedHole(hole, HoleSpan(text, cut.start, end))
