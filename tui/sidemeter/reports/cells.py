"""Figures that appear in several tables, worded once."""

from collections.abc import Iterable

from sidemeter.ledger.limits import Outlook, limit_name, window_name
from sidemeter.ledger.snapshot import Cache, Row, Timetable
from sidemeter.ledger.tally import Tally
from sidemeter.request import Request
from sidemeter.units import amount, clock_time, countdown, money, plural, span


def cost_text(tally: Tally, sign: bool = False) -> str:
    """`~` marks a cost that rests on list prices, and `+?` one that leaves out requests whose cost is not known."""
    unknown = {"unpriced": tally.unpriced, "pending": tally.pending, "lost": tally.lost}
    left_out = next((word for word, count in unknown.items() if count), "")
    if left_out and not tally.cost:
        return left_out
    return (money if sign else amount)(tally.cost, bool(tally.estimated)) + "+?" * bool(left_out)


def extra_text(miss: Request) -> str:
    return f"+{amount(miss.miss_cost)}" if miss.basis != "unpriced" else "+?"


def warmth(cache: Cache, now: int) -> str:
    if cache.expires is None:
        return (
            "" if cache.wake_cost is None else f"{money(cache.wake_cost, estimated=True)} to wake if it has gone cold"
        )
    is_warm = cache.expires > now
    when = f"cold in {countdown(cache.expires - now)}" if is_warm else "cold"
    if cache.wake_cost is None:
        return when
    return f"{when}, {'then ' * is_warm}{money(cache.wake_cost, estimated=True)} to wake"


def limit_text(outlook: Outlook, among: Iterable[Outlook], now: int) -> str:
    limit = outlook.limit
    full = f" full by {clock_time(outlook.full_at, now)}," if outlook.full_at else ""
    resets = f" resets {clock_time(limit.resets, now)}" if limit.resets else ""
    return f"{limit_name(limit, (each.limit for each in among))} {limit.percent:.0f}%{full}{resets}".rstrip(",")


def situation(row: Row, now: int) -> str:
    """A row's state in a few plain words, with what it waits on and for how long."""
    if row.is_unseen:
        return "still spending, though its terminal has quit"
    waited = span(now - row.since)
    match row.state:
        case "idle":
            return f"idle {span(row.idle_for or 0)}, waiting on {row.detail}"
        case "tool":
            return f"{'busy' if row.busy else 'waiting'} on {row.detail} for {waited}"
        case "needs_you":
            return f"needs you: {row.detail}"
        case "waiting":
            return "waiting for your next prompt"
        case "limited":
            return _limit_hit(row, now)
        case "failed" if row.detail:
            return f"failed on {row.detail}"
        case "scheduled" if row.timetable:
            return _timetable(row.timetable, now)
    return row.state.replace("_", " ")


def _limit_hit(row: Row, now: int) -> str:
    limit = f"the {window_name(row.detail)} limit" if row.detail else "a plan limit"
    resets = f", resets {clock_time(row.resets, now)}" if row.resets else ""
    then = "carries on by itself" if row.continues else "will not carry on by itself"
    return f"hit {limit}{resets}; {then}"


def _timetable(times: Timetable, now: int) -> str:
    parts = [f"every {span(times.period)}" if times.period else "once"]
    if times.next_run:
        parts.append(f"next in {countdown(times.next_run - now)}" if times.next_run > now else "due now")
    return ", ".join([*parts, f"{plural(times.runs, 'run')} so far"])
