"""The route with no shortcut: a new interpreter that runs the whole suite."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from .limits import TimeLimits
from .runner import PytestPlugin


def main() -> None:
    events, path = int(sys.argv[1]), sys.argv[2]
    os.set_inheritable(events, False)
    with open(path, encoding="utf-8") as file:
        order = json.load(file)
    stop_at, only = frozenset(order["stop_at"]), frozenset(order["only"])

    def drive(runner: PytestPlugin, items: list[Any]) -> None:
        runner.run_until([item for item in items if not only or runner.name(item) in only], stop_at)
        if order["timings"] is None:
            spaces = (
                object.__getattribute__(each, "__dict__") for each in list(sys.modules.values()) if _is_module(each)
            )
            files = {name for space in spaces if isinstance(name := space.get("__file__"), str)}
            runner.emit(loaded=sorted(map(os.path.realpath, files)))

    PytestPlugin(events, TimeLimits(order["timings"]), drive).main(order["arguments"])


def _is_module(thing: object) -> bool:
    return issubclass(type(thing), type(sys))


if __name__ == "__main__":
    main()
