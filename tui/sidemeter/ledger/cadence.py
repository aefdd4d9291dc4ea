"""How often an agent's progress summaries go out, and what that comes to."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from sidemeter.events import Tick
from sidemeter.ledger.prices import Prices, Rates, to_nanos
from sidemeter.ledger.snapshot import Cadence
from sidemeter.request import LONG_LIFETIME, Request
from sidemeter.units import HOUR, SECOND

_INTERVALS_MEASURED = 8
_LONGEST_TIMER = 250 * SECOND  # the server can set 30 to 240 s; a longer gap is a pause
_SAME_SUMMARY = 5 * SECOND


class Summaries(NamedTuple):
    """An agent's latest."""

    starts: Sequence[int] = ()
    missed: Sequence[int] = ()
    """The starts of those that missed the cache."""
    last: Request | None = None


def cadence(calls: Summaries, ticks: Sequence[Tick], whole_costs: tuple[int, int] | None) -> Cadence:
    """From the latest calls and ticks, oldest first. Either is enough. `whole_costs` are of a hit and of a miss."""
    if ticks and ticks[-1].outcome == "off":
        return Cadence(mode="off")
    starts = sorted(calls.starts)
    sent = [tick for tick in ticks if tick.outcome in ("whole", "notes")]
    unseen = [
        tick.at
        for tick in sent
        if bisect_right(starts, tick.at - _SAME_SUMMARY) == bisect_left(starts, tick.at + _SAME_SUMMARY)
    ]
    skipped = tuple([tick for tick in ticks if tick.outcome == "skipped"])
    interval = _median_gap(sorted([*starts, *unseen, *(tick.at for tick in skipped)]))
    mode = _mode(calls.last, sent)
    call_cost = miss_cost = None
    if mode == "whole" and whole_costs:
        call_cost, miss_cost = whole_costs
    elif calls.last and calls.last.basis != "unpriced":
        call_cost = calls.last.cost
    return Cadence(
        calls=len(sent),
        interval=interval,
        mode=mode,
        call_cost=call_cost,
        hourly=hourly(call_cost, interval) if call_cost and interval else None,
        miss_cost=miss_cost,
        sent=(*starts, *unseen),
        missed=tuple(calls.missed),
        skipped=skipped,
    )


def _mode(last: Request | None, sent: Sequence[Tick]) -> Literal["", "whole", "notes"]:
    if sent:
        is_whole = sent[-1].outcome == "whole"
    elif last:
        is_whole = bool(last.lifetime or last.read or last.write)
    else:
        return ""
    return "whole" if is_whole else "notes"


def next_request_costs(work: Request, prices: Prices) -> tuple[int, int] | None:
    """Of sending this request's conversation again, on a hit and on a miss."""
    context = work.context
    rates = prices.rates_of(work)
    if rates is None:
        return None
    if work.lifetime == LONG_LIFETIME:
        return request_costs(context.prompt, rates, "1h")
    return request_costs(context.prompt, rates, "5m" if context.read or context.write else "input")


def request_costs(context: int, rates: Rates, written_as: str) -> tuple[int, int]:
    """Sending a whole conversation on a hit, and on a miss paid as `input`, `5m` or `1h`."""
    missed = {"input": rates.input, "5m": rates.write, "1h": rates.write_1h}[written_as]
    return to_nanos(context * rates.read), to_nanos(context * missed)


def hourly(call_cost: int, interval: int) -> int:
    return call_cost * HOUR // interval


def _median_gap(times: Sequence[int]) -> int | None:
    gaps = [later - earlier for earlier, later in pairwise(times) if SECOND < later - earlier < _LONGEST_TIMER]
    latest = sorted(gaps[-_INTERVALS_MEASURED:])
    return latest[(len(latest) - 1) // 2] if latest else None
