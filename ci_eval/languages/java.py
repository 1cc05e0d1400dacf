"""Java."""

import re

from ci_eval.languages.base import Language

JAVA = Language(
    name="java",
    suffixes=(".java",),
    family="java",
    grammar=("tree_sitter_java", "language"),
    comment="//",
    functions=frozenset({"method_declaration", "constructor_declaration", "compact_constructor_declaration"}),
    blocks=frozenset({"block", "constructor_body", "switch_block_statement_group"}),
    strings=frozenset({"string_literal", "character_literal"}),
    test_file=re.compile(r".*(Tests?|[a-z]IT)\.java"),
    test_item=re.compile(rb"@(Parameterized|Repeated)?Test\b"),
    nothing=";",
    trap="if (true) throw new Error();",
    target_module="ci_eval.testgen.jvm.target",
)

DIALECTS = (JAVA,)
