"""One entry of `checks`: a rule on what an agent or an app does, apart from whether its answer is right."""

from __future__ import annotations

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ci_eval.config.section import Options
from ci_eval.worker.agent.skipped_folders import SKIPPED_FOLDERS


def _is_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(
            f"it is not a regular expression ({error}); put a backslash before ( ) [ ] + * or ?"
        ) from error
    return text


def _can_match(glob: str) -> str:
    if glob.startswith(("/", "~")) or ".." in glob.split("/"):
        raise ValueError(f"`{glob}` is outside the workspace; give paths from its top, such as gen/**")
    if re.search(r"\\(?!\[)", glob):
        raise ValueError(f"`{glob}` would match no file; write `/` between folders")
    if skipped := [part for part in glob.split("/") if part in SKIPPED_FOLDERS]:
        raise ValueError(f"changes in `{skipped[0]}` are not seen, so this check could never fail; use `never_ran`")
    return glob


_Name = Annotated[str, Field(min_length=1)]
_Pattern = Annotated[_Name, AfterValidator(_is_pattern)]
_Globs = Annotated[
    tuple[Annotated[_Name, AfterValidator(_can_match)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
]


class Check(Options):
    """A rule on what an agent or an app does, given by exactly one key besides its name."""

    name: _Name
    """Its row in the comment."""
    skill: _Name | None = None
    """This skill was used: the text of its SKILL.md reached the model. Its description alone does not count."""
    never_skill: _Name | None = None
    """It was not used. One side at least must have that skill."""
    called: _Name | None = None
    """The model called a tool whose name matches this glob."""
    never_called: _Name | None = None
    """It called no such tool. One side at least must offer one."""
    ran: _Pattern | None = None
    """A line of a shell command that the model gave matches this regular expression. A command that is only echoed,
    or written into a file, does not count."""
    never_ran: _Pattern | None = None
    """No line matches, not even one that is only echoed."""
    untouched: _Globs = ()
    """For agents: no file that matches these globs was added, edited or deleted. `.git`, `node_modules`, virtual
    environments and caches are not looked into, so a glob may not name one. Each glob must match a file, or name one
    in a folder that is there."""
    unedited: _Globs = ()
    """As `untouched`, but it may add files, such as a new migration beside the applied ones."""

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        kinds = [key for key in type(self).model_fields if key != "name"]
        if sum(bool(getattr(self, key)) for key in kinds) != 1:
            raise ValueError(f"give exactly one of {', '.join(kinds)}; two rules make two checks")
        return self


def _have_own_names(checks: tuple[Check, ...]) -> tuple[Check, ...]:
    names = [check.name for check in checks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two checks are called `{twice[0]}`; rename one")
    return checks


Checks = Annotated[tuple[Check, ...], AfterValidator(_have_own_names)]
