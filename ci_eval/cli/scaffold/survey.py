"""Finds out whether a folder holds a project whose tests can judge holes."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from pathlib import Path

from ci_eval.config.git import GitError, git
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.errors import ConfigError
from ci_eval.languages import is_test_file, suffixes_of
from ci_eval.languages.layout import MANIFESTS, source_folders
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.finding import find_toolchain

_INSTRUCTIONS = (
    *("AGENTS.md", "CLAUDE.md", "CONVENTIONS.md", "GEMINI.md", ".cursorrules", ".github/copilot-instructions.md"),
    *(".agents/skills", ".claude/skills", ".claude/agents", ".claude/rules", ".codex/skills", ".cursor/rules"),
)


@dataclass(frozen=True)
class Found:
    runner: str
    folders: list[str]


def find_project(folder: Path) -> Found:
    """Raises `CiEvalError`, with the reason, if its tests cannot judge holes."""
    store = FolderStore(folder)
    known = (*MANIFESTS, "setup.cfg", "requirements.txt", "Pipfile")
    if not any(posixpath.basename(name) in known for name in store.names("")):
        raise ConfigError(f"it has none of {', '.join(known)}; for another build tool, use `runner: junit`")
    project = Project(name="the project", files=tuple(Tree(store).walk("")))
    toolchain = find_toolchain(project)
    sources = {path: data for path, data in project.contents.items() if path.endswith(suffixes_of(toolchain.language))}
    if not any(_holds_tests(path, data) for path, data in sources.items()):
        raise ConfigError(f"it has no file of tests for {toolchain.runner}; add some, and then a `kind: holes` suite")
    return Found(toolchain.runner, source_folders(project.contents, toolchain.language))


def find_instructions(root: Path) -> tuple[str, ...]:
    """The files and folders that tell a coding agent how to work here."""
    store = FolderStore(root)
    return tuple(
        name for name in _INSTRUCTIONS if store.is_file(name) or ((root / name).is_dir() and store.names(name))
    )


def default_branch(root: Path) -> str:
    for reference in ("refs/remotes/origin/HEAD", "HEAD"):
        try:
            return git(root, "symbolic-ref", "--short", reference).decode().strip().removeprefix("origin/")
        except GitError:
            continue
    return "main"


def _holds_tests(path: str, data: bytes) -> bool:
    name = posixpath.basename(path).lower()
    return "test" in name or is_test_file(path) or b"#[test]" in data
