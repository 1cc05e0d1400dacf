"""The repositories that a command is to work on: from a config, from testbed's files, or one project's folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_eval.cli.flags import parse_copy
from ci_eval.cli.progress import show_progress
from ci_eval.cli.terminal import say
from ci_eval.config.git import repository_root
from ci_eval.config.schema import SandboxOptions, load_config
from ci_eval.config.section import Section, suggest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.results import Cap
from ci_eval.run.context import open_context
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import RunRequest
from ci_eval.sources.local import LocalSource
from ci_eval.suites.holes.options import HoledRepositoryOptions, HolesOptions
from ci_eval.suites.holes.suite import list_repositories
from ci_eval.suites.holes.testbed import TestbedFile, read_testbed


@dataclass(frozen=True)
class ChosenRepository:
    options: HoledRepositoryOptions
    section: Section
    seed: int = 0


@dataclass(frozen=True)
class ChosenRepositories:
    root: Path
    tree: Tree
    all: Sequence[ChosenRepository]
    sandbox: SandboxOptions = field(default_factory=SandboxOptions)

    def relative(self, path: Path) -> str:
        return path.resolve().relative_to(self.root).as_posix()

    def named(self, names: str | None) -> ChosenRepositories:
        if names is None:
            return self
        wanted = [name.strip() for name in names.split(",")]
        _check_names("--filter", wanted, self.all)
        return replace(self, all=[each for each in self.all if each.options.label in wanted])


def from_config(config: Path, suites: Sequence[str]) -> ChosenRepositories:
    if not config.is_file():
        raise ConfigError(f"there is no {config}; name a config with --config, or a folder with --project")
    path = config.resolve()
    root = repository_root(path.parent) or path.parent
    tree = Tree.of_folder(root, path.parent.relative_to(root).as_posix().removesuffix("."))
    loaded = load_config(tree, path.name)
    sections = {name: section for name, section in loaded.suites.items() if section.at("kind").value == "holes"}
    for name in suites:
        if name not in sections:
            raise ConfigError(f"there is no holes suite `{name}`; {suggest(name, sections)}")
    if not sections:
        raise ConfigError(f"{config} has no suite with `kind: holes`; add one, or name a folder with --project")
    targets = []
    for section in (sections[name] for name in suites or sections):
        options = section.parse(HolesOptions)
        targets += [ChosenRepository(*each, options.seed) for each in list_repositories(options, section, tree)]
    return ChosenRepositories(root, tree, targets, loaded.options.sandbox)


def from_project(project: Path, src: str | None) -> ChosenRepositories:
    if not project.is_dir():
        raise ConfigError(f"there is no folder {project}; give --project the root of a project with tests")
    root = project.resolve()
    source = {"type": "local", "path": ".", "src_path": src}
    section = Section.from_value({"source": source, "name": root.name or "project"}, "--project")
    return ChosenRepositories(
        root, Tree.of_folder(root), [ChosenRepository(section.parse(HoledRepositoryOptions), section)]
    )


def from_testbed(
    file: Path, holes: Path, sources: Path, copies: Sequence[str], also: Sequence[Path] = ()
) -> tuple[ChosenRepositories, TestbedFile]:
    """`copies` are NAME=DIR. The tree reaches every path given, and those in `also`."""
    if not file.is_file():
        raise ConfigError(f"there is no {file}; name testbed's repositories file with --repos-file-path")
    folders = dict(map(parse_copy, copies))
    tokenizer = Section.from_yaml(file.read_bytes(), str(file)).at("tokenizer_config", "path").value
    paths = (Path.cwd(), Path(str(tokenizer or ".")), file, holes, sources, *folders.values(), *also)
    root = Path(os.path.commonpath([path.resolve() for path in paths]))
    targets = ChosenRepositories(root, Tree.of_folder(root), ())
    testbed = read_testbed(targets.tree, *map(targets.relative, (file, holes, sources)))
    for unknown_key in testbed.ignored:
        say(f"Ignored, as testbed does: {unknown_key}", error=True)
    found = []
    for options, section in testbed.repositories:
        if folder := folders.get(options.label):
            kept = options.source.model_dump(include={"src_path", "exclude_paths"})
            copy = LocalSource(type="local", path=targets.relative(folder), **kept)
            options = options.model_copy(update={"source": copy})
        found.append(ChosenRepository(options, section))
    _check_names("--source", list(folders), found)
    return replace(targets, all=found), testbed


@contextmanager
def open_jobs(targets: ChosenRepositories, request: RunRequest) -> Iterator[RunContext]:
    with (
        show_progress() as progress,
        open_context(Cap(), trust_own(targets.sandbox, request), request, progress) as context,
    ):
        context.sandbox.check()
        yield context


def _check_names(flag: str, names: Sequence[str], targets: Sequence[ChosenRepository]) -> None:
    known = [each.options.label for each in targets]
    for name in names:
        if name not in known:
            raise ConfigError(f"{flag} names `{name}`, which matches no repository; {suggest(name, known)}")
