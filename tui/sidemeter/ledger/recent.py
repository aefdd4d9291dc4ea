"""Spend in the last few minutes, and rates."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sidemeter.ledger.tally import PULSE, Tally, total
from sidemeter.units import HOUR, MINUTE

RECENT = 10 * MINUTE
"""The window of every rate and hit rate. A lifetime figure would hide a fresh miss."""
_CLOCK_SKEW = MINUTE
_LEAST_MEASURED = MINUTE
"""A rate from less than this would be an extrapolation from seconds."""


class Recent(NamedTuple):
    tally: Tally = Tally()
    pulse: tuple[int, ...] = (0,) * (RECENT // MINUTE)


NOTHING = Recent()


def recent(pulses: Sequence[tuple[int, Tally]], now: int, before: Recent = NOTHING) -> Recent:
    """`before` is added to. It must be from the same pulse as `now`."""
    inside = [(slot, tally) for slot, tally in pulses if now - RECENT < slot <= now - now % PULSE + _CLOCK_SKEW]
    costs = list(before.pulse)
    for slot, tally in inside:
        costs[-1 - max(0, now - slot) // MINUTE] += tally.cost
    return Recent(total([before.tally, *(tally for _, tally in inside)]), tuple(costs))


def rate(cost: int, started: int, now: int) -> int | None:
    """Cost an hour over the recent window, or over the life so far of something younger."""
    measured = min(RECENT, now - started)
    return cost * HOUR // measured if measured >= _LEAST_MEASURED else None


def combined(parts: Iterable[Recent]) -> Recent:
    tallies, pulses = zip(NOTHING, *parts, strict=True)
    return Recent(total(tallies), tuple(map(sum, zip(*pulses, strict=True))))
