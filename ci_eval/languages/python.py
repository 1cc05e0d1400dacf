"""Python."""

import re

from ci_eval.languages.base import Language

PYTHON = Language(
    name="python",
    suffixes=(".py",),
    family="python",
    grammar=("tree_sitter_python", "language"),
    comment="#",
    functions=frozenset({"function_definition"}),
    blocks=frozenset({"block"}),
    strings=frozenset({"string"}),
    test_file=re.compile(r"test_.*\.py|.*_tests?\.py|conftest\.py"),
    test_item=re.compile(rb"(async )?def test_|class \w+\([\w.]*TestCase\)"),
    nothing="pass",
    stub="raise NotImplementedError",
    trap="raise SystemError",
    target_module="ci_eval.testgen.python.target",
)

DIALECTS = (PYTHON,)
