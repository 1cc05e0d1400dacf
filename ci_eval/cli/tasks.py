"""The work of `ci-eval tasks generate` and `ci-eval tasks check`."""

from __future__ import annotations

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from ci_eval.cache import digest
from ci_eval.cli.progress import show_progress
from ci_eval.cli.terminal import say
from ci_eval.config.git import repository_root
from ci_eval.config.schema import Network, SandboxOptions, load_config
from ci_eval.config.section import Section, suggest
from ci_eval.config.tree import File, Tree
from ci_eval.context import RunContext
from ci_eval.errors import EXIT_BLOCKED, EXIT_UNMEASURED, ConfigError
from ci_eval.report.numbers import plural
from ci_eval.results import Cap
from ci_eval.run.context import open_context
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import RunRequest
from ci_eval.suites.agent.harbor import find_task_folders, read_task_folder
from ci_eval.suites.agent.making import TaskMaker
from ci_eval.suites.agent.options import AgentSuiteOptions, TaskRepositoryOptions
from ci_eval.suites.agent.repository_task import RepositoryTask
from ci_eval.suites.agent.suite import list_task_folders, list_task_repositories
from ci_eval.suites.agent.task_set import CheckedTask, judged_in_place, open_folders
from ci_eval.suites.agent.written import files_of

_NO_COLLECTING = '# The tasks hold copies of the project, which are not its tests.\ncollect_ignore_glob = ["*"]\n'


@dataclass(frozen=True)
class _AgentSuites:
    tree: Tree
    all: Sequence[tuple[AgentSuiteOptions, Section]] = ()
    sandbox: SandboxOptions = field(default_factory=SandboxOptions)


def generate_tasks(
    request: RunRequest, project: Path | None, src: str | None, chosen: Mapping[str, Any], seed: int | None, out: Path
) -> int:
    suites = _read_suites(request)
    tree, repositories = (
        suites.tree,
        [(*each, own.seed) for own, at in suites.all for each in list_task_repositories(own, at)],
    )
    if project or src or not repositories:
        folder = project or Path.cwd()
        if not folder.is_dir():
            raise ConfigError(f"there is no folder {folder}; give --project the root of a project with tests")
        source = {"type": "local", "path": ".", "src_path": src}
        section = Section.from_value({"source": source, "name": folder.resolve().name or "project"}, "--project")
        tree, repositories = _tree_at(folder), [(section.parse(TaskRepositoryOptions), section, 0)]
    with _open_jobs(suites, request) as context:
        for options, section, own_seed in repositories:
            maker = TaskMaker(options.model_copy(update=chosen), section, tree, context)
            tasks = maker.make(own_seed if seed is None else seed)
            kept = sum(not _write(out / _folder_name(task), files_of(task)) for task in tasks)
            if maker.source.toolchain.language == "python" and not (out / "conftest.py").exists():
                (out / "conftest.py").write_text(_NO_COLLECTING)
            kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(Counter(task.kind for task in tasks).items()))
            say(
                f"{options.label}: {plural(len(tasks), 'task')} in {out} ({kinds})"
                + f"; {kept} were there" * bool(kept)
            )
            for note in (*maker.notes, *maker.source.judge.notes):
                say(note)
    return 0


def check_tasks(request: RunRequest, given: Sequence[Path], network: Network | None) -> int:
    suites = _read_suites(request)
    if given:
        top = Path(os.path.commonpath([Path.cwd(), *(path.resolve().parent for path in given)]))
        tree = Tree.of_folder(top)
        paths = [path for each in given for path in find_task_folders(each.resolve().relative_to(top).as_posix(), tree)]
    elif suites.all:
        tree, paths = suites.tree, [path for each in suites.all for path in list_task_folders(*each, suites.tree)]
    else:
        raise ConfigError(f"{request.config} has no suite with `kind: agent`; name the tasks' folder")
    folders, refused = [], 0
    for path in dict.fromkeys(paths):
        try:
            folders.append(read_task_folder(path, tree, [check for own, _ in suites.all for check in own.checks][:1]))
        except ConfigError as error:
            refused += 1
            say(f"refused  {error}")
    with _open_jobs(suites, request) as context:
        checked, _ = open_folders(folders, network or _widest_network(suites), context)
        for own, section in () if given else suites.all:
            for options, place in list_task_repositories(own, section):
                checked += map(CheckedTask, TaskMaker(options, place, tree, context).make(own.seed))
    for each in checked:
        if each.error:
            say(f"errored  {each.task.id}: {each.error}\n{each.error.log[-1000:]}".rstrip())
        elif each.flaw:
            say(f"flawed   {each.task.id}: {each.flaw}")
    for note in judged_in_place(checked):
        say(note)
    valid, total = sum(not (each.flaw or each.error) for each in checked), len(checked) + refused
    say(f"{valid} of {plural(total, 'task')} can count: the solution passes twice, and doing nothing fails.")
    return EXIT_UNMEASURED if any(each.error for each in checked) else EXIT_BLOCKED if valid < total else 0


def _widest_network(suites: _AgentSuites) -> Network:
    return max((own.network for own, _ in suites.all), key=get_args(Network).index, default="none")


def _read_suites(request: RunRequest) -> _AgentSuites:
    tree = _tree_at(request.config.parent)
    config = load_config(tree, request.config.name) if request.config.is_file() else None
    sections = {
        name: each for name, each in (config.suites if config else {}).items() if each.at("kind").value == "agent"
    }
    for name in request.suites:
        if name not in sections:
            raise ConfigError(f"there is no agent suite `{name}`; {suggest(name, sections)}")
    suites = [(sections[name].parse(AgentSuiteOptions), sections[name]) for name in request.suites or sections]
    return _AgentSuites(tree, suites, config.options.sandbox) if config else _AgentSuites(tree)


def _tree_at(folder: Path) -> Tree:
    root = repository_root(folder := folder.resolve()) or folder
    return Tree.of_folder(root, folder.relative_to(root).as_posix().removesuffix("."))


@contextmanager
def _open_jobs(suites: _AgentSuites, request: RunRequest) -> Iterator[RunContext]:
    with (
        show_progress() as progress,
        open_context(Cap(), trust_own(suites.sandbox, request), request, progress) as context,
    ):
        context.sandbox.check()
        yield context


def _folder_name(task: RepositoryTask) -> str:
    place = re.sub(r"[^a-z0-9]+", "-", task.id.rpartition(":")[2].lower()).strip("-")
    return f"{task.kind}-{place:.40}-{digest(task.id)[:6]}"


def _write(folder: Path, files: Sequence[File]) -> bool:
    """Whole or not at all. False if the folder was there."""
    if folder.exists():
        return False
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        for file in files:
            path = Path(scratch, "task", file.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.is_link:
                path.symlink_to(os.fsdecode(file.data))
            else:
                path.write_bytes(file.data)
                path.chmod(0o755 if file.executable else 0o644)
        Path(scratch, "task").rename(folder)
    return True
