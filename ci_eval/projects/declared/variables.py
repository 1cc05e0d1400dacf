"""Chooses, of the variables that a project's files hold, those that its tests are given."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ci_eval.projects.declared.env_files import Files

# They steer the machine, an installer or a runner, which ci-eval does itself.
_OF_TOOLS = re.compile(
    r"PATH|HOME|PWD|SHELL|TERM|TMPDIR|USER|CI|\w*COLORS?|\w*_PROXY|LD_\w+|BASH_ENV|SSL_CERT_\w+|\w+_CA_\w+|VIRTUAL_ENV"
    r"|(CI_EVAL|PIP|UV|POETRY|NPM|YARN|PNPM|TOX|NOX|CARGO|RUSTUP|MAVEN|GRADLE|COVERAGE|CODECOV|COMPOSE|DOCKER|PYTEST)_\w+"
    r"|TOXENV|PYTHON\w+|RUST\w+|JAVA_\w+|NODE_(OPTIONS|PATH|VERSION)|GO(FLAGS|PATH|PROXY|OS|ARCH|CACHE|TOOLCHAIN|111\w+)",
    re.IGNORECASE,
)
# A runner or a project's own tests set these, unless they are set already.
_MODES = ("NODE_ENV", "DJANGO_SETTINGS_MODULE", "SPRING_PROFILES_ACTIVE", "APP_ENV", "FLASK_ENV", "ENV", "ENVIRONMENT")
_MADE_UP = "0123456789abcdef" * 4
_READING = re.compile(rb"""(environ\[|\b(env(\.(?!get)\w+)?|config)\()["']$""")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".go", ".java", ".kt", ".rs", ".properties", ".prisma")


class Code:
    """What the project's source says, as far as a search of its text tells."""

    def __init__(self, files: Files) -> None:
        self._text = b"\n".join(data for path, data in files.items() if path.endswith(_CODE))

    def has(self, pattern: str) -> bool:
        return re.search(pattern.encode(), self._text) is not None

    def names(self, variable: str) -> bool:
        return variable.encode() in self._text

    def requires(self, variable: str) -> bool:
        """Whether Python code reads it with no default."""
        reads = re.finditer(rb"""%b["'][\])](?! *=[^=])""" % re.escape(variable.encode()), self._text)
        return any(_READING.search(self._text[max(0, each.start() - 20) : each.start()]) for each in reads)


def usable(variables: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in variables.items() if re.fullmatch(r"[A-Za-z_][\w.-]*", name)}
    return {name: value for name, value in kept.items() if not _OF_TOOLS.fullmatch(name) and "\0" not in value}


def for_tests(variables: Mapping[str, str]) -> dict[str, str]:
    """Of those that are written for running the project."""
    kept = {name: value or stand_in(name) for name, value in usable(variables).items()}
    return {name: value for name, value in kept.items() if value and (name not in _MODES or "test" in value)}


def stand_in(name: str) -> str:
    """For a variable whose value is not committed. A secret that the project only signs with may be anything."""
    return _MADE_UP if re.search(r"(^|_)(SECRET(_KEY)?|SALT)$", name) and not re.search("CLIENT|API", name) else ""
