"""Rust."""

import re

from ci_eval.languages.base import Language

RUST = Language(
    name="rust",
    suffixes=(".rs",),
    family="rust",
    grammar=("tree_sitter_rust", "language"),
    comment="//",
    functions=frozenset({"function_item"}),
    blocks=frozenset({"block"}),
    strings=frozenset({"string_literal", "raw_string_literal", "char_literal"}),
    test_file=re.compile(r".*_tests?\.rs"),
    test_item=re.compile(rb"#\[(cfg\((all\(|any\()?test\b|(\w+::)*(test|bench|rstest)\b)"),
    nothing="",
    stub="todo!()",
    trap="if true { panic!() };",
)

DIALECTS = (RUST,)
