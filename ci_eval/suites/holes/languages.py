"""What placing a hole and cutting an answer need to know of each language."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ci_eval.toolchains.grammars import GRAMMARS, Grammar, parse

if TYPE_CHECKING:
    import tree_sitter


@dataclass(frozen=True, kw_only=True)
class Language:
    name: str
    grammar: Grammar
    comment: str
    # Node types.
    functions: frozenset[str]
    blocks: frozenset[str]
    strings: frozenset[str]
    # Matches the start of an item, or of an attribute before it, that belongs to the tests.
    test_item: re.Pattern[bytes]
    # A statement that does nothing, and one that fails when reached yet leaves the code after it compiling.
    nothing: str
    trap: str

    def parse(self, source: bytes) -> tree_sitter.Node:
        return parse(self.grammar, source)


PYTHON = Language(
    name="python",
    grammar=GRAMMARS[".py"],
    comment="#",
    functions=frozenset({"function_definition"}),
    blocks=frozenset({"block"}),
    strings=frozenset({"string"}),
    test_item=re.compile(rb"(async )?def test_|class \w+\([\w.]*TestCase\)"),
    nothing="pass",
    trap="raise SystemError",
)
RUST = Language(
    name="rust",
    grammar=GRAMMARS[".rs"],
    comment="//",
    functions=frozenset({"function_item"}),
    blocks=frozenset({"block"}),
    strings=frozenset({"string_literal", "raw_string_literal", "char_literal"}),
    test_item=re.compile(rb"#\[(cfg\((all\(|any\()?test\b|(\w+::)*(test|evaluator|rstest)\b)"),
    nothing="",
    trap="if true { panic!() };",
)
TYPESCRIPT = Language(
    name="typescript",
    grammar=GRAMMARS[".ts"],
    comment="//",
    functions=frozenset(
        {"function_declaration", "function_expression", "arrow_function", "method_definition"}
        | {"generator_function", "generator_function_declaration"}
    ),
    blocks=frozenset({"statement_block", "switch_case", "switch_default"}),
    strings=frozenset({"string", "template_string", "regex", "jsx_text"}),
    test_item=re.compile(rb"if \(import\.meta\.vitest\)"),
    nothing=";",
    trap="if (Date.now()) throw new Error();",
)
TSX = replace(TYPESCRIPT, grammar=GRAMMARS[".tsx"])
JAVASCRIPT = replace(TSX, name="javascript")
JAVA = Language(
    name="java",
    grammar=GRAMMARS[".java"],
    comment="//",
    functions=frozenset({"method_declaration", "constructor_declaration", "compact_constructor_declaration"}),
    blocks=frozenset({"block", "constructor_body", "switch_block_statement_group"}),
    strings=frozenset({"string_literal", "character_literal"}),
    test_item=re.compile(rb"@(Parameterized|Repeated)?Test\b"),
    nothing=";",
    trap="if (true) throw new Error();",
)

BY_EXTENSION = {
    ".py": PYTHON,
    ".rs": RUST,
    ".java": JAVA,
    ".tsx": TSX,
    **dict.fromkeys((".ts", ".mts", ".cts"), TYPESCRIPT),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), JAVASCRIPT),
}

_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|__mocks__|benches|node_modules)/")
_TEST_FILE = re.compile(
    r"test_.*\.py|.*_tests?\.(py|rs)|conftest\.py|tests?\.\w+|.*\.(test|spec|d)\.\w+|.*(Tests?|[a-z]IT)\.java"
)


def language_of(path: str) -> Language | None:
    return BY_EXTENSION.get(posixpath.splitext(path)[1])


def is_test_file(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path) or _TEST_FILE.fullmatch(posixpath.basename(path)))
