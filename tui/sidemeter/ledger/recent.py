"""Spend in the last few minutes."""

from collections.abc import Iterable

from sidemeter.ledger.tally import STEP, Tally, total
from sidemeter.units import MINUTE

RECENT = 10 * MINUTE
"""The window of every hit rate. A lifetime figure would hide a fresh miss."""
CLOCK_SKEW = MINUTE


def recent(steps: Iterable[tuple[int, Tally]], now: int) -> Tally:
    """From sums by the start of their step."""
    earliest, latest = now - RECENT, now - now % STEP + CLOCK_SKEW
    return total([tally for start, tally in steps if earliest < start <= latest])
