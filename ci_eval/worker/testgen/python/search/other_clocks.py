"""Shows the project another time, which tells a test that depends on the clock from one that only lets it be read."""

from __future__ import annotations

import datetime
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_NAMES = ("time", "monotonic", "perf_counter")
# Those of the module `time` that take the present unless they are given another moment.
AT_A_MOMENT = ("localtime", "gmtime", "ctime", "asctime", "strftime")
# A clock's first reading, and its step to the next. One jumps by days. The others stand still, from 2001 to 2099, and
# between them fall on every day of the week, in every month and in every second hour of the day.
PACES = ((1e9, 200_003.7), *((1e9 + number * (3_257 * 86_400 + 7_207.25), 0.0) for number in range(12)))


@contextmanager
def other_clock(modules: Iterable[ModuleType], start: float, step: float) -> Iterator[None]:
    """In the globals of these modules alone, so other libraries and our own limits keep the real one."""
    read = itertools.count(start, step).__next__
    clocks: dict[str, Any] = dict.fromkeys(_NAMES, read)
    clocks |= dict.fromkeys((f"{name}_ns" for name in _NAMES), lambda: int(read() * 1e9))
    clocks |= _at_moments(read)
    others: dict[int, Any] = {}
    for module, members in ((time, clocks), (datetime, _calendars(read))):
        others[id(module)] = copy = ModuleType(module.__name__)
        vars(copy).update(vars(module) | members)
        others |= {id(getattr(module, name)): member for name, member in members.items()}
    replaced = [(vars(each), name, real) for each in modules for name, real in vars(each).items() if id(real) in others]
    try:
        for space, name, real in replaced:
            space[name] = others[id(real)]
        yield
    finally:
        for space, name, real in replaced:
            space[name] = real


def _at_moments(read: Callable[[], float]) -> dict[str, Any]:
    def in_seconds(real: Callable[[float], Any]) -> Callable[..., Any]:
        return lambda seconds=None: real(read() if seconds is None else seconds)

    return {name: in_seconds(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")} | {
        "asctime": lambda moment=None: time.asctime(moment or time.localtime(read())),
        "strftime": lambda form, moment=None: time.strftime(form, moment or time.localtime(read())),
    }


def _calendars(read: Callable[[], float]) -> dict[str, type]:
    class LikeBase(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, cls.__mro__[1])

    def now(tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(read(), tz)

    members: dict[type, dict[str, Any]] = {
        datetime.date: {"today": lambda: now().date()},
        datetime.datetime: {"now": now, "today": now, "utcnow": now},
    }
    return {
        real.__name__: LikeBase(real.__name__, (real,), {name: staticmethod(each) for name, each in own.items()})
        for real, own in members.items()
    }
