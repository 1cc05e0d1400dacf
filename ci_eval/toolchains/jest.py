"""JavaScript and TypeScript, with jest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ci_eval.toolchains.base import Project
from ci_eval.toolchains.external.node import NodeToolchain


class Jest(NodeToolchain):
    runner = "jest"

    def shortcuts_to_verify(self, project: Project, learned: Any) -> Mapping[str, Any]:
        return {"learned": learned, "cache": self.transforms_files_apart(project)}

    def transforms_files_apart(self, project: Project) -> bool:
        """ts-jest checks types while it transforms, so a file depends on the types that it uses."""
        manifests = (data for path, data in project.contents.items() if path.endswith("package.json"))
        return not any(b"ts-jest" in data or b"jest-preset-angular" in data for data in manifests)


TOOLCHAIN = Jest()
