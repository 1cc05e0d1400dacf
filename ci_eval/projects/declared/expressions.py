"""The `${{ }}` of a workflow, as far as they can be known without running it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ci_eval.toolchains.declared import table

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_PORT = re.compile(r"job\.services\.[\w-]+\.ports\[['\"]?(\d+)['\"]?\]")


class Context:
    """That of a job's first run on Linux."""

    def __init__(self, job: Mapping[str, Any]) -> None:
        self.matrix = _first_run(table(job, "strategy", "matrix"))
        self.env: dict[str, str] = {}

    def fill_in(self, text: str) -> str | None:
        """None if a part of it is unknown."""
        parts = [self._value(part) if index % 2 else part for index, part in enumerate(_EXPRESSION.split(text))]
        return None if None in parts else "".join(map(str, parts))

    def fill_in_known(self, text: str) -> str:
        """Without the parts that are unknown."""
        return _EXPRESSION.sub(lambda each: self.fill_in(each[0]) or "", text)

    def may_hold(self, condition: Any) -> bool:
        return not isinstance(condition, str) or _is_true(self._value(_EXPRESSION.sub(r"\1", condition))) is not False

    def _value(self, expression: str) -> str | None:
        """It has only `||`, `&&`, `==` and `!=`, with no brackets."""
        value: str | None = None
        for alternative in expression.split("||"):
            values = list(map(self._compared, alternative.split("&&")))
            value = next((each for each in values if _is_true(each) is False), None if None in values else values[-1])
            # A secret is never there, so its fallback is taken.
            if _is_true(value) or (value is None and not re.fullmatch(r"\s*(secrets|vars)\.\w+\s*", alternative)):
                break
        return value

    def _compared(self, term: str) -> str | None:
        left, *rest = re.split(r"(==|!=)", term, maxsplit=1)
        if not rest:
            return self._single(left.strip())
        one, other = self._single(left.strip()), self._single(rest[1].strip())
        return None if one is None or other is None else str((one == other) == (rest[0] == "==")).lower()

    def _single(self, term: str) -> str | None:
        if literal := re.fullmatch(r"'([^']*)'|(true|false|[\d.]+)", term) or _PORT.fullmatch(term):
            return literal[literal.lastindex or 0]
        if re.fullmatch(r"matrix(\.[\w-]+)+", term):
            *outer, name = term.split(".")[1:]
            return value if isinstance(value := table(self.matrix, *outer).get(name, ""), str) else None
        return {"runner.os": "Linux", **{f"env.{name}": value for name, value in self.env.items()}}.get(term)


def _is_true(value: str | None) -> bool | None:
    return None if value is None else value not in ("", "false", "0")


def _first_run(matrix: Mapping[str, Any]) -> dict[str, Any]:
    axes = {name: each for name, each in matrix.items() if isinstance(each, list) and each}
    extras = list(map(table, axes.pop("include", ())))
    axes.pop("exclude", None)
    run = {name: min(values, key=lambda each: "ubuntu" not in str(each)) for name, values in axes.items()}
    for extra in extras if axes else extras[:1]:
        if all(extra[name] == run[name] for name in axes if name in extra):
            run |= extra
    return run
