"""Keeps known secrets, and the passwords in URLs, out of text."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)

MASK = "***"
# A shorter key is a placeholder such as "EMPTY", which may well stand in an answer.
SHORTEST_KEY = 8
_LOGIN = re.compile(r"(?<=://)([^/\s]*)@")
TELLING_PART = 16  # characters of a secret that no other text has by chance
_ENV_FILE = re.compile(r"(^|/)\.env[^/]*$|\.env$")
_KEY_FILE = re.compile(
    r"(^|/)(\.(npmrc|netrc|pypirc|git-credentials)|id_(rsa|ecdsa|ed25519)|[^/]*key[^/]*\.pem|[^/]*\.(key|p12|pfx)"
    r"|[^/]*(cred(ential)?s|secrets?|service[_-]account)\b[^/]*\.(json|ya?ml|toml|ini))$",
    re.IGNORECASE,
)
_AMONG_TESTS = re.compile(r"(^|/)(tests?|fixtures|testdata)/")
_REFERENCE = re.compile("\0([0-9a-f]+)\0")  # JSON has no bare NUL


def without_logins(text: str) -> str:
    """Every URL in it loses its user and password."""
    return _LOGIN.sub("", text)


def logins_in(text: str) -> Iterator[str]:
    """The secret of each URL in it: the password, or a token that stands alone. Also as HTTP would send it."""
    for login in map(unquote, _LOGIN.findall(text)):
        user, _, password = login.partition(":")
        # GitHub's tokens go in the user's place, before a fixed password.
        yield user if password in ("", "x-oauth-basic") else password
        yield base64.b64encode(f"{user}:{password}".encode()).decode()


@dataclass(frozen=True)
class Secrets:
    spellings: tuple[str, ...] = field(default=(), repr=False)  # the longest first, as one may hold another

    @classmethod
    def of(cls, values: Iterable[str]) -> Secrets:
        """Each as it stands, and as JSON, a URL and base64 spell it."""
        found: set[str] = set()
        for value in filter(None, map(str.strip, values)):
            found |= {value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")}
            if len(value) >= SHORTEST_KEY:
                found.add(base64.b64encode(value.encode(errors="replace")).decode().rstrip("="))
        return cls(tuple(sorted(found, key=lambda each: (-len(each), each))))

    def mask(self, text: str, shortest: int = SHORTEST_KEY) -> str:
        for spelling in self.spellings:
            if len(spelling) >= shortest:
                text = text.replace(spelling, MASK)
        # A long text may have been cut in the middle of one.
        for spelling in (each for each in self.spellings if len(each) > TELLING_PART):
            if spelling[:TELLING_PART] in text or spelling[-TELLING_PART:] in text:
                sizes = range(len(spelling) - 1, TELLING_PART - 1, -1)
                for part in (part for size in sizes for part in (spelling[:size], spelling[-size:])):
                    text = text.replace(part, MASK)
        return text

    def conceal(self, json_text: str) -> str:
        """For storage. A short secret may be a word, and to mask that in a test's name or in a reply would alter
        results. So it gives way to a reference, which `reveal` resolves where the secret is known."""
        text = self.mask(json_text, TELLING_PART)
        if present := [each for each in self._short_spellings if each in text]:
            return re.sub("|".join(map(re.escape, present)), lambda found: f"\0{self._references[found[0]]}\0", text)
        return text

    def reveal(self, concealed: str) -> str:
        """Raises `KeyError` if it refers to a secret that is not among these."""
        if "\0" not in concealed:
            return concealed
        spellings = {reference: spelling for spelling, reference in self._references.items()}
        return _REFERENCE.sub(lambda found: spellings[found[1]], concealed)

    @cached_property
    def _short_spellings(self) -> list[str]:
        return [each for each in self.spellings if SHORTEST_KEY <= len(each) < TELLING_PART]

    @cached_property
    def _references(self) -> dict[str, str]:
        """By a hash for passwords, since a short one could be guessed from a fast hash."""
        return {
            each: hashlib.scrypt(each.encode(errors="replace"), salt=b"ci-eval", n=2**14, r=8, p=1, dklen=8).hex()
            for each in self._short_spellings
        }

    def mask_record(self, record: M) -> M:
        return record.model_validate(self._mask_value(record.model_dump())) if self.spellings else record

    def _mask_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._mask_value(name): self._mask_value(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._mask_value, value))
        return self.mask(value) if type(value) is str else value


def may_hold_secrets(path: str) -> bool:
    """By its name. The keys that lie among tests are made for them."""
    return bool(_ENV_FILE.search(path) or (_KEY_FILE.search(path) and not _AMONG_TESTS.search(path)))
