"""Where a project may keep its own code, as far as the names of its files tell."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable

from ci_eval.languages import is_test_file, suffixes_of
from ci_eval.listing import first_few

_ASIDE = re.compile(
    r"\..*|(.*[-_])?tests?|tests?[-_].*|testing|test(data|apps?|project|suite)|specs?|e2e|(__)?fixtures(__)?|docs?"
    r"|documentation|(web)?site|_?examples?([-_].*)?|samples?|demos?|playgrounds?|bench(es|marks?)?|perf|fuzz(ing)?"
    r"|scripts?|tools|tasks|xtask|ci|build|buildSrc|dist|target|coverage|_?vendor(ed)?|third[-_]?party|node_modules"
)
_ALSO_PACKAGES = ("build", "coverage", "dist", "target", "site", "website", "spec", "perf", "fuzz", "tasks")
_TOOLING = re.compile(
    r"\..*|(setup|noxfile|manage|runtests|versioneer|tasks|fabfile|hatch_build)\.py|build\.rs"
    r"|(.*\.(config|conf|setup|workspace|min)|[gG](ulp|runt)file|bench(mark)?|example|test-.*)\.[cm]?[jt]sx?"
)
_SOURCE_ROOT = re.compile(r"(.*?/)??(src/main/java|src|lib|source)(?=/)")
MANIFESTS = (
    "pyproject.toml",
    "setup.py",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
)


def is_aside(folder: str) -> bool:
    """Whether it, or a folder above it, is named as those of tests, documents and tools are."""
    return any(_ASIDE.fullmatch(name) for name in folder.split("/"))


def is_under(path: str, folder: str) -> bool:
    """The folder "" is the root, and a file is under itself."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def source_folders(paths: Collection[str], family: str) -> list[str]:
    """The packages, folders and lone files with code in this language. None is inside another."""
    if family == "go":  # a package is a folder, the root included, and Go's own tools leave out what is no source
        return [""] if any(path.endswith(".go") for path in paths) else []
    suffixes = suffixes_of(family)
    projects = {posixpath.dirname(path) for path in paths if posixpath.basename(path) in MANIFESTS}
    found = set()
    for path in paths:
        if path.endswith(suffixes) and not is_test_file(path):
            folder = _package(path, paths, projects) if family == "python" else _folder(path, projects)
            parent, name = posixpath.split(folder)
            is_named_freely = folder == path or (name in _ALSO_PACKAGES and f"{folder}/__init__.py" in paths)
            if not is_aside(parent if is_named_freely else folder) and not _TOOLING.fullmatch(name):
                found.add(folder)
    return sorted(each for each in found if found.isdisjoint(_parents(each)))


def describe_folders(folders: Iterable[str]) -> str:
    return first_few([f"`{folder or '.'}`" for folder in folders], 8)


def _package(path: str, paths: Collection[str], projects: Collection[str]) -> str:
    packages = [each for each in _parents(path) if f"{each}/__init__.py" in paths and each not in projects]
    return packages[-1] if packages else _folder(path, projects)


def _folder(path: str, projects: Collection[str]) -> str:
    """The usual root of sources in its project, or else the first name below that project."""
    top = next((f"{each}/" for each in _parents(path) if each in projects), "")
    inner = path.removeprefix(top)
    root = _SOURCE_ROOT.match(inner)
    if root and path.endswith(".py"):  # the root is no package, and what lies in it is
        top, inner, root = f"{top}{root[0]}/", inner[root.end() + 1 :], None
    if root and path.endswith(".java") and root[2] == "src" and re.match(r"/\w+/java\w*/", inner[root.end() :]):
        return f"{top}{root[0]}/{'/'.join(inner[root.end() + 1 :].split('/')[:2])}"
    return top + (root[0] if root else inner.partition("/")[0])


def _parents(path: str) -> list[str]:
    """The nearest first, and without the root."""
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(len(names) - 1, 0, -1)]
