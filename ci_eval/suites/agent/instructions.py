"""The files that tell an agent how to work: those listed, those that it reads unasked, and all that they import."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError
from ci_eval.models.providers.programs import read_matches

# By their paths in a workspace. Each file's own path is from the repository's root.
Instructions = Mapping[str, File]

_READ_UNASKED = (
    *("**/AGENTS.md", "**/AGENTS.override.md", "**/CLAUDE.md", "**/CLAUDE.local.md"),
    *(".agents", ".claude", ".codex", ".mcp.json", ".aider.conf.yml", ".aider.model.settings.yml", ".aiderignore"),
)
_IMPORT = re.compile(r"(?<![\w@])@((?:\\ |[^\s`])+)")


def in_workspace(files: Iterable[File], folder: str) -> dict[str, File]:
    """`folder` is the one that stands for the workspace's top."""
    return {re.sub(r"^(\.\./)+", "", posixpath.relpath(f"/{file.path}", f"/{folder}")): file for file in files}


def imported_by(files: Iterable[File], tree: Tree) -> list[File]:
    """Through any number of `@path` lines. What is no file of the repository is a mention, or is on another machine."""
    pending = list(files)
    root, known, found = Tree(tree.store), {file.path for file in pending}, []
    while pending:
        file = pending.pop(0)
        for name in _IMPORT.findall(file.data.decode(errors="replace")) if file.path.lower().endswith(".md") else ():
            plain = name.replace("\\ ", " ").partition("#")[0]
            homes = dict.fromkeys(map(posixpath.dirname, (file.path, root.locate(file.path))))
            for home, spelling in ((home, each) for home in homes for each in (plain, plain.rstrip(".,;:!?)]*_\"'"))):
                path = posixpath.normpath(posixpath.join(home, spelling))
                with suppress(ConfigError):
                    if path not in known and root.exists(path):
                        known.add(path)
                        found += (loaded := read_matches(path, root))
                        pending += loaded
    return found


def project_instructions(path: str, tree: Tree, listed: Collection[str]) -> dict[str, File]:
    """Those of a `local` source. Its code is the base's on both sides, but each side has its own of these."""
    project = Tree(tree.store, tree.locate(path))
    found = [
        file
        for pattern in _READ_UNASKED
        for file in read_matches(pattern, project)
        if "/environment/project/" not in file.path  # a generated task's copy of the project
    ]
    own = [file for place, file in in_workspace(found, project.folder).items() if place not in listed]
    files = in_workspace([*own, *imported_by(own, tree)], project.folder)
    return {place: file for place, file in files.items() if place not in listed}
