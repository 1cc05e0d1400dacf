"""Whether a name is that of a model which genai-prices lists. Its own rules also take any name that starts alike."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import MatchLogic, ModelInfo

# What may stand around a name without making it another model's.
_PATH_REGION_AND_VENDOR = re.compile(r"\A(.*/)?((us|eu|apac|jp|au|ca|in|global|regional)\.)?([a-z]+\.)?")
_DATE_AND_VERSION = re.compile(
    r"([-@](\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d{3,4}|latest|default|(preview|exp)(-\d\d-\d\d)?)|-v\d+|(-\d)?:\d+)*[-@]?\Z"
)
_FINE_TUNING = re.compile(r"\A(ft:[^:]+):.*|(\.ft-).*")


def is_name_of(model: ModelInfo, name: str) -> bool:
    from genai_prices.types import ClauseRegex

    known = [model.id]
    for clause in _clauses(model.match):
        if not isinstance(clause, ClauseRegex):
            known += vars(clause).values()
        elif clause.regex.endswith("$") and re.fullmatch(clause.regex, name.lower()):
            return True
    return _bare(name) in map(_bare, known)


def _clauses(logic: MatchLogic) -> Iterator[MatchLogic]:
    inner = getattr(logic, "or_", None) or getattr(logic, "and_", None)
    yield from (clause for each in inner for clause in _clauses(each)) if inner else [logic]


def _bare(name: str) -> str:
    name = _FINE_TUNING.sub(r"\1\2", name.lower())
    return _DATE_AND_VERSION.sub("", _PATH_REGION_AND_VENDOR.sub("", name))
