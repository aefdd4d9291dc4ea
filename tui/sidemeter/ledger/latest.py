"""What the screen needs of a thread's latest requests."""

from collections.abc import Sequence
from typing import NamedTuple

from sidemeter.events import Tick
from sidemeter.ledger.cadence import Summaries, cadence, next_request_costs
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.rates import Payment
from sidemeter.ledger.snapshot import Cache, Cadence
from sidemeter.request import UNKNOWN_LIFETIME, WORK, Request


class Latest(NamedTuple):
    last_request: int = 0
    last_was_reported: bool = False
    unreported: Sequence[int] = ()
    """The times of the working requests since telemetry last had one."""
    model: str = ""
    cache: Cache | None = None
    cadence: Cadence = Cadence()
    payments: Sequence[Payment] = ()


def latest_of(
    tail: Sequence[Request],
    summaries: Summaries,
    ticks: Sequence[Tick],
    unreported: Sequence[int],
    prices: Prices,
) -> Latest:
    """Each is oldest first. `tail` reaches back to the last request that carried the conversation on."""
    costs, cache = None, None
    if tail and tail[0].carries_on:
        work = tail[0]
        costs = next_request_costs(work, prices)
        warm_cost, wake_cost = costs or (None, None)
        last_used = max(request.started for request in tail if request.lifetime)
        expires = None if work.lifetime == UNKNOWN_LIFETIME else last_used + work.lifetime
        cache = Cache(work.context.prompt, expires, wake_cost, work.lifetime_fell, warm_cost, work.lifetime)
    found = Latest(unreported=unreported, cache=cache, cadence=cadence(summaries, ticks, costs))
    if works := [request for request in tail if request.kind in WORK]:
        return found._replace(last_request=works[-1].at, last_was_reported=works[-1].is_reported, model=works[-1].model)
    return found
