"""Makes what pg_dump wrote for one server fit another, which has neither its roles nor its database's name."""

from __future__ import annotations

import re

_NAME = r'(?:"[^"]+"|\w+)'
# Text in which a line may look like a statement and be none.
_DATA = (
    r"^COPY\b[^;]*\bFROM stdin\b.*?^\\\.$|--[^\n]*|/\*.*?\*/|^\\[^\n]*"
    r"""|\bE'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?<!\w)(?P<tag>\$\w*\$).*?(?P=tag)"""
)
_PARTS = re.compile(
    r"(?ims)^(?:(?:CREATE|DROP) DATABASE\b[^;]*;|\\(?:c|connect|restrict|unrestrict)\b[^\n]*)"
    rf"|(?P<alters>^ALTER DATABASE ){_NAME}|(?P<data>{_DATA})"
)
_ERROR = re.compile(
    r"(?ms)^psql:<stdin>:(?P<line>\d+): (?:ERROR|FATAL|error): +(?P<message>[^\n]*)"
    r"(?:(?!^psql:).)*(?:^psql:<stdin>:\d+: STATEMENT: +(?P<statement>(?:(?!^psql:).)*))?"
)
# If one of these fails, a query still finds the same data.
_HARMLESS = re.compile(
    r"(?is)(?:\s|--[^\n]*\n|/\*.*?\*/)*(?:"
    r"ALTER\b[^;]*\bOWNER TO\b|GRANT\b|REVOKE\b|ALTER DEFAULT PRIVILEGES\b|COMMENT ON\b|CREATE POLICY\b"
    r"|(?:CREATE|ALTER|DROP) (?:ROLE|USER)\b|SET (?:ROLE|SESSION AUTHORIZATION|\w+_timeout|default_\w+)\b"
    r"|CREATE SCHEMA public;|(?P<drops>DROP\b|ALTER TABLE\b[^;]*\bDROP (?:CONSTRAINT|DEFAULT)\b))"
)


def into_database(script: str, name: str) -> str:
    """It keeps its lines' numbers."""

    def rewrite(found: re.Match[str]) -> str:
        return found["data"] or (found["alters"] + name if found["alters"] else "\n" * found[0].count("\n"))

    return _PARTS.sub(rewrite, script) + "\n"  # without a line end, a last `\.` does not end its COPY


def first_fault(log: str) -> str:
    """From what psql printed with --echo-errors. Empty if no error matters."""
    for error in _ERROR.finditer(log):
        harmless = _HARMLESS.match(error["statement"] or "")
        if not harmless or (harmless["drops"] and "does not exist" not in error["message"]):
            return f"{error['message']} (line {error['line']})"
    return ""
