"""Rust, with cargo on the stable channel."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any

from ci_eval.sandbox.base import Recipe
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.external.toolchain import ExternalToolchain

DEFAULT_IMAGE = "rust:1-bookworm"
# Debug information is much of the time that a rebuild takes, and only a backtrace needs it.
_ENV = {"CARGO_PROFILE_DEV_DEBUG": "0", "CARGO_TERM_COLOR": "never", "CARGO_INCREMENTAL": "1"}
# In hex, as the `process` sandbox rewrites the plain path in each job's copy. See worker/toolchains/cargo/driver.py.
_NOTE_HOME = (
    *("python3", "-I", "-c"),
    "import os; open(os.environ['HOME'] + '/.cargo-home', 'w').write(os.environb[b'CARGO_HOME'].hex())",
)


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
        build_tests = (options.runner_command or "cargo", "test", *selection, "--no-run")
        return self.make_recipe(project, (build_tests, _NOTE_HOME), _ENV, DEFAULT_IMAGE)

    def settings(self, project: Project) -> dict[str, Any]:
        options = project.options
        return {
            "module": "cargo",
            "program": options.runner_command or "cargo",
            "extra": _arguments(project),
            "env": {"CARGO_NET_OFFLINE": "true"},
        }


def _arguments(project: Project) -> tuple[str, ...]:
    """Left to itself, cargo tests only the package at the root of a workspace."""
    extra = project.options.runner_extra_args
    names_package = any(re.match(r"-p|--(package|workspace|all$|manifest-path)", each) for each in extra)
    folders = (project.src_path, *map(str, PurePosixPath(project.src_path).parents[:-1]))
    member = next((path for each in folders if (path := f"{each}/Cargo.toml") in project.contents), None)
    return ("--manifest-path", member, *extra) if member and not names_package else extra


TOOLCHAIN = Cargo()
