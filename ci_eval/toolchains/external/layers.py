"""Whether a Node.js project's packages can be installed before its code is there."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from ci_eval.sandbox.base import Command, titled
from ci_eval.sandbox.dependency_files import leading_installs, npm_files
from ci_eval.toolchains.base import Project

# Packages whose install scripts are known to read nothing of the project. Prisma's, for one, reads its schema.
_SELF_CONTAINED = (
    *("esbuild", "fsevents", "core-js", "core-js-pure", "@swc/core", "@parcel/watcher", "unrs-resolver", "protobufjs"),
    *("sharp", "bcrypt", "argon2", "sqlite3", "better-sqlite3", "@tailwindcss/oxide", "es5-ext", "nodemon"),
)
_FIND_OTHERS = (
    'find node_modules -name package.json -exec grep -lE \'"(pre|post)?install" *: *"\' {} + | '
    "grep -E 'node_modules/(@[^/]+/)?[^/]+/package.json$' | "  # and not one among a package's own test files
    f"grep -qvE 'node_modules/({'|'.join(_SELF_CONTAINED)})/package.json$'"
)


def early_commands(project: Project, install: Sequence[Command]) -> tuple[int, set[str]]:
    """How many of these commands need no code, and the files that they read. The last is the package manager's."""
    if (read := _installed_from(project)) is None:
        return 0, set()
    if project.options.setup is None:
        return len(install), read
    return leading_installs([each for each in install[:1] if each[0] == "npm"], {f.path: f for f in project.files})


def _installed_from(project: Project) -> set[str] | None:
    """The files that the usual installation reads. None if that is not known."""
    if any(name.lower().startswith(("npm_", "yarn_", "pnpm_", "node_options")) for name in project.options.variables):
        return None
    with suppress(ValueError, AttributeError):
        for place, package in json.loads(project.contents.get("package-lock.json", "{}")).get("packages", {}).items():
            if package.get("hasInstallScript") and place.rpartition("node_modules/")[2] not in _SELF_CONTAINED:
                return None
        return npm_files({file.path: file for file in project.files})
    return None


def again_with_code(install: Command) -> Command:
    """Most lock files do not say which packages have scripts, so that is looked up once they are installed."""
    script = f'if {_FIND_OTHERS}; then rm -rf node_modules && exec "$@"; fi'
    return titled("installing again if a package's script may read the code", "sh", "-c", script, "sh", *install)
