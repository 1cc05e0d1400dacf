"""Turns the flags into a config."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from ci_eval.config.git import repository_root
from ci_eval.config.schema import Config, RootOptions, load_config
from ci_eval.config.section import Section
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.errors import ConfigError
from ci_eval.masking import may_hold_secrets
from ci_eval.projects.declared.env_files import EXAMPLES, FOR_TESTS
from ci_eval.testgen.marks import DEFAULT_FILE
from ci_eval.testgen.options import GeneratorName, TargetOptions

_DEFAULT_MINUTES = 5


@dataclass(frozen=True)
class _WithoutClutter(FolderStore):
    """Our own output and a virtual environment are no part of a project, even where git does not say so."""

    out: str = ""

    def names(self, folder: str) -> list[str]:
        # The root may lie above the project's repository, as it also holds the config and the policy.
        clone = repository_root(self.root / folder) if (self.root / folder).is_dir() else None
        store = FolderStore(clone if clone and clone.is_relative_to(self.root) else self.root)
        found = store.names("/".join((self.root / folder).relative_to(store.root).parts))
        public = (name for name in found if not _is_private(name) or store.is_tracked(name))
        names = [(store.root / name).relative_to(self.root).as_posix() for name in public]
        clutter = [name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")]
        clutter += [f"{self.out}/"] if self.out.startswith(f"{folder}/".lstrip("/")) else []
        # Or marking a bug would install the project anew.
        marks = f"{folder}/{DEFAULT_FILE}".lstrip("/")
        return [name for name in names if not name.startswith(tuple(clutter)) and name != marks]


def make_config(
    project: Path,
    src: str | None,
    keys: Mapping[str, Any],
    existing_tests: bool,
    config: Path | None,
    policy: Path | None,
    out: Path,
) -> Config:
    project = project_folder(project)
    for flag, file in (("--config", config), ("--policy", policy)):
        if file and not file.is_file():
            raise ConfigError(f"there is no file {file}; give {flag} one that exists")
    set_up = _set_up_keys(config, project) if config else None
    config = config if keys["model"] or set_up is not None else None
    home = config.resolve().parent if config else project
    places = [repository_root(project) or project, home, *([policy.resolve().parent] if policy else [])]
    root = Path(os.path.commonpath(places))
    store = _WithoutClutter(root, os.path.relpath(out.resolve(), root))
    tree = Tree(store, "/".join(home.relative_to(root).parts))
    source = {"type": "local", "path": os.path.relpath(project, home), "src_path": src}
    suite = {key: value for key, value in keys.items() if value is not None}
    given = load_config(tree, config.name) if config else None
    repository = {"source": source, "name": project.name, "existing_tests": existing_tests}
    suite |= {"kind": "optimizer", "repository": (set_up or {}) | repository}
    suite |= {"scope": "package", "scored_tests": "all"}
    if "model" in suite:
        suite["generators"] = list(get_args(GeneratorName))
    if "minutes" in suite:  # time that was asked for is used, while gaps remain
        suite["patience"] = 0
    if "iterations" not in suite:
        suite.setdefault("minutes", _DEFAULT_MINUTES)
    for key, file in (("policy", policy), ("bugs", project / DEFAULT_FILE)):
        if file and file.is_file():
            suite[key] = os.path.relpath(file.resolve(), home)
    options = given.options if given else RootOptions(suites={})
    if not keys["model"]:  # its budget and gate are meant for its suites
        given, options = None, RootOptions(suites={}, sandbox=options.sandbox)
    return Config(
        options=options.model_copy(update={"suites": {"optimize": suite}}),
        models=given.models if given else {},
        suites={"optimize": Section.from_value(suite, "the flags")},
        tree=tree,
    )


def _is_private(path: str) -> bool:
    """Whatever the code reads can end up in a test."""
    return may_hold_secrets(path) and Path(path).name not in (*EXAMPLES, *FOR_TESTS)


def _set_up_keys(config: Path, project: Path) -> dict[str, Any] | None:
    """How the first suite that has this project as a repository sets it up."""
    home = config.resolve().parent
    for suite in load_config(Tree.of_folder(home), config.name).options.suites.values():
        listed = suite.get("repositories")
        for entry in listed if isinstance(listed, list) else [suite.get("repository")]:
            match entry:
                case {"source": {"type": "local", "path": str(path)}, **keys} if (home / path).resolve() == project:
                    return {key: keys[key] for key in keys if key in TargetOptions.model_fields and key != "modules"}
    return None


def command_line(project: Path, src: str | None, keys: Mapping[str, Any], existing_tests: bool) -> str:
    flags = [part for key, value in {"src": src, **keys}.items() if value for part in (f"--{key}", str(value))]
    return shlex.join(["ci-eval", "optimize", str(project), *flags, *["--existing-tests"][:existing_tests]])


def project_folder(project: Path) -> Path:
    if not project.is_dir():
        raise ConfigError(f"there is no folder {project}; give the project's root, and the code to test with --src")
    return project.resolve()
