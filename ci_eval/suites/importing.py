"""Turns other tools' and benchmarks' files into ours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from ci_eval.cache import write_atomically
from ci_eval.errors import ConfigError

_CODEGEN = "ci_eval.suites.codegen.importers"
# Each module has `convert(source, out)`, which gives an `Imported`.
IMPORTERS = {
    "bird": f"{_CODEGEN}.bird",
    "humaneval": f"{_CODEGEN}.humaneval",
    "humaneval-infilling": f"{_CODEGEN}.humaneval",
    "logs": f"{_CODEGEN}.logs",
    "mbpp": f"{_CODEGEN}.mbpp",
    "multipl-e": f"{_CODEGEN}.multipl_e",
    "promptfoo": f"{_CODEGEN}.promptfoo",
    "skill-evals": "ci_eval.suites.agent.skill_evals",
    "spider": f"{_CODEGEN}.spider",
}


@dataclass(frozen=True)
class Imported:
    files: Mapping[Path, str | bytes]
    messages: list[str]  # what was written, what was left out, and what to do next


def import_file(format_name: str, source: Path, out: Path) -> list[str]:
    """Writes nothing unless it can write all, and replaces no file. Returns what to tell the user."""
    from ci_eval.config.section import suggest

    if format_name.lower() not in IMPORTERS:
        raise ConfigError(f"the format `{format_name}` is unknown; {suggest(format_name, IMPORTERS)}")
    try:
        imported: Imported = import_module(IMPORTERS[format_name.lower()]).convert(source, out)
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename or source}: {error.strerror}; check the path") from error
    if taken := [path for path in imported.files if path.exists()]:
        raise ConfigError(f"{taken[0]} exists; remove it, or give another name with --out")
    for path, data in imported.files.items():
        write_atomically(path, data if isinstance(data, bytes) else data.encode(errors="replace"))
    return imported.messages
