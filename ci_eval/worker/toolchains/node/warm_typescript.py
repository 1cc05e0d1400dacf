"""The project's own TypeScript, kept running: its parser, and its checker of types."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..external.warm_process import WarmProcess

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Diagnostic:
    code: str
    file: str  # absolute, or empty
    text: str  # as tsc prints it


class WarmTypeScript:
    def __init__(self) -> None:
        self._parser = WarmProcess(["node", str(_FOLDER / "node_syntax.cjs")])
        self.checker = WarmProcess(["node", "--max-old-space-size=768", str(_FOLDER / "node_types.cjs")])

    @property
    def pids(self) -> list[int]:
        return self._parser.pids + self.checker.pids

    def syntax_error(self, path: str, intact: bytes) -> str:
        """Empty if the file parses, or if the project has no parser that accepts its intact text."""
        return str(self._parser.ask(json.dumps([f"./{path}", intact.decode(errors="replace")])) or "")

    def type_errors(self, calls: Sequence[Any], originals: Mapping[str, bytes]) -> list[Diagnostic] | None:
        """What those calls of tsc would report now. None if only they can tell."""
        intact = {str(Path(path).resolve()): data.decode("utf-8-sig", "replace") for path, data in originals.items()}
        found = self.checker.ask(json.dumps([calls, intact]))
        return None if found is None else [Diagnostic(**each) for each in found]
