"""One case, as its author writes it."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from ci_eval.config.section import Options
from ci_eval.suites.codegen.options import Identifier

# {"$file": "path"} stands for that file's contents.
FILE_KEY = "$file"


class PairEntry(Options):
    """One input, with what is expected. The prompt never sees either."""

    input: Any = None
    """The function's one argument. For SQL, a database's file or a script that fills one."""
    args: tuple[Any, ...] | None = None
    """In place of `input`, any number of arguments."""
    expected: Any = None
    """The right value. For SQL, a list of rows."""


class CaseEntry(PairEntry):
    """One case of a codegen suite.

    A YAML or JSON file holds a list of cases, and a `.jsonl` file one on each line. A `.csv` or `.tsv` file has a
    header of field names. There, `vars`, `input`, `args`, `expected` and `pairs` hold JSON, and an empty cell leaves
    its field out.

    `{$file: path}` can stand for any value. The path is looked up beside the cases file, then beside the config. A
    `.json` or `.yml` file is parsed, unless the field holds text.
    """

    id: str = Field(min_length=1, max_length=200)
    """No two cases may share one. The prompt sees it."""
    name: str = ""
    """The prompt sees it."""
    description: str = ""
    """The prompt sees it."""
    tags: tuple[str, ...] = ()
    """The report breaks the scores down by the 20 commonest. The prompt sees them."""
    must_pass: bool = False
    """A confirmed break of this case blocks the change, whatever the other cases do."""

    vars: dict[str, Any] = {}
    """Variables for the prompt, each under its own name."""
    pairs: tuple[PairEntry, ...] = ()
    """Several inputs, each with what is expected, and each in a fresh process."""

    csv_sample: str | None = None
    """A few rows, for the prompt."""
    desired_schema: Any = None
    """The output's JSON Schema, for the prompt and the `schema` scorer."""
    csv_full: str | None = None
    """The function gets {"data": csv_full}. The prompt never sees it."""
    expected_json_out: Any = None
    """What is expected for `csv_full`: a value, or its JSON text."""

    function: Identifier | None = None
    """In place of the suite's."""
    starter: str = ""
    """Code that the reply adds to or continues, such as imports and a signature."""
    suffix: str | None = None
    """Code that follows the reply, which then fills the gap after `starter`."""
    test: str = ""
    """In Python, a pytest file that imports the code as `solution`. Otherwise code that follows the reply's, and
    must run to its end. It always counts, besides the suite's scorers."""
    ordered: bool | None = None
    """Whether the order of a query's rows counts. By default it does if `reference` has an ORDER BY."""
    compare_as: Literal["spider", "bird"] | None = None
    """Compare a query's rows as that benchmark's own judge does."""
    reference: str = ""
    """A known good answer, which must pass. Where nothing is `expected`, its output is."""
