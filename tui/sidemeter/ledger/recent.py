"""Spend in the last few minutes."""

from collections.abc import Iterable
from typing import NamedTuple

from sidemeter.ledger.tally import STEP, Tally, total
from sidemeter.units import MINUTE

RECENT = 10 * MINUTE
"""The window of every hit rate. A lifetime figure would hide a fresh miss."""
CLOCK_SKEW = MINUTE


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


def combined(parts: Iterable[Recent]) -> Recent:
    tallies, minutes = zip(NOTHING, *parts, strict=True)
    return Recent(total(tallies), tuple(map(sum, zip(*minutes, strict=True))))
