"""What tox's default environment installs and sets."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ci_eval.toolchains.declared import table, texts
from ci_eval.toolchains.pytest.manifest import Manifest

# Such as `django42: Django~=4.2`, which holds for some environments only.
_CONDITION = re.compile(r"[\w!{},.\s-]+:\s+")
_ROOT = re.compile(r"\{(toxinidir|tox_root)\}")
# These serve tox's own installer and coverage, or are fixed for the sake of repeatable runs.
_NOT_FOR_TESTS = re.compile(r"(COV|PIP_|UV_|VIRTUALENV).*|PYTHON(HASHSEED|DONTWRITEBYTECODE|DEVMODE)|PATH|HOME|TMPDIR")


@dataclass(frozen=True)
class ToxEnvironment:
    requirements: list[str]
    sometimes: list[str]  # those of some environments only, without their versions
    extras: list[str]
    groups: list[str]
    variables: dict[str, str]


def read_tox(manifest: Manifest) -> ToxEnvironment:
    ini = manifest.ini("tox.ini", "testenv") or manifest.ini("setup.cfg", "testenv")
    toml = table(manifest.toml("tox.toml") or table(manifest.pyproject, "tool", "tox"), "env_run_base")

    def lines(key: str) -> list[str]:
        written = [*ini.get(key, "").splitlines(), *texts(toml.get(key))]
        return [text for line in written if (text := re.sub(r"(^|\s)#.*", "", line).strip())]

    # The groups of some environments only often hold versions that exclude each other.
    always = (line for line in lines("dependency_groups") if not _CONDITION.match(line))
    groups = [name for line in always for name in re.findall(r"[\w.-]+", line)]
    extras = [name for line in lines("extras") for name in re.findall(r"[\w.-]+", _CONDITION.sub("", line))]

    requirements, sometimes = [], []
    for line in (_ROOT.sub(".", each).replace("{/}", "/") for each in lines("deps")):
        if condition := _CONDITION.match(line):
            sometimes += re.findall(r"^[A-Za-z][\w.-]*(?=$|[\s\[<>=~!;])", line[condition.end() :])
        elif line.startswith("-r"):
            requirements += manifest.listed(line[2:].strip())
        elif line[0].isalnum() and "{" not in line:
            requirements.append(line)
    pairs = [re.split(r"\s*=\s*", line, maxsplit=1) for line in (*lines("setenv"), *lines("set_env")) if "=" in line]
    variables = {
        name: _ROOT.sub("${CI_EVAL_ROOT}", value)
        for name, value in (*pairs, *table(toml, "set_env").items())
        if isinstance(value, str) and name.isidentifier() and not _NOT_FOR_TESTS.fullmatch(name)
        if "{" not in _ROOT.sub("", value) and "\0" not in value
    }
    return ToxEnvironment(requirements, sometimes, extras, groups, variables)
