"""What a thread is spending at present, as dollars an hour."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise

from sidemeter.units import HOUR, MINUTE

Payment = tuple[int, int, int, str]
"""A request's time, its cost, how many of its prompt's tokens were not read from the cache, and its turn."""

RATE_WINDOW = 5 * MINUTE
_LEAST_MEASURED = MINUTE
"""A rate from less than this would be an extrapolation from seconds."""
_LOAD_TOKENS = 10_000
_ONE_OFF_LOADS = 2
"""More in one window are a habit, and count."""


def rate(payments: Sequence[Payment], now: int) -> int | None:
    """The first payment in the window only starts the clock, so a cold start is left out."""
    inside = payments[bisect_left(payments, (now - RATE_WINDOW + 1,)) :]
    if len(inside) < 2 or now - inside[0][0] < _LEAST_MEASURED:
        return None
    quiet_for = now - inside[-1][0]
    if quiet_for > _LEAST_MEASURED and quiet_for > 2 * max(
        later[0] - earlier[0] for earlier, later in pairwise(inside)
    ):
        return None  # it has stopped making requests
    cost = _without_one_offs(inside)
    return None if cost is None else cost * HOUR // (now - inside[0][0])


def since_last_break(payments: Sequence[Payment]) -> Sequence[Payment]:
    """Time spent waiting for the next prompt is no part of the present pace."""
    for place in range(len(payments) - 1, 0, -1):
        (was_at, _, _, was_in), (at, _, _, turn) = payments[place - 1], payments[place]
        if turn != was_in and at - was_at >= _LEAST_MEASURED:
            return payments[place:]
    return payments


def sum_of_rates(rates: Iterable[int | None]) -> int | None:
    known = [each for each in rates if each is not None]
    return sum(known) if known else None


def _without_one_offs(payments: Sequence[Payment]) -> int | None:
    """Of all but the first. The dearest loads of context, such as a miss, each count as the dearest other request."""
    loads = sorted([cost for _, cost, uncached, _ in payments[1:] if uncached >= _LOAD_TOKENS], reverse=True)
    others = loads[_ONE_OFF_LOADS:] + [cost for _, cost, uncached, _ in payments[1:] if uncached < _LOAD_TOKENS]
    if not others:  # it makes nothing but loads, unless there was just the one
        return sum(loads) if len(loads) > 1 or payments[0][2] >= _LOAD_TOKENS else None
    return sum(others) + sum(min(cost, max(others)) for cost in loads[:_ONE_OFF_LOADS])
