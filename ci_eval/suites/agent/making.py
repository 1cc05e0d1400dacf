"""Makes tasks from a repository, with no model: it puts faults in, and keeps those that the tests show."""

from __future__ import annotations

import posixpath
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.commit_store import CommitStore
from ci_eval.config.section import Section
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SetupError
from ci_eval.languages import language_of
from ci_eval.languages.layout import describe_folders, is_under, source_folders
from ci_eval.sources import fetch_source
from ci_eval.sources.local import LocalSource
from ci_eval.suites.agent.counted_edits import steers_tests
from ci_eval.suites.agent.faults import Fault, planted_bugs, removed_bodies
from ci_eval.suites.agent.hidden_tests import source_of, without_tests
from ci_eval.suites.agent.history import undone_commits
from ci_eval.suites.agent.options import TaskKind, TaskRepositoryOptions
from ci_eval.suites.agent.repository_task import JudgedProject, RepositoryTask, split_tests
from ci_eval.threads import in_order

_TRIES_FOR_A_TASK = 10
_TEST_LINES = 60
_LARGEST_FILE = 2**18
_CLOSING = "Tests that you cannot see will check your work. Only changes to source code count, and none to tests."


class TaskMaker:
    def __init__(self, options: TaskRepositoryOptions, section: Section, tree: Tree, context: RunContext) -> None:
        """Raises `SetupError` if the repository cannot be had or tested."""
        self._options, self._tree, self._context = options, tree, context
        is_named = options.source.src_path is not None
        try:
            self._snapshot = fetch_source(options.source, tree, context.cache, context.environ, context.trust)
            # Tasks that were written into the repository hold copies of it, with the answers.
            paths = [file.path for file in self._snapshot.files]
            written = tuple(
                path.removesuffix("solution/solve.sh") for path in paths if path.endswith("/solution/solve.sh")
            )
            files = tuple(file for file in self._snapshot.files if not file.path.startswith(written))
            snapshot = replace(self._snapshot, files=files, src_path=self._snapshot.src_path if is_named else "")
            self.source = JudgedProject(options.project(snapshot), context)
        except ConfigError as error:
            raise section.error(str(error)) from error
        self.notes = list(self._snapshot.notes)
        self._folders: Sequence[str] = [snapshot.src_path]
        if not is_named:
            found = source_folders(self.source.project.contents, self.source.toolchain.language)
            self._folders = self.source.judge.intact.folders or found or [""]
            self.notes.append(
                f"{options.label}: tasks come from {describe_folders(self._folders)}; `src_path` sets that."
            )

    def make(self, seed: int) -> list[RepositoryTask]:
        """The kinds take turns, and so do the files. Raises `SetupError` if there is no task to be made."""
        options, jobs, name = self._options, self._context.options.jobs, self.source.project.name
        self._context.announce(f"Making tasks from {name}")
        turns = _in_turn(self._faults(kind, seed) for kind in dict.fromkeys(options.kinds))
        faults = islice(turns, _TRIES_FOR_A_TASK * options.tasks + 20)
        tasks: list[RepositoryTask] = []
        count = self._context.counting()
        with closing(in_order(self._task, faults, jobs, ahead=2 * jobs, budget=self._context.budget)) as tried:
            # Two tasks in one function would show each other's answer, and succeed and fail together.
            fair = (task for task in filter(None, tried) if _place(task) not in map(_place, tasks))
            for task in islice(fair, options.tasks):
                tasks.append(task)
                count(f"{name}: {len(tasks)} of {options.tasks} tasks made")
        if not tasks:
            raise SetupError(
                f"no task can be made from {name}, as its tests show no fault; check `src_path` and `kinds`"
            )
        if len(tasks) < options.tasks:
            self.notes.append(f"{name}: only {len(tasks)} of the {options.tasks} tasks could be made.")
        if "commit" in options.kinds and all(task.kind != "commit" for task in tasks):
            self.notes.append(
                f"{name}: no commit became a task; one must change both code and tests, in a `local` source whose "
                "history is fetched."
            )
        return tasks

    def _faults(self, kind: TaskKind, seed: int) -> Iterator[Fault]:
        if kind == "commit":
            return self._commits()
        files = [
            (path, data, language)
            for path, data in self.source.project.contents.items()
            if self._is_code(path) and len(data) <= _LARGEST_FILE and (language := language_of(path))
        ]
        found = (removed_bodies(*each) if kind == "function" else planted_bugs(*each, seed) for each in files)
        by_file = [sorted(faults, key=lambda fault: digest(seed, kind, fault.name)) for faults in found]
        by_file.sort(key=lambda faults: digest(seed, kind, [fault.name for fault in faults[:1]]))
        return _in_turn(by_file)

    def _commits(self) -> Iterator[Fault]:
        origin, store = self._options.source, self._tree.store
        if not (isinstance(origin, LocalSource) and isinstance(store, FolderStore | CommitStore)):
            return iter(())
        revision = store.commit if isinstance(store, CommitStore) else "HEAD"
        clone, folder = store.root, self._tree.locate(origin.path)
        if not (clone / ".git").exists():
            return iter(())

        def is_test(path: str, data: bytes) -> bool:
            return self.source.is_test(path) or bool(split_tests(path, data)[1])

        return undone_commits(clone, revision, folder, self.source.project.contents, self._is_code, is_test)

    def _is_code(self, path: str) -> bool:
        source = self.source
        is_chosen = any(is_under(path, each) for each in self._folders)
        is_excluded = any(is_under(path, each) for each in self._snapshot.exclude_paths)
        return path.endswith(source.suffixes) and is_chosen and not is_excluded and not steers_tests(path, source.files)

    def _task(self, fault: Fault) -> RepositoryTask | None:
        task = RepositoryTask(
            id=f"{self.source.project.name}:{fault.kind}:{fault.name}",
            kind=fault.kind,
            instruction="",
            source=self.source,
            fault=fault.changes,
            hidden=(),
        )
        judge, changes = self.source.judge, task.changes({})

        def examine() -> dict[str, Any]:
            # Two runs, so that a test which fails by chance makes no task.
            first = judge.probe(changes)
            second = judge.failures(changes) if first.failed_tests and not first.stalled else first
            stalled = first.stalled or second.stalled
            is_shown = not stalled and len(second.failed_tests) < len(judge.intact.passing)
            deciding = self._by_file(second.failed_tests) if is_shown else {}
            return {"deciding": deciding, "symptom": second.reason, "stalled": stalled}

        key = digest(judge.key, changes, "by test")
        found = self._context.cache.fetch("task", key, examine, lambda kept: not kept["stalled"])
        deciding, contents = found["deciding"], self.source.project.contents
        if not deciding or task.lazy_flaw():
            return None
        left = {
            path: without_tests(path, contents[path], deciding[path]) for path in filter(self.source.is_test, deciding)
        }
        return replace(
            task,
            instruction=f"{fault.request or self._bug_report(found['symptom'], deciding)}\n\n{_CLOSING}\n",
            hidden=tuple(sorted(deciding)),
            visible_tests={path: data for path, data in left.items() if data is not None},
        )

    def _bug_report(self, symptom: str, deciding: Mapping[str, Sequence[str]]) -> str:
        """With the test that fails, since a message such as "False is not true" says nothing without it."""
        path, tests = next(iter(deciding.items()))
        lines = textwrap.dedent(source_of(path, self.source.project.contents[path], tests[0])).splitlines()
        shown = textwrap.indent("\n".join(lines[:_TEST_LINES]), "    ")
        report = f"There is a bug in this project's source. Find it and fix it.\n\nIn CI, {symptom}"
        return f"{report}\n\nThat test, from `{path}`:\n\n{shown}" if lines else report

    def _by_file(self, tests: Sequence[str]) -> dict[str, list[str]]:
        """Runners name a test by its file, by its class, or by its own name alone."""
        source = self.source
        code = {path: data for path, data in source.project.contents.items() if path.endswith(source.suffixes)}
        texts = {path: data if source.is_test(path) else split_tests(path, data)[1] for path, data in code.items()}
        texts = {path: text for path, text in texts.items() if text}
        stems = {path: posixpath.basename(path).partition(".")[0] for path in texts}
        found: dict[str, list[str]] = {}
        for test in tests:
            if any(test.startswith(path) for path in code.keys() - texts.keys()):
                continue  # an example in the code's own documentation
            words = set(re.findall(r"\w+", test))
            names = [part.strip().encode() for part in re.split(r"::| > |#|/", test.partition("[")[0])][-2:]
            by_path = [path for path in texts if path in test]
            by_name = [path for path, text in texts.items() if not by_path and names[-1] in text]
            by_stem = [path for path in texts if stems[path] in words]
            by_outer = [path for path, text in texts.items() if not by_path and names[0] in text]
            for path in by_path or [path for path in by_name if path in by_stem] or by_name or by_stem or by_outer:
                found.setdefault(path, []).append(test)
        return found


def _in_turn(groups: Iterable[Iterable[Fault]]) -> Iterator[Fault]:
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _place(task: RepositoryTask) -> str:
    return task.id.partition(f":{task.kind}:")[2]
