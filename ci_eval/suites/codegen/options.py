"""The keys of a `codegen` suite."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ci_eval.config.schema import SuiteOptions


def _identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError(f"`{name}` cannot be a function's name; give one such as `execute`")
    return name


def _package(name: str) -> str:
    if not name.strip() or name.lstrip().startswith("-"):
        raise ValueError(f"`{name}` is not a package; give a name with an optional version")
    return name


Identifier = Annotated[str, AfterValidator(_identifier)]
OneOrMore = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value, str | list[str]),
]


class CodegenOptions(SuiteOptions):
    """The model writes a function for each case, and the function is run on input that the model never saw."""

    kind: Literal["codegen"]
    model: OneOrMore
    """One of `models`, or several to compare."""
    prompt: OneOrMore | None = None
    """A template's path or its text, or several to compare. The default asks for CSV to be turned into JSON."""
    system: str | None = None
    """A template for the system message: its path or its text."""
    cases: OneOrMore
    """Paths or globs of YAML, JSON, JSON Lines or CSV files."""
    samples: int = Field(1, ge=1, le=1000, strict=True)
    """Replies for each case. More than one also gives pass@k."""
    language: Literal["python", "javascript"] = "python"
    function: Identifier = "execute"
    returns: Literal["result", "value"] = "result"
    """`result`: the function returns {"result": "<JSON text>"}. `value`: it returns the answer itself."""
    packages: tuple[Annotated[str, AfterValidator(_package)], ...] = ()
    """What the code may import, installed with pip or npm during set-up."""
    image: str | None = None
    timeout: float = Field(10, gt=0, le=3600)
    """Seconds for one call of the function, or one run of its tests."""
    scorers: tuple[dict[str, Any], ...] = ()
    """Each has a `type` and may have a `weight`. The default is `equals`."""
    pass_score: float = Field(1, gt=0, le=1)
    """The score at which a sample counts as passed."""
