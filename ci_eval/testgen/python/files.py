"""Lays tests out as plain pytest files."""

from __future__ import annotations

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ci_eval.naming import unused_name
from ci_eval.testgen.python.trees import applies_itself, bound_by, parse
from ci_eval.testgen.target import Module, Test

_WIDTH = 100


@dataclass
class _File:
    suffix: str  # of its name
    fixtures: frozenset[str]
    meanings: dict[str, str] = field(default_factory=dict)  # name -> the statement that defines it
    preamble: dict[str, None] = field(default_factory=dict)
    tests: list[tuple[str, str]] = field(default_factory=list)


def standalone(test: Test) -> str:
    return "\n".join([*test.preamble, test.code, ""])


def lay_out(module: Module, tests: Sequence[Test]) -> tuple[dict[str, str], list[str]]:
    """The files by name, and what each test is called in them.

    Properties go apart, so that the rest need no Hypothesis. So do tests of routes, which import the project's
    fixtures, and tests whose helpers' names clash.
    """
    files: list[_File] = []
    names: dict[str, None] = {}
    for test in tests:
        name = unused_name(test.name, names, "_")
        names[name] = None
        meanings = _meanings(test)
        is_property = any("hypothesis" in each for each in test.preamble)
        suffix = "routes" if test.is_of_routes else "properties" if is_property else "generated"
        # One that applies itself, as a model's patch may, must not reach the tests that did without it.
        fixtures = frozenset(each for each in test.preamble if test.origin == "model" and applies_itself(each))
        fitting = (
            file
            for file in files
            if file.suffix == suffix
            and file.fixtures == fixtures
            and all(file.meanings.get(word, meaning) == meaning for word, meaning in meanings.items())
        )
        if not (file := next(fitting, None)):
            files.append(file := _File(suffix, fixtures))
        file.meanings |= meanings
        file.preamble |= dict.fromkeys(test.preamble)
        code = re.sub(
            rf"^((?:async )?def|class)\s+{re.escape(test.name)}\b", rf"\1 {name}", test.code, count=1, flags=re.M
        )
        file.tests.append((name, code))
    texts: dict[str, str] = {}
    for file in files:
        # pytest imports files by name. Those of routes go first, as their fixtures may choose the database for all.
        start = "test_0" if file.suffix == "routes" else "test"
        stem = f"{start}_{module.name.replace('.', '_')}_{file.suffix}"
        texts[unused_name(stem, texts, "_", ".py")] = _write(module, file)
    return texts, list(names)


def _meanings(test: Test) -> dict[str, str]:
    meanings: dict[str, str] = {}
    for statement in test.preamble:
        for node in (parse(statement) or ast.Module([], [])).body:
            is_plain_import = isinstance(node, ast.Import) and not node.names[0].asname
            meanings |= {name: f"import {name}" if is_plain_import else statement for name in bound_by(node)}
    return meanings


def _write(module: Module, file: _File) -> str:
    imports = [each for each in file.preamble if each.startswith(("import ", "from "))]
    helpers = [each for each in file.preamble if each not in imports]
    what = "Properties of" if file.suffix == "properties" else "Tests of"
    header = f'"""{what} {module.name}. They record what it did when they were generated, right or wrong."""'
    top = "\n\n".join([header, *_import_blocks(imports, module.name.partition(".")[0])])
    return "\n\n\n".join([top, *helpers, *(code for _, code in sorted(file.tests))]) + "\n"


def _import_blocks(statements: list[str], package: str) -> list[str]:
    """The standard library, then other packages, then the project."""
    members: dict[str, list[str]] = defaultdict(list)
    lines = []
    for statement in statements:
        if match := re.fullmatch(r"from (\S+) import (\w+)", statement):
            members[match[1]].append(match[2])
        else:
            lines.append(statement)
    for home, names in members.items():
        line = f"from {home} import {', '.join(sorted(names))}"
        tall = f"from {home} import (\n" + "".join(f"    {name},\n" for name in sorted(names)) + ")"
        lines.append(line if len(line) <= _WIDTH else tall)
    blocks: list[list[str]] = [[], [], []]
    for line in sorted(lines, key=lambda each: (each.startswith("from"), each)):
        top = line.split()[1].partition(".")[0]
        blocks[2 if top == package else 0 if top in sys.stdlib_module_names else 1].append(line)
    return ["\n".join(block) for block in blocks if block]
