"""Work on several threads, with results that do not depend on which thread ends first."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

from ci_eval.budget import Budget

T = TypeVar("T")
R = TypeVar("R")

# A cancelled GitHub job is killed about 7 s after its first signal, and the report is still to be written.
_GRACE_SECONDS = 2.0


def in_order(
    work: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    *,
    ahead: float = math.inf,
    budget: Budget | None = None,
    extra_items: Callable[[], int] = lambda: 0,
) -> Generator[R, None, None]:
    """Like `map`, at most `ahead` items before its reader. Closing it drops what has not begun.

    Soon after `budget` ends, it raises `BudgetExhausted` and leaves the threads that are still busy behind.
    `extra_items` is asked now and then how many items, in all, should get a thread of their own.
    """
    queued: SimpleQueue[tuple[Future[R], T] | None] = SimpleQueue()
    pending: deque[Future[R]] = deque()
    give_up, extra = math.inf, 0

    def serve(count: int | None = None) -> None:
        for future, item in islice(iter(queued.get, None), count):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)

    def next_result() -> R:
        nonlocal give_up, extra
        while not wait([pending[0]], 0.1).done:
            while extra < extra_items():
                threading.Thread(target=serve, args=(1,), daemon=True).start()
                extra += 1
            if budget and budget.seconds_left <= 0:
                give_up = min(give_up, time.monotonic() + _GRACE_SECONDS)
                if time.monotonic() > give_up:
                    budget.check()
        return pending.popleft().result()

    try:
        for number, item in enumerate(items):
            if number < threads:
                threading.Thread(target=serve, daemon=True).start()
            pending.append(Future())
            queued.put((pending[-1], item))
            if len(pending) >= ahead:
                yield next_result()
        while pending:
            yield next_result()
    except GeneratorExit:
        wait([future for future in pending if not future.cancel()])
        raise
    finally:
        for future in pending:
            future.cancel()
        for _ in range(threads + extra):
            queued.put(None)
