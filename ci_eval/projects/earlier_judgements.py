"""Keeps a Python project's judgements across commits, where those are shown to have missed all that a run used.

The proof rests on today's set-up and reference run, so it saves neither of those.
"""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ci_eval.cache import Cache, digest
from ci_eval.toolchains.base import IntactRun, Project
from ci_eval.toolchains.pytest.commit_changes import CommitChanges, NotUnderstood, commit_changes
from ci_eval.toolchains.pytest.traces import TraceChecker, function_of_test, in_its_function
from ci_eval.worker.core.changes import FileChanges

KEPT = "kept"
# Code can learn a file's size without opening it.
_ASKS_SIZE = re.compile(rb"\b(getsize|st_size|ST_SIZE)\b")


@dataclass(frozen=True)
class _Comparison:
    """Of an earlier commit with today's."""

    changes: CommitChanges
    passing_then: int
    traces: TraceChecker | None


class EarlierJudgements:
    """Safe to share between threads."""

    def __init__(self, project: Project, intact: IntactRun, cache: Cache, set_up: str, key: str) -> None:
        """`set_up` stands for all that judgements depend on but the files, and `key` for those too."""
        self._project, self._intact, self._cache, self._key = project.in_workdir, intact, cache, key
        self._top = "" if self._project is project else f"{project.options.workdir}/"
        self._lineage = digest(set_up, intact.data["installed"], intact.data["import_path"], intact.data["numbered"])
        self._tests: list[str] = (intact.data["map"] or {}).get("tests", [])
        self._comparisons: dict[str, _Comparison | None] = {}
        self._comparing = threading.Lock()

    def find(self, changes: FileChanges, *, fail_fast: bool) -> dict[str, Any] | None:
        """What `keep` was given, with today's count of passing tests."""
        entry = self._cache.get("earlier-judgement", self._key_of(changes, fail_fast))
        if not entry or not (since := self._compare(entry["commit"])):
            return None
        paths, trace, judgement = since.changes.paths, entry["trace"], entry["found"]["judgement"]
        if paths.intersection(trace["opened"]) or any(_ASKS_SIZE.search(data or b"") for data in changes.values()):
            return None
        if any(path.endswith(".py") for path in paths):
            edit, stopped_early = (
                self._project.single_edit(self._inside(changes)),
                fail_fast and not judgement["passed"],
            )
            if not (edit and since.traces and trace["code"]):
                return None
            if not since.traces.holds(trace["code"], edit, stopped_early=stopped_early):
                return None
        count = judgement["tests_passed"]
        count = None if count is None else count + len(self._intact.passing) - since.passing_then
        return {**entry["found"], "judgement": judgement | {"tests_passed": count, "route": KEPT}}

    def keep(
        self, changes: FileChanges, found: Mapping[str, Any], trace: Mapping[str, Any], *, fail_fast: bool
    ) -> None:
        entry = {"commit": self._commit, "found": found, "trace": trace}
        self._cache.put("earlier-judgement", self._key_of(changes, fail_fast), entry)

    def _inside(self, changes: FileChanges) -> FileChanges:
        is_inside = all(path.startswith(self._top) for path in changes)
        return {path.removeprefix(self._top): data for path, data in changes.items()} if is_inside else {}

    def _key_of(self, changes: FileChanges, fail_fast: bool) -> str:
        edit = self._project.single_edit(self._inside(changes))
        return digest(self._lineage, (edit and in_its_function(edit)) or (changes, edit and edit.before), fail_fast)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return {path: hashlib.sha256(data).hexdigest() for path, data in self._project.contents.items()}

    @cached_property
    def _commit(self) -> str:
        """The key under which today's files and tests are described."""
        intact = self._intact
        facts = {"key": self._key, "files": self._hashes, "tests": self._tests, "passing": intact.passing}

        def describe() -> dict[str, Any]:
            for path, data in self._project.contents.items():
                if path.endswith(".py"):
                    self._cache.put("python-text", self._hashes[path], data.decode("latin-1"))
            return facts

        self._cache.fetch("commit", key := digest(facts), describe)
        return key

    def _compare(self, commit: str) -> _Comparison | None:
        with self._comparing:
            if commit not in self._comparisons:
                self._comparisons[commit] = None
                with suppress(NotUnderstood):
                    self._comparisons[commit] = self._comparison_with(self._cache.get("commit", commit))
            return self._comparisons[commit]

    def _comparison_with(self, then: Mapping[str, Any] | None) -> _Comparison:
        intact, files = self._intact, self._project.contents
        if not then or then["files"].keys() != files.keys() or self._cache.get("disagreement", then["key"]):
            raise NotUnderstood
        paths = {path for path in files if then["files"][path] != self._hashes[path]}
        asks_size = any(_ASKS_SIZE.search(data) for path, data in files.items() if path.endswith(".py"))
        if asks_size or paths.intersection(intact.data["opened"]):
            raise NotUnderstood
        before = {path: self._text(then["files"][path]) for path in paths if path.endswith(".py")}
        # Only a test that is new or gone may pass at one commit and not at the other.
        one_sided = set(then["tests"]).symmetric_difference(self._tests)
        if (one_sided and not before) or set(then["passing"]).symmetric_difference(intact.passing) - one_sided:
            raise NotUnderstood
        changes = commit_changes(before, files, paths, set(map(function_of_test, (*then["tests"], *self._tests))))
        traces = TraceChecker(changes, then["tests"], intact, files) if self._tests else None
        return _Comparison(changes, len(then["passing"]), traces)

    def _text(self, checksum: str) -> bytes:
        data = str(self._cache.get("python-text", checksum)).encode("latin-1", errors="replace")
        if hashlib.sha256(data).hexdigest() != checksum:  # it was pruned, or a secret in it was masked
            raise NotUnderstood
        return data
