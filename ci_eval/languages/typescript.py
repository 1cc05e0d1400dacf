"""TypeScript and JavaScript."""

import re
from dataclasses import replace

from ci_eval.languages.base import Language

TYPESCRIPT = Language(
    name="typescript",
    suffixes=(".ts", ".mts", ".cts"),
    family="typescript",
    grammar=("tree_sitter_typescript", "language_typescript"),
    comment="//",
    functions=frozenset(
        {"function_declaration", "function_expression", "arrow_function", "method_definition"}
        | {"generator_function", "generator_function_declaration"}
    ),
    blocks=frozenset({"statement_block", "switch_case", "switch_default"}),
    strings=frozenset({"string", "template_string", "regex", "jsx_text"}),
    test_file=re.compile(r".*\.(test|spec|d|test-d|tst)\.\w+"),
    test_item=re.compile(rb"if \(import\.meta\.vitest\)"),
    nothing=";",
    trap="if (Date.now()) throw new Error();",
)
TSX = replace(TYPESCRIPT, suffixes=(".tsx",), grammar=("tree_sitter_typescript", "language_tsx"))
JAVASCRIPT = replace(TSX, name="javascript", suffixes=(".js", ".jsx", ".mjs", ".cjs"))

DIALECTS = (TYPESCRIPT, TSX, JAVASCRIPT)
