"""One case, as its author writes it."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from ci_eval.config.section import Options
from ci_eval.suites.codegen.options import Identifier

# {"$file": "path"} stands for that file's contents.
FILE_KEY = "$file"


class PairEntry(Options):
    input: Any = None
    """The function's one argument. The prompt never sees it."""
    args: tuple[Any, ...] | None = None
    """In place of `input`, any number of arguments."""
    expected: Any = None


class CaseEntry(PairEntry):
    id: str = Field(min_length=1, max_length=200)
    name: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    must_pass: bool = False
    """A confirmed break of this case blocks the change, whatever the other cases do."""

    vars: dict[str, Any] = {}
    """Variables for the prompt."""
    pairs: tuple[PairEntry, ...] = ()
    """Several inputs, each with what is expected."""

    csv_sample: str | None = None
    desired_schema: Any = None
    csv_full: str | None = None
    """The function gets {"data": csv_full}. The prompt never sees it."""
    expected_json_out: Any = None
    """A value, or its JSON text."""

    function: Identifier | None = None
    """In place of the suite's."""
    starter: str = ""
    """Code that the reply adds to or continues, such as imports and a signature."""
    suffix: str | None = None
    """Code that follows the reply, which then fills the gap after `starter`."""
    test: str = ""
    """In Python, a pytest file that imports the code as `solution`. Otherwise code that follows the reply's."""
    ordered: bool | None = None
    """Whether the order of a query's rows counts. By default it does if `reference` has an ORDER BY."""
    compare_as: Literal["spider", "bird"] | None = None
    """Compare a query's rows as that benchmark's own judge does."""
    reference: str = ""
    """A known good answer, which must pass. Where nothing is `expected`, its output is."""
