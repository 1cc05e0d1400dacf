"""How every report writes its numbers."""

from __future__ import annotations

ABSENT = "–"


def percent(score: float | None) -> str:
    return ABSENT if score is None else f"{100 * score:.1f}%"


def signed(delta: float | None) -> str:
    """A difference of scores, in points."""
    if delta is None:
        return ABSENT
    return f"{100 * delta:+.1f}".replace("-", "−") if round(100 * delta, 1) else "0.0"


def with_interval(delta: float | None, interval: tuple[float, float] | None) -> str:
    return signed(delta) + (f" ({signed(interval[0])} to {signed(interval[1])})" if interval else "")


def points(drop: float) -> str:
    return plural(round(100 * drop, 1 if drop < 0.1 else 0), "point")


def plural(count: float, noun: str) -> str:
    return f"{count:,.15g} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min"
