"""What can be done to JUnit tests without running them."""

from __future__ import annotations

import random
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace as changed

from tree_sitter import Node

from ci_eval.models.replies.fences import code_blocks
from ci_eval.models.replies.marks import Setting, answer_text
from ci_eval.syntax_nodes import node_text, walk
from ci_eval.testgen.jvm.files import JUNIT_4, render_files
from ci_eval.testgen.jvm.trees import field, parse, replace
from ci_eval.testgen.target import Module, Test

_MAX_REPLY_CHARACTERS = 100_000
_MARK = re.compile(r"@(?:[\w.]+\.)?(?:Test|ParameterizedTest|RepeatedTest)\b")
_MEMBERS = frozenset({"method_declaration", "field_declaration", "local_variable_declaration"})
_ASSERTING = re.compile(r"assert|verify|fail$")
_CLOCK = re.compile(r"\b(currentTimeMillis|nanoTime|Math\.random|randomUUID|now)\(|new (Date|Random)\(\)")
_ADDRESS = re.compile(r"\w@[0-9a-f]{5,8}\b|identityHashCode|assertEquals\(-?\d+, [^;]*\.hashCode\(\)")
_PRIVATE = re.compile(r"\b(setAccessible|getDeclaredField|getDeclaredMethod)\(")
_LITERALS = frozenset({"decimal_integer_literal", "string_literal", "true", "false"})


class JavaSyntax:
    def split(self, reply: str, module: Module) -> Sequence[Test]:
        reply = answer_text(reply, Setting("java"))[:_MAX_REPLY_CHARACTERS]
        root = parse("\n".join(block.code for block in code_blocks(reply)) or reply)
        # Plain asserts and @Test are always imported, so a reply that names those of the other JUnit still runs.
        other = r"jupiter\.api\.(Test|Assertions)" if module.framework == JUNIT_4 else "(Test|Assert)"
        imports = [
            node_text(node)
            for node in walk(root, skip=_MEMBERS)
            if node.type == "import_declaration" and not re.search(rf"org\.junit\.{other}\b", node_text(node))
        ]
        members = [node for node in walk(root, skip=_MEMBERS) if node.type in _MEMBERS and not node.has_error]
        tests = [node for node in members if node.type == "method_declaration" and _MARK.search(_modifiers(node))]
        preamble = (*imports, *(_dedented(node) for node in members if node not in tests))
        return [
            Test(name=field(node, "name"), code=_dedented(node), preamble=preamble, origin="model") for node in tests
        ]

    def normalise(self, test: Test) -> str:
        root = parse(test.code)
        declaring = ("method_declaration", "variable_declarator", "formal_parameter", "enhanced_for_statement")
        declared = dict.fromkeys(field(node, "name") for node in walk(root) if node.type in declaring)
        renamed = {name: f"_{number}" for number, name in enumerate(declared)}
        words = []
        for node in walk(root, skip=frozenset({"string_literal"})):
            if node.type == "string_literal" or not (node.children or node.type.endswith("comment")):
                is_member = node.prev_sibling is not None and node.prev_sibling.type == "."
                words.append(node_text(node) if is_member else renamed.get(node_text(node), node_text(node)))
        return " ".join(word for word in words if word != "public")

    def weaknesses(self, test: Test) -> Sequence[str]:
        root = parse(test.code)
        assertions = _assertions(root)
        has_assert = any(node.type == "assert_statement" for node in walk(root))
        found = {
            "no assertion": not assertions and not has_assert,
            "tautology": bool(assertions) and not has_assert and all(map(_is_tautology, assertions)),
            "address": bool(_ADDRESS.search(test.code)),
            "clock": bool(_CLOCK.search(test.code)),
            "private state": bool(_PRIVATE.search(test.code)),
        }
        return [name for name, is_there in found.items() if is_there]

    def breed(self, parents: Sequence[Test], seed: int, size: int) -> Sequence[Test]:
        """For tests that a model wrote. The search breeds its own, and records their values anew."""
        if not parents or parents[0].recipe is not None:
            return []
        rng, parent = random.Random(seed), parents[0]
        inputs, donors = _inputs(parse(parent.code)), _inputs(parse(parents[-1].code))
        codes = []
        for _ in range(size if inputs else 0):
            node = rng.choice(inputs)
            alike = [node_text(donor) for donor in donors if donor.type == node.type and len(parents) > 1]
            codes.append(replace(parent.code, [(node, rng.choice(alike or _twists(node)))]))
        return [changed(parent, code=code, origin="bred") for code in dict.fromkeys(codes) if code != parent.code]

    def render(self, module: Module, tests: Sequence[Test]) -> Mapping[str, str]:
        return render_files(module.name, tests, module.framework)


def with_expected(test: Test, line: int, literal: str) -> Test | None:
    """The test with the assertion on that line of its code (from 1) expecting what was observed."""
    for call in _assertions(parse(test.code)):
        name, arguments = call.child_by_field_name("name"), _arguments(call)
        if name is None or not call.start_point[0] < line <= call.end_point[0] + 1:
            continue
        if node_text(name) == "assertEquals" and len(arguments) > 1 and not _calls_anything(arguments[0]):
            return changed(test, code=replace(test.code, [(arguments[0], literal)]))
        if node_text(name) in ("assertTrue", "assertFalse") and literal in ("true", "false"):
            is_plain = bool(arguments) and arguments[0].type == "method_invocation"
            return changed(test, code=replace(test.code, [(name, f"assert{literal.title()}")])) if is_plain else None
    return None


def _modifiers(method: Node) -> str:
    return "".join(node_text(child) for child in method.children if child.type == "modifiers")


def _dedented(node: Node) -> str:
    return textwrap.dedent(" " * node.start_point[1] + node_text(node).expandtabs(1))


def _assertions(root: Node) -> list[Node]:
    return [node for node in walk(root) if node.type == "method_invocation" and _ASSERTING.match(field(node, "name"))]


def _arguments(call: Node) -> list[Node]:
    listed = call.child_by_field_name("arguments")
    return [node for node in (listed.named_children if listed else ()) if not node.type.endswith("comment")]


def _calls_anything(root: Node) -> bool:
    return any(node.type in ("method_invocation", "object_creation_expression", "identifier") for node in walk(root))


def _is_tautology(call: Node) -> bool:
    arguments = _arguments(call)
    is_same = len(arguments) > 1 and node_text(arguments[0]) == node_text(arguments[1])
    name, kinds = field(call, "name"), [each.type for each in arguments]
    is_new = name == "assertNotNull" and kinds == ["object_creation_expression"]
    return name != "fail" and (is_new or is_same or not any(map(_calls_anything, arguments)))


def _inputs(root: Node) -> list[Node]:
    """The literals that are not themselves expected values."""
    expected = {node.id for call in _assertions(root) for node in _arguments(call)}
    return [node for node in walk(root) if node.type in _LITERALS and node.id not in expected]


def _twists(node: Node) -> list[str]:
    old = node_text(node)
    if node.type == "string_literal":
        return ['""', '" "', old[:-1] + old[1:], '" ' + old[1:]]
    if node.type in ("true", "false"):
        return ["false" if node.type == "true" else "true"]
    digits, suffix = old.rstrip("lL").replace("_", ""), "L" if old[-1] in "lL" else ""
    number = int(digits) if digits.isdecimal() and len(digits) < 20 else 0
    return [f"{each}{suffix}" for each in (0, 1, number + 1, abs(number - 1), 2 * number)]
