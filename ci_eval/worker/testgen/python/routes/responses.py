"""Reads a test client's response: for assertions, and for values that later requests may need."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..search.expressions import write_literal

_MAX_FACTS, _MAX_PHRASES, _MAX_TEXT = 8, 2, 120
_HANDLES = re.compile(r"(^|_)(id|uuid|code|slug|key|token|access|username)$", re.IGNORECASE)
DRAWN = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}|[\w-]{30}|\b1\d{9}")
SIGN_IN = re.compile(r"log_?in|sign_?in|authenticate", re.IGNORECASE)
DJANGO_DIALECTS = ("django", "rest_framework")


class Response:
    def __init__(self, response: Any, dialect: str) -> None:
        self.status: int = response.status_code
        self._location: str = response.headers.get("Location", "")
        self.sets_cookie = "Set-Cookie" in response.headers or bool(dialect in DJANGO_DIALECTS and response.cookies)
        self._json_source = "response.json" if dialect == "flask" else "response.json()"
        self._text_source = "response.text" if dialect in ("flask", "httpx") else "response.content.decode()"
        self.text, self._json = "", None
        with suppress(Exception):  # a stream, or no text
            self.text = eval(self._text_source, {"response": response})
            self._json = json.loads(self.text) if "json" in response.headers.get("Content-Type", "") else None

    @property
    def is_refusal(self) -> bool:
        """For want of credentials."""
        return self.status in (401, 403) or bool(SIGN_IN.search(self._location))

    def assertions(self, phrases: Iterable[str], is_stable: Callable[[str], bool]) -> list[str]:
        """That of the status first. `phrases` are the code's own, which a page may show."""

        def lasts(value: object) -> bool:
            text, year = str(value), datetime.date.today().year
            is_of_today = any(str(each) in text for each in (year - 1, year, year + 1))
            return len(text) <= _MAX_TEXT and is_stable(text) and not is_of_today and not DRAWN.search(text)

        found = [f"assert response.status_code == {self.status}"]
        if self._location and lasts(self._location):
            found.append(f'assert response.headers["Location"] == {write_literal(self._location)}')
        if self._json is not None:
            leaves = ((path, value) for path, value in _leaves(self._json) if lasts(value) and type(value) is not float)
            # A database server goes on counting after a rollback.
            leaves = (each for each in leaves if not (type(each[1]) is int and each[0].lower().endswith('id"]')))
            for path, value in islice(leaves, _MAX_FACTS):
                sign = "is" if value is None or type(value) is bool else "=="
                found.append(f"assert {self._json_source}{path} {sign} {write_literal(value)}")
        elif self.text and lasts(self.text) and not self._location:
            found.append(f"assert {self._text_source} == {write_literal(self.text)}")
        else:
            shown = [each for each in dict.fromkeys(phrases) if each in self.text and lasts(each)][:_MAX_PHRASES]
            shown += [each.strip() for each in re.findall(r"<title>([^<\n]+)<", self.text)[:1] if lasts(each)]
            found += [f"assert {write_literal(each)} in {self._text_source}" for each in shown]
        return found

    def handles(self) -> dict[str, str]:
        """The source of each value that names something or grants access, by its key."""
        found: dict[str, str] = {}
        for path, value in sorted(_leaves(self._json), key=lambda leaf: leaf[0].count("[")):
            key = path.rpartition("[")[2].strip('"]') if path else "id"
            if _HANDLES.search(key) and key.isidentifier() and type(value) in (str, int) and value:
                found.setdefault(key, self._json_source + path)
        return found


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list) or not value:
        yield path, value
    elif path.count("[") < 4:
        for key, inner in islice(value.items(), 30) if isinstance(value, dict) else enumerate(value[:1]):
            yield from _leaves(inner, f"{path}[{write_literal(key)}]")
