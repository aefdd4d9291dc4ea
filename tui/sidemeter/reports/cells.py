"""Figures that appear in several tables, worded once."""

from sidemeter.events import Limit
from sidemeter.layout import Line, styled
from sidemeter.ledger.alerts import window_name
from sidemeter.ledger.tally import Tally
from sidemeter.units import amount, clock_time, money, percent

_POOR_HIT_RATE, _LOW_HIT_RATE = 0.5, 0.8


def cost_text(tally: Tally, sign: bool = False) -> str:
    """`~` marks a cost that rests on list prices, and `+?` one that leaves out unpriced requests."""
    if tally.unpriced and not tally.cost:
        return "unpriced"
    return (money if sign else amount)(tally.cost, bool(tally.estimated)) + "+?" * bool(tally.unpriced)


def hit_rate(tally: Tally) -> Line:
    rate = tally.hit_rate
    if rate is None:
        return styled("–", "dim")
    if not tally.misses:  # a cold start is low too, and is no fault
        return styled(percent(rate), "good" if rate >= _LOW_HIT_RATE else "text")
    return styled(f"▲{percent(rate)}", "bad" if rate < _POOR_HIT_RATE else "warn")


def limit_text(limit: Limit, now: int) -> str:
    resets = f" resets {clock_time(limit.resets, now)}" if limit.resets else ""
    return f"{window_name(limit.window)} {limit.percent:.0f}%{resets}"


def short_model(model: str) -> str:
    return model.removeprefix("claude-")
