"""Puts tests into Java classes."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from ci_eval.syntax_nodes import node_text, walk
from ci_eval.testgen.jvm.trees import parse, replace
from ci_eval.testgen.target import Test

JUNIT_4 = "JUnit 4"
_IMPORTS = ("import static org.junit.jupiter.api.Assertions.*;", "import org.junit.jupiter.api.Test;")
_JUNIT_4_IMPORTS = ("import static org.junit.Assert.*;", "import org.junit.Test;")


def class_source(package: str, name: str, preamble: Iterable[str], methods: Sequence[str], framework: str) -> str:
    is_junit_4 = framework == JUNIT_4
    statements = list(dict.fromkeys([*(_JUNIT_4_IMPORTS if is_junit_4 else _IMPORTS), *preamble]))
    imports = sorted(filter(_is_import, statements))
    static = [each for each in imports if each.startswith("import static ")]
    members = [each for each in statements if not _is_import(each)] + list(methods)
    members = list(map(_made_public, members)) if is_junit_4 else members
    body = "\n\n".join(textwrap.indent(member, "    ") for member in members)
    parts = [
        f"package {package};" if package else "",
        "\n".join(static),
        "\n".join(each for each in imports if each not in static),
        "public " * is_junit_4 + f"class {name} {{\n{body}\n}}\n",
    ]
    return "\n\n".join(filter(None, parts))


def render_files(class_name: str, tests: Sequence[Test], framework: str = "") -> dict[str, str]:
    """One class, and another for each set of tests whose fields, helpers or imports would clash with it."""
    package, _, simple = class_name.rpartition(".")
    groups: list[list[Test]] = []
    for test in tests:
        group = next((group for group in groups if all(_agree(test, other) for other in group)), None)
        if group is None:
            groups.append([test])
        else:
            group.append(test)
    files = {}
    for number, group in enumerate(groups, 1):
        name = f"{simple}Generated{number if number > 1 else ''}Test"
        preamble = [statement for test in group for statement in test.preamble]
        path = "/".join(["tests", *filter(None, package.split(".")), f"{name}.java"])
        methods = _uniquely_named(sorted(group, key=lambda test: test.name))
        files[path] = class_source(package, name, preamble, methods, framework)
    return files


def _made_public(member: str) -> str:
    """JUnit 4 runs only public methods."""
    for node in parse(member).children:
        modifiers = [each for child in node.children if child.type == "modifiers" for each in child.children]
        keywords = [each for each in modifiers if not each.type.endswith("annotation")]
        is_marked = node.type == "method_declaration" and len(keywords) < len(modifiers)
        first = next(iter(keywords), node.child_by_field_name("type"))
        if is_marked and first and not {each.type for each in keywords} & {"public", "private", "protected"}:
            return replace(member, [(first, f"public {node_text(first)}")])
    return member


def _is_import(statement: str) -> bool:
    return statement.startswith("import ")


def _agree(one: Test, other: Test) -> bool:
    if one.preamble == other.preamble:
        return True
    helpers = [[each for each in test.preamble if not _is_import(each)] for test in (one, other)]
    imports = {each for test in (one, other) for each in test.preamble if _is_import(each) and "*" not in each}
    return helpers[0] == helpers[1] and len({re.split(r"[. ]", each)[-1] for each in imports}) == len(imports)


def _uniquely_named(tests: Sequence[Test]) -> list[str]:
    counts: Counter[str] = Counter()
    taken = {test.name for test in tests}
    methods = []
    for test in tests:
        counts[test.name] += 1
        name = test.name
        while counts[test.name] > 1 and name in taken:
            name = f"{test.name}{counts[test.name]}"
            counts[test.name] += name in taken
        taken.add(name)
        declared = (node for node in walk(parse(test.code)) if node.type == "method_declaration")
        old = next((node.child_by_field_name("name") for node in declared), None)
        methods.append(replace(test.code, [(old, name)] if old else []))
    return methods
