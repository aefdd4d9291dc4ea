"""Spend in the last few minutes, and rates."""

from collections.abc import Iterable
from typing import NamedTuple

from sidemeter.ledger.tally import STEP, Tally, total
from sidemeter.units import HOUR, MINUTE

RECENT = 10 * MINUTE
"""The window of every rate and hit rate. A lifetime figure would hide a fresh miss."""
CLOCK_SKEW = MINUTE
_LEAST_MEASURED = MINUTE
"""A rate from less than this would be an extrapolation from seconds."""


class Recent(NamedTuple):
    tally: Tally = Tally()
    by_minute: tuple[int, ...] = (0,) * (RECENT // MINUTE)


NOTHING = Recent()


def recent(steps: Iterable[tuple[int, Tally]], now: int) -> Recent:
    """From sums by the start of their step."""
    inside = [(start, tally) for start, tally in steps if now - RECENT < start <= now - now % STEP + CLOCK_SKEW]
    costs = list(NOTHING.by_minute)
    for start, tally in inside:
        costs[-1 - max(0, now - start) // MINUTE] += tally.cost
    return Recent(total(tally for _, tally in inside), tuple(costs))


def rate(cost: int, started: int, now: int) -> int | None:
    """Cost an hour over the recent window, or over the life so far of something younger."""
    measured = min(RECENT, now - started)
    return cost * HOUR // measured if measured >= _LEAST_MEASURED else None


def combined(parts: Iterable[Recent]) -> Recent:
    tallies, minutes = zip(NOTHING, *parts, strict=True)
    return Recent(total(tallies), tuple(map(sum, zip(*minutes, strict=True))))
