"""Finds out whether a folder holds a project whose tests can judge holes."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from pathlib import Path

from ci_eval.config.git import GitError, git
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.errors import CiEvalError
from ci_eval.languages import suffixes_of
from ci_eval.sources.layout import guess_src_path
from ci_eval.toolchains import TOOLCHAINS, find_toolchain, load_toolchain
from ci_eval.toolchains.base import Project

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Cargo.toml", "package.json", "pom.xml")


@dataclass(frozen=True)
class Found:
    runner: str
    src_path: str


def find_project(folder: Path) -> Found | None:
    store = FolderStore(folder)
    names = store.names("")
    if not any(name in names for name in _MANIFESTS):
        return None
    try:
        project = Project(name=".", files=tuple(Tree(store).walk("")), src_path=guess_src_path(folder.name, names))
        toolchain = find_toolchain(project)
    except CiEvalError:
        return None
    sources = {path: data for path, data in project.contents.items() if path.endswith(suffixes_of(toolchain.language))}
    if not any(_holds_tests(path, data) for path, data in sources.items()):
        return None
    return Found(next(name for name in TOOLCHAINS if load_toolchain(name) is toolchain), project.src_path)


def default_branch(root: Path) -> str:
    for reference in ("refs/remotes/origin/HEAD", "HEAD"):
        try:
            return git(root, "symbolic-ref", "--short", reference).decode().strip().removeprefix("origin/")
        except GitError:
            continue
    return "main"


def _holds_tests(path: str, data: bytes) -> bool:
    name = posixpath.basename(path).lower()
    return "test" in name or ".spec." in name or "__tests__/" in path or b"#[test]" in data
