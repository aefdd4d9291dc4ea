"""What a thread is spending at present, as dollars an hour."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from sidemeter.units import HOUR, MINUTE

Payment = tuple[int, int, int]
"""A request's time, its cost, and how many of its prompt's tokens were not read from the cache."""

RATE_WINDOW = 5 * MINUTE
_LEAST_MEASURED = MINUTE
"""A rate from less than this would be an extrapolation from seconds."""
_LOAD_TOKENS = 10_000
_ONE_OFF_LOADS = 2
"""More in one window are a habit, and count."""


def rate(payments: Sequence[Payment], now: int) -> int | None:
    """The first payment in the window only starts the clock, so a cold start is left out."""
    inside = [payment for payment in payments if payment[0] > now - RATE_WINDOW]
    if len(inside) < 2 or now - inside[0][0] < _LEAST_MEASURED:
        return None
    times = [at for at, _, _ in inside]
    quiet_for = now - times[-1]
    if quiet_for > _LEAST_MEASURED and quiet_for > 2 * max(later - earlier for earlier, later in pairwise(times)):
        return None  # it has stopped making requests
    return _without_one_offs(inside[1:]) * HOUR // (now - times[0])


def sum_of_rates(rates: Iterable[int | None]) -> int | None:
    known = [each for each in rates if each is not None]
    return sum(known) if known else None


def _without_one_offs(payments: Sequence[Payment]) -> int:
    """The dearest loads of context, such as a miss or a large result, each count as the dearest other request."""
    loads = sorted([cost for _, cost, uncached in payments if uncached >= _LOAD_TOKENS], reverse=True)
    others = loads[_ONE_OFF_LOADS:] + [cost for _, cost, uncached in payments if uncached < _LOAD_TOKENS]
    usual = max(others, default=0)
    return sum(others) + sum(min(cost, usual) for cost in loads[:_ONE_OFF_LOADS])
