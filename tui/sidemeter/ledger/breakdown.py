"""What a sum of requests paid for. The parts add up to its cost."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from sidemeter.ledger.prices import USUAL_RATES, Prices
from sidemeter.ledger.tally import Tally
from sidemeter.request import Usage

Purpose = Literal["misses", "rereading", "new_input", "output", "summaries", "unitemised"]

_LEAST_DAYS = 3


class Spent(NamedTuple):
    kind: str
    model: str
    tally: Tally


def by_purpose(
    sums: Iterable[Spent], lost: Mapping[tuple[str, str], int], prices: Prices, at: int
) -> dict[Purpose, int]:
    """Each model's cost is shared out at its list rates. A miss counts for its extra, and the rest is re-reading."""
    parts: dict[Purpose, int] = dict.fromkeys(get_args(Purpose), 0)
    for kind, model, tally in sums:
        extra = min(tally.miss_cost, tally.cost)
        rest = tally.cost - extra
        parts["misses"] += extra
        if kind in ("summary", "unitemised"):
            parts["summaries" if kind == "summary" else "unitemised"] += rest
            continue
        rates = prices.rates(Usage(model), at) or USUAL_RATES
        listed = rates.cost(tally.as_usage(model)) or 1
        output = min(rest, rates.cost(Usage(model, output=tally.output)) * tally.cost // listed)
        rereading = rates.cost(Usage(model, read=tally.read + lost.get((kind, model), 0))) * tally.cost // listed
        rereading = min(rest - output, rereading)
        parts["output"] += output
        parts["rereading"] += rereading
        parts["new_input"] += rest - output - rereading
    return parts


def usual_day(costs: Sequence[int]) -> int | None:
    """The median of the days with any spend, if there are enough."""
    ranked = sorted(filter(None, costs))
    if len(ranked) < _LEAST_DAYS:
        return None
    return (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) // 2
