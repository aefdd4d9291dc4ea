"""How often an agent's progress summaries go out, and what that comes to."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from sidemeter.events import Tick, Usage
from sidemeter.ledger.cache import LONG_LIFETIME
from sidemeter.ledger.prices import Prices, Rates
from sidemeter.ledger.requests import Entry
from sidemeter.ledger.snapshot import Cadence
from sidemeter.units import HOUR, SECOND

_INTERVALS_MEASURED = 8
_LONGEST_TIMER = 250 * SECOND  # the server can set 30 to 240 s; a longer gap is a pause
_SAME_SUMMARY = 5 * SECOND


def cadence(
    count: int, summaries: Sequence[Entry], ticks: Sequence[Tick], work: Entry | None, prices: Prices
) -> Cadence:
    """From the latest summaries and ticks, oldest first. Either is enough."""
    if ticks and ticks[-1].outcome == "off":
        return Cadence(count, mode="off")
    starts = [entry.request.started for entry in summaries]
    sent = [tick for tick in ticks if tick.outcome in ("whole", "notes")]
    unseen = [tick.at for tick in sent if not any(abs(tick.at - start) < _SAME_SUMMARY for start in starts)]
    skipped = tuple(tick for tick in ticks if tick.outcome == "skipped")
    interval = _median_gap(sorted([*starts, *unseen, *(tick.at for tick in skipped)]))
    found = Cadence(
        max(count, len(sent)),
        interval,
        sent=(*starts, *unseen),
        missed=tuple(entry.request.started for entry in summaries if entry.miss),
        skipped=skipped,
    )
    if sent:
        found = found._replace(mode="whole" if sent[-1].outcome == "whole" else "notes")
    elif summaries:
        latest = summaries[-1]
        cached = latest.request.usage.read or latest.request.usage.write
        found = found._replace(mode="whole" if latest.lifetime or cached else "notes")

    if found.mode == "whole" and work and (costs := next_request_costs(work, prices)):
        found = found._replace(call_cost=costs[0], miss_cost=costs[1])
    elif summaries and summaries[-1].basis != "unpriced":
        found = found._replace(call_cost=summaries[-1].cost)
    return found._replace(hourly=hourly(found.call_cost, interval)) if found.call_cost and interval else found


def next_request_costs(work: Entry, prices: Prices) -> tuple[int, int] | None:
    """Of sending this request's conversation again, on a hit and on a miss."""
    context = work.request.context
    rates = prices.rates(context, work.request.at)
    written_as = "1h" if work.lifetime == LONG_LIFETIME else "5m" if context.read or context.write else "input"
    return request_costs(context.prompt, rates, written_as) if rates else None


def request_costs(context: int, rates: Rates, written_as: str) -> tuple[int, int]:
    """Sending a whole conversation on a hit, and on a miss paid as `input`, `5m` or `1h`."""
    nothing = Usage("")
    missed = {
        "input": replace(nothing, input=context),
        "5m": replace(nothing, write=context),
        "1h": replace(nothing, write=context, write_1h=context),
    }[written_as]
    return rates.cost(replace(nothing, read=context)), rates.cost(missed)


def hourly(call_cost: int, interval: int) -> int:
    return call_cost * HOUR // interval


def _median_gap(times: Sequence[int]) -> int | None:
    gaps = [later - earlier for earlier, later in pairwise(times) if SECOND < later - earlier < _LONGEST_TIMER]
    latest = sorted(gaps[-_INTERVALS_MEASURED:])
    return latest[(len(latest) - 1) // 2] if latest else None
