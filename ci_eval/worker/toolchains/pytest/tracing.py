"""Notes which of the project's code an answer's tests use, so that a later commit can be shown to miss it."""

from __future__ import annotations

from importlib.machinery import SourceFileLoader
from types import SimpleNamespace
from typing import Any

from . import probes
from .effects import EffectWatcher
from .heap import Sources


class CodeTracer:
    """Make it in the warm process, before that imports the project. A fork's report includes that import."""

    def __init__(self, sources: Sources) -> None:
        self._fired = probes.install(SimpleNamespace())
        self._effects = EffectWatcher(sources, self._lose_track)
        self._is_complete = self._adds_probes = True
        self._probed: set[str] = set()
        self._loaded_plainly: set[str] = set()
        get_code = SourceFileLoader.get_code

        def probed_code(loader: Any, name: str) -> Any:
            if (path := sources.find(loader.path)) is None:
                return get_code(loader, name)
            # Another library's loader may compile the file in its own way.
            if not self._adds_probes or type(loader) is not SourceFileLoader:
                self._loaded_plainly.add(path)
                return get_code(loader, name)
            self._probed.add(path)
            return probes.compile_with_function_probes(loader.get_data(loader.path), path, loader.path)

        SourceFileLoader.get_code = probed_code  # type: ignore[method-assign,assignment]

    def end_import(self) -> None:
        self._adds_probes = False  # or each fork would compile anew what its tests import late
        self._effects.is_paused = True  # the warm process's own forks are no doing of the project

    def begin_tests(self) -> None:
        self._effects.is_paused = False

    def report(self) -> dict[str, list[str]] | None:
        """None if another process was started, as that may have run any code."""
        if not self._is_complete:
            return None
        read = self._effects.take().read | self._loaded_plainly
        return {"entered": sorted(self._fired.copy()), "probed": sorted(self._probed), "read": sorted(read)}

    def _lose_track(self) -> None:
        self._is_complete = False
