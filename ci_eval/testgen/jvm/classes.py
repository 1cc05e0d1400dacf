"""The classes of a Maven project, read from its sources."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ci_eval.config.tree import File
from ci_eval.testgen.jvm.trees import TYPES, field, functions_of, package_of, parse
from ci_eval.testgen.target import Function

# Larger files are generated, and would take the whole budget.
_MAX_SOURCE_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class JavaClass:
    name: str
    path: str
    source: str
    functions: tuple[Function, ...]
    maven_module: str  # the folder of the nearest pom.xml

    @property
    def is_test(self) -> bool:
        return "/src/test/" in f"/{self.path}"

    @property
    def package(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def simple_name(self) -> str:
        return self.name.rpartition(".")[2]

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    def function_at(self, line: int) -> Function | None:
        return next((each for each in self.functions if each.first_line <= line <= each.last_line), None)


def find_classes(files: Sequence[File]) -> dict[str, JavaClass]:
    modules = {posixpath.dirname(file.path) for file in files if posixpath.basename(file.path) == "pom.xml"}
    classes = {}
    for file in files:
        if not file.path.endswith(".java") or file.is_link or len(file.data) > _MAX_SOURCE_BYTES:
            continue
        source = file.data.decode(errors="replace")
        root = parse(source)
        module = max((each for each in modules if file.path.startswith(f"{each}/")), key=len, default="")
        for node in root.children:
            if node.type in TYPES:
                name = ".".join(filter(None, [package_of(root), field(node, "name")]))
                classes[name] = JavaClass(
                    name=name, path=file.path, source=source, functions=functions_of(node), maven_module=module
                )
    return classes
