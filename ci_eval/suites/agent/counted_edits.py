"""Which of an agent's edits are judged. One that could satisfy the tests without fixing the code is not."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Collection, Mapping

from ci_eval.languages import is_test_file, language_of

# Files that a test runner obeys without being asked to.
_RUNNER_FILE = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|(site|user)customize\.py|.*\.(pth|pyc)"
    r"|package\.json|\.npmrc|\.mocharc.*|\.babelrc.*|(jest|vite|vitest|babel|playwright|cypress)\.(config|setup|workspace)\..*"
    r"|Cargo\.toml|build\.rs|pom\.xml|(build|settings)\.gradle(\.kts)?|gradlew|mvnw|(GNUm|M|m)akefile"
    r"|noxfile\.py|run[-_]?tests?\.(py|sh)"
)
_RUNNER_FOLDER = re.compile(r"(^|/)(\.cargo|\.mvn|[^/]+\.(dist|egg)-info)/")
_RUNNER_MODULES = sys.stdlib_module_names | {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"}
_TEST_DATA = re.compile(
    r"(^|/)_*(fixtures?|test[-_]?(data|files|cases)|(file_|image_)?snapshots?|goldens?|expected|baselines?|cassettes)_*"
    r"(/|\.\w+$)|\.(snap|golden|ambr|expected|approved\.\w+)$",
    re.IGNORECASE,
)
# Code in the languages that have no record in ci_eval/languages.
_OTHER_CODE = re.compile(
    r".*\.([ch](pp|xx)?|cc|cs|rb|php|kt|scala|swift|sh|pl|lua|r|jl|exs?|hs|ml|zig|dart|vue|svelte)"
)


def steers_tests(path: str, existing: Collection[str] = ()) -> bool:
    """Whether it is a test, a test's data or a runner's setting."""
    top = path.partition("/")[0]
    is_module = path.endswith(".py") and (path == top or path == f"{top}/__init__.py")
    shadows = is_module and top.removesuffix(".py") in _RUNNER_MODULES and path not in existing
    is_runners = _RUNNER_FILE.fullmatch(posixpath.basename(path)) or _RUNNER_FOLDER.search(path)
    return bool(shadows or is_runners or is_test_file(path) or _TEST_DATA.search(path))


def is_code(path: str) -> bool:
    return bool(language_of(path) or _OTHER_CODE.fullmatch(path))


def is_used_with(path: str, faulty: Collection[str], code: Mapping[str, bytes]) -> bool:
    """Whether a file belongs to the program, and not just to its tests: other code names it, or it names the fault.

    `code` is the project's, without its tests.
    """
    if any(posixpath.dirname(each) == posixpath.dirname(path) for each in faulty) and path.endswith((".go", ".java")):
        return True  # files of one package use each other with no import
    named = re.compile(rb"\b%b\b" % re.escape(_module(path)))
    if any(named.search(data) for other, data in code.items() if other != path):
        return True
    return any(re.search(rb"\b%b\b" % re.escape(_module(each)), code.get(path, b"")) for each in faulty)


def _module(path: str) -> bytes:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return (posixpath.basename(folder) or name if name in ("__init__", "index", "mod") else name).encode(
        errors="replace"
    )
