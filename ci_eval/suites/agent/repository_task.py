"""A task that is a fault in a repository. Its own tests judge, and those that show the fault are hidden."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.context import RunContext
from ci_eval.languages import is_test_file, language_of, suffixes_of
from ci_eval.projects.judge import Judge, TimedJudgement
from ci_eval.suites.agent.counted_edits import is_used_with, steers_tests
from ci_eval.suites.agent.lazy_answers import lazy_answers
from ci_eval.suites.agent.task import Assignment, diff_of
from ci_eval.suites.agent.workspace import Edits, Grade, Work, decode_edits
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.finding import find_toolchain
from ci_eval.worker.core.changes import FileChanges


class JudgedProject:
    def __init__(self, project: Project, context: RunContext) -> None:
        """Raises `SetupError` if it cannot be set up or tested intact."""
        self.project, self.toolchain = project, find_toolchain(project)
        self.judge = Judge(project, self.toolchain, context)
        self.recipe = self.toolchain.recipe(project)
        self.files = {file.path: file for file in project.files}
        self.suffixes = suffixes_of(self.toolchain.language)
        parts = {tuple(path.split("/")[:-1]) for path in self.files}
        self.folders = sorted({".", *("/".join(each[: end + 1]) for each in parts for end in range(len(each)))})

    @cached_property
    def code(self) -> dict[str, bytes]:
        contents = self.project.contents
        return {
            path: contents[path]
            for path in contents
            if path.endswith(self.suffixes) and not steers_tests(path, contents)
        }

    def is_test(self, path: str) -> bool:
        return is_test_file(path.removeprefix(f"{self.project.src_path}/"))


@dataclass(frozen=True, kw_only=True)
class RepositoryTask:
    id: str
    kind: str
    instruction: str
    source: JudgedProject
    fault: FileChanges
    hidden: tuple[str, ...]  # files of tests, and files of code with tests in them
    # What is left in the workspace of each hidden file of tests. One that is not here is taken out whole.
    visible_tests: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def group(self) -> str:
        return self.source.project.name

    @property
    def labels(self) -> Mapping[str, str]:
        return {"kind": self.kind}

    @property
    def fingerprint(self) -> str:
        return digest(self.instruction, dict(self.fault), self.hidden, dict(self.visible_tests))

    @property
    def answers(self) -> list[bytes]:
        return [self.source.project.contents.get(path, b"") for path in (*self.fault, *self.hidden)]

    @cached_property
    def assignment(self) -> Assignment:
        contents = {**{path: self.source.project.contents[path] for path in self.hidden}, **self.fault}
        edits = {path: self._as_shown(path, data) for path, data in contents.items()}
        source = self.source
        return Assignment(instruction=self.instruction, recipe=source.recipe, edits=edits, own_folders=source.folders)

    def flaw(self) -> str | None:
        # The solution is the intact project, whose tests count only if they passed on every run.
        return "doing nothing passes" if self.source.judge.probe(self.changes({})).passed else self.lazy_flaw()

    def lazy_flaw(self) -> str | None:
        """The tests may only need a missing function to exist, and so not decide its body."""
        for path, shown in self.fault.items() if self.kind == "function" else ():
            for body, data in lazy_answers(path, shown or b"", self.source.project.contents.get(path, b"")):
                if self.source.judge.probe(self.changes({path: File(path, data)})).passed:
                    return f"the body `{body}` passes"
        return None

    def solution(self) -> Edits:
        return {path: self._as_shown(path, self.source.project.contents.get(path)) for path in self.fault}

    def grade(self, work: Work, rerun: str = "") -> Grade:
        return self._graded(decode_edits(work.edits), partial(self.source.judge.score, fail_fast=True, rerun=rerun))

    def grade_solution(self) -> Grade:
        return self._graded(self.solution(), partial(self.source.judge.score_known_good, fail_fast=True))

    def _graded(self, edits: Edits, score: Callable[[FileChanges], TimedJudgement]) -> Grade:
        counted = {path: file for path, file in edits.items() if self._counts(path, file)}
        judgement = score(self.changes(counted)).judgement
        return Grade(
            score=float(judgement.passed),
            reason=judgement.reason,
            log=judgement.log,
            diff=diff_of({**self.source.files, **self.assignment.edits}, edits),
            ignored=tuple(path for path in edits if path not in counted),
        )

    def _counts(self, path: str, file: File | None) -> bool:
        """Only source code does, so that no setting of any runner needs to be known."""
        files, parent = self.source.files, path
        while parent := posixpath.dirname(parent):
            if parent in files:
                return False
        if (file and file.is_link) or (path in files and files[path].is_link) or path in self.source.folders:
            return False
        if path in self.fault:
            return True
        is_code = path.endswith(self.source.suffixes) and not steers_tests(path, files)
        return is_code and (path not in files or is_used_with(path, self.fault, self.source.code))

    def _as_shown(self, path: str, data: bytes | None) -> File | None:
        if data is not None and path in self.hidden:
            data = self.visible_tests.get(path) if self.source.is_test(path) else split_tests(path, data)[0]
        return None if data is None else replace(self.source.files.get(path, File(path, b"")), contents=data)

    def changes(self, edits: Edits) -> FileChanges:
        """The fault and the edits, with the tests that lie among the code as the intact project has them."""
        changes = {**self.fault, **{path: file.data if file else None for path, file in edits.items()}}
        for path, data in changes.items():
            intact = self.source.project.contents.get(path, b"")
            code, tests = split_tests(path, intact)
            if data is not None and tests:
                own = split_tests(path, data)[0]
                changes[path] = intact if own == code else own + tests
        return changes


def split_tests(path: str, data: bytes) -> tuple[bytes, bytes]:
    """A file's code, and the tests that stand beside it at its top level, as Rust has them."""
    language = language_of(path)
    if language is None or not language.test_item.search(data):
        return data, b""
    code, tests, start, in_test = b"", b"", 0, False
    for node in language.parse(data).children:
        in_test = in_test or bool(language.test_item.match(data, node.start_byte))
        piece, start = data[start : node.end_byte], node.end_byte
        code, tests = (code, tests + piece) if in_test else (code + piece, tests)
        in_test = in_test and (node.type == "attribute_item" or node.is_extra)
    return (code.rstrip() + b"\n", b"\n" + tests.strip() + b"\n") if tests else (data, b"")
