"""Go."""

import re

from ci_eval.languages.base import Language

GO = Language(
    name="go",
    suffixes=(".go",),
    family="go",
    grammar=("tree_sitter_go", "language"),
    comment="//",
    functions=frozenset({"function_declaration", "method_declaration", "func_literal"}),
    blocks=frozenset({"statement_list"}),
    braces="block",
    strings=frozenset({"interpreted_string_literal", "raw_string_literal", "rune_literal"}),
    test_file=re.compile(r".*_test\.go"),
    test_item=re.compile(rb"func (Test|Benchmark|Fuzz)\w*\(\w+ \*testing\."),
    nothing="",
    stub='panic("not implemented")',
    trap='if true { panic("") };',
)

DIALECTS = (GO,)
