"""The keys of a `codegen` suite."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ci_eval.config.section import OneOf
from ci_eval.suites.subjects import PromptedOptions

# Each module has a `LANGUAGE`.
CODE_LANGUAGES = {
    name: f"ci_eval.suites.codegen.languages.{name}"
    for name in ("python", "javascript", "typescript", "sql", "bash", "none")
}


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


class CodegenOptions(PromptedOptions):
    """The model writes a function, query or script for each case, which runs on input that it never saw."""

    kind: Literal["codegen"]
    model: OneOrMore
    """One of `models`, or several to compare."""
    prompt: OneOrMore | None = None
    """A file, a constant as `app.py:NAME`, or the text itself. Several make a grid. The default shows the case's
    fields. It sees them as variables, with `language`, `dialect` and `returns`."""
    system: str | None = None
    """The same, for the system message."""
    cases: OneOrMore
    """Paths or globs of the files of cases."""
    samples: int = Field(1, ge=1, le=1000, strict=True)
    """Replies for each case. Its score is their mean, and it passes only if all do. More than one also gives pass@k."""
    language: Annotated[str, OneOf(CODE_LANGUAGES.keys)] = "python"
    """`none` is for a product that runs its own code: the reply is then the answer."""
    dialect: Literal["sqlite", "postgresql", "duckdb"] = "sqlite"
    """For SQL, the engine that runs the queries."""
    columns: Literal["position", "any"] = "position"
    """For SQL: `any` lets a query's columns come in any order."""
    function: Identifier = "execute"
    """The function to call."""
    returns: Literal["result", "value"] = "result"
    """`result`: the function returns `{"result": "<JSON text>"}`. `value`: it returns the answer itself."""
    packages: tuple[Annotated[str, AfterValidator(_package)], ...] = ()
    """What the code may import, installed with pip or npm during set-up."""
    compiler_options: dict[str, Any] = {}
    """For TypeScript, as in tsconfig.json. A type error fails the case, unless you set `noCheck: true`."""
    image: str | None = None
    """The base image, in place of Python's or Node's."""
    timeout: float = Field(10, gt=0, le=3600)
    """Seconds for one call of the function, or one run of its tests."""
    scorers: tuple[dict[str, Any], ...] = ()
    """Each has a `type` and may have a `weight`. The default is `equals`."""
    pass_score: float = Field(1, gt=0, le=1)
    """The score at which a sample counts as passed."""

    MEASURING = frozenset(
        {"samples", "language", "returns", "packages", "image", "timeout", "pass_score", "compiler_options"}
        | {"dialect", "columns"}
    )
    NAMING = PromptedOptions.NAMING | {"cases", "scorers", "function"}
