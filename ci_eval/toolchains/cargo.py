"""Rust, with cargo on the stable channel."""

from __future__ import annotations

import re
import tomllib
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from ci_eval.sandbox.base import Command, Recipe
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import table
from ci_eval.toolchains.external.toolchain import ExternalToolchain

DEFAULT_IMAGE = "rust:1-bookworm"
# Debug information is much of the time that a rebuild takes, and only a backtrace needs it.
_ENV = {"CARGO_PROFILE_DEV_DEBUG": "0", "CARGO_TERM_COLOR": "never", "CARGO_INCREMENTAL": "1"}
# In hex, as the `process` sandbox rewrites the plain path in each job's copy. See worker/toolchains/cargo/driver.py.
_NOTE_HOME = (
    *("python3", "-I", "-c"),
    "import os; open(os.environ['HOME'] + '/.cargo-home', 'w').write(os.environb[b'CARGO_HOME'].hex())",
)

# A member may not build here, as one for another platform. The mark tells the driver that all do.
_WHOLE_WORKSPACE = 'if "$@" --workspace; then touch "$HOME/.cargo-workspace"; else "$@"; fi'
_NAMES_PACKAGE = re.compile(r"-p|--(package|workspace|all$|manifest-path)")


class Cargo(ExternalToolchain):
    runner = "cargo"
    language = "rust"

    def detect(self, project: Project) -> bool:
        return "Cargo.toml" in project.contents

    def recipe(self, project: Project) -> Recipe:
        options = project.options
        extra = [*_arguments(project), "--"]
        selection = [each for each in extra[: extra.index("--")] if each != "--doc"]
        # Even after the user's own commands: `cargo build` fetches nothing that only the tests need.
        build_tests: Command = (options.runner_command or "cargo", "test", *selection, "--no-run")
        if _leaves_members_out(project):
            build_tests = ("sh", "-c", _WHOLE_WORKSPACE, "sh", *build_tests)
        return self.make_recipe(project, (build_tests, _NOTE_HOME), _ENV, DEFAULT_IMAGE)

    def settings(self, project: Project) -> dict[str, Any]:
        options = project.options
        return {
            "module": "cargo",
            "program": options.runner_command or "cargo",
            "extra": _arguments(project),
            "own_harnesses": _own_harnesses(project),
            "env": {"CARGO_NET_OFFLINE": "true"},
        }


def _arguments(project: Project) -> tuple[str, ...]:
    """Left to itself, cargo tests only the package at the root of a workspace."""
    extra = project.options.runner_extra_args
    names_package = any(map(_NAMES_PACKAGE.match, extra))
    folders = (project.src_path, *map(str, PurePosixPath(project.src_path).parents[:-1]))
    member = next((path for each in folders if (path := f"{each}/Cargo.toml") in project.contents), None)
    return ("--manifest-path", member, *extra) if member and not names_package else extra


def _leaves_members_out(project: Project) -> bool:
    """They would get holes, which their own tests never judge."""
    manifest = _manifest(project.contents.get("Cargo.toml", b""))
    is_open = "workspace" in manifest and "default-members" not in table(manifest, "workspace")
    is_named = project.src_path or any(map(_NAMES_PACKAGE.match, project.options.runner_extra_args))
    return is_open and "package" in manifest and not is_named


def _own_harnesses(project: Project) -> list[tuple[str, str]]:
    """The manifest and the name of each test with `harness = false`."""
    manifests = {path: _manifest(data) for path, data in project.contents.items() if path.endswith("Cargo.toml")}
    tests = ((path, each.get("test")) for path, each in manifests.items())
    targets = ((path, table(each)) for path, listed in tests if isinstance(listed, list) for each in listed)
    return [(path, str(each.get("name"))) for path, each in targets if each.get("harness") is False]


def _manifest(data: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(data.decode("utf-8-sig"))
    return {}


TOOLCHAIN = Cargo()
