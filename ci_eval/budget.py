"""The hard cap: reserve an attempt's worst case, send it, then settle what it really cost."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction

from ci_eval.errors import BudgetExhausted
from ci_eval.results import Cap, Spend

_UNITS = ("usd", "tokens", "calls")


@dataclass
class Reservation:
    """Charged in full unless `settle` is called, since a request that was cut off may still be billed."""

    charge: Spend

    def settle(self, actual: Spend) -> None:
        self.charge = actual


class Budget:
    """Shared by every thread of a run."""

    def __init__(self, cap: Cap) -> None:
        self.cap = cap
        self._started = time.monotonic()
        # Fractions, so that no order of additions can round its way past the cap.
        self._spent = dict.fromkeys(_UNITS, Fraction())
        self._held = dict.fromkeys(_UNITS, Fraction())
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._stop_reason = ""

    @property
    def spent(self) -> Spend:
        with self._changed:
            usd, tokens, calls = (self._spent[unit] for unit in _UNITS)
        return Spend(usd=float(usd), tokens=int(tokens), calls=int(calls), seconds=time.monotonic() - self._started)

    @property
    def seconds_left(self) -> float:
        """Infinite without a cap in minutes, and 0 once the run is stopped."""
        if self._stopped.is_set():
            return 0.0
        if self.cap.minutes is None:
            return math.inf
        return max(0.0, self.cap.minutes * 60 - (time.monotonic() - self._started))

    def stop(self, reason: str) -> None:
        """Refuse all further work."""
        with self._changed:
            self._stop_reason = self._stop_reason or reason
            self._stopped.set()
            self._changed.notify_all()

    def check(self) -> None:
        """Raise if the run was stopped or its time is up."""
        if self._stopped.is_set():
            raise BudgetExhausted(self._stop_reason)
        if self.seconds_left <= 0:
            raise BudgetExhausted(f"the cap of {self.cap.minutes:g} minutes was reached; raise `budget.minutes`")

    def sleep(self, seconds: float) -> None:
        """Wait, but no longer than the run lasts."""
        self._stopped.wait(min(seconds, self.seconds_left))
        self.check()

    @contextmanager
    def reserve(self, worst: Spend | Callable[[], Spend]) -> Iterator[Reservation]:
        """Hold `worst` for one attempt, waiting for attempts in flight if what they give back could make room.

        A function is asked again after each wait, as those attempts may have shown that the cost is higher.
        """
        with self._changed:
            while True:
                self.check()
                asked = _exact(most := worst() if callable(worst) else worst)
                if unit := self._exceeded(self._spent, asked):
                    limit = getattr(self.cap, unit)
                    shown = f"${limit:g}" if unit == "usd" else f"{limit:,} {unit}"
                    raise BudgetExhausted(f"the next call does not fit under the cap of {shown}; raise `budget.{unit}`")
                if not self._exceeded(self._spent, self._held, asked):
                    break
                self._changed.wait(min(self.seconds_left, 60))
            for unit in _UNITS:
                self._held[unit] += asked[unit]
        reservation = Reservation(most)
        try:
            yield reservation
        finally:
            charged = _exact(reservation.charge)
            with self._changed:
                for unit in _UNITS:
                    self._held[unit] -= asked[unit]
                    self._spent[unit] += charged[unit]
                self._changed.notify_all()

    def _exceeded(self, *amounts: dict[str, Fraction]) -> str | None:
        for unit in _UNITS:
            limit = getattr(self.cap, unit)
            if limit is not None and sum(amount[unit] for amount in amounts) > Fraction(str(limit)):
                return unit
        return None


def _exact(spend: Spend) -> dict[str, Fraction]:
    return {unit: Fraction(str(getattr(spend, unit))) for unit in _UNITS}
