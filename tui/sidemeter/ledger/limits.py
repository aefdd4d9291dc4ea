"""A plan's limits: how fast each window is filling, and whether it will last. Only reported readings count."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from sidemeter.events import Limit
from sidemeter.ledger.names import folder_names
from sidemeter.ledger.tally import Tally
from sidemeter.request import CLAUDE_CODE
from sidemeter.units import DAY, DOLLAR, HOUR, MINUTE

LEAST_RISE = 2
"""Readings come in whole points, so a rise of one may be next to nothing."""
_WINDOW_NAMES = {"five_hour": "5h", "seven_day": "week", "spend_limit": "spend"}
_LENGTHS = {"five_hour": 5 * HOUR, "seven_day": 7 * DAY}
_LEAST_HISTORY = 1 / 6
"""Of the span that a pace is measured over."""
_SAME_RESET = 10 * MINUTE
_QUIET_GAP = 5 * MINUTE
_REQUESTS_FOR_A_READING = 3
_FAR_MORE = 3


class Outlook(NamedTuple):
    limit: Limit
    """The latest reading."""
    verdict: Literal["full", "fills", "lasts", "unknown"] = "unknown"
    pace: float | None = None
    """Points an hour."""
    full_at: int | None = None
    """Only where that is before the reset."""


def window_name(window: str) -> str:
    return _WINDOW_NAMES.get(window, window.replace("seven_day", "week").replace("_", " "))


def limit_name(limit: Limit, among: Iterable[Limit]) -> str:
    """With its account's name where its client has several, or else its client's unless that is the usual one."""
    name = window_name(limit.window)
    accounts = folder_names({limit.account, *(each.account for each in among if each.client == limit.client)})
    if limit.client != CLAUDE_CODE and len(accounts) == 1:
        return f"{limit.client} {name}"
    return f"{accounts[limit.account]} {name}".lstrip() if len(accounts) > 1 else name


def window_start(limit: Limit) -> int | None:
    length = next((length for name, length in _LENGTHS.items() if limit.window.startswith(name)), None)
    return limit.resets - length if limit.resets and length else None


def pace_span(window: str) -> int:
    """A longer window takes in a whole day, so that a busy hour is not projected through the night."""
    return 30 * MINUTE if window == "five_hour" else DAY


def is_same_window(one: Limit, other: Limit) -> bool:
    is_same_reset = abs((one.resets or 0) - (other.resets or 0)) <= _SAME_RESET
    return (one.account, one.window) == (other.account, other.window) and is_same_reset


def outlook(latest: Limit, recent: Sequence[Limit], now: int) -> Outlook:
    """`recent` are the readings that were reported within the pace's span, oldest first."""
    if latest.percent >= 100:
        return Outlook(latest, "full")
    span = pace_span(latest.window)
    first = next((each for each in recent if is_same_window(each, latest)), None)
    since = max(first.at, now - span) if first else now
    if first is None or min(latest.seen_at, now) - since < span * _LEAST_HISTORY:
        return Outlook(latest)
    rise, left = max(0, latest.percent - first.percent), 100 - latest.percent
    pace = rise * HOUR / (now - since)

    def full_at(risen: float) -> int:
        return now + round(left / risen * (now - since))

    if rise < LEAST_RISE:
        lasts_anyway = latest.resets and full_at(rise + 1) >= latest.resets
        return Outlook(latest, "lasts" if lasts_anyway else "unknown", pace)
    if latest.resets and full_at(rise) >= latest.resets:
        return Outlook(latest, "lasts", pace)
    return Outlook(latest, "fills", pace, full_at(rise))


def was_used_elsewhere(rise: float, gap: int, between: Tally, peak: float, in_window: Tally) -> bool:
    """Of a rise between two readings. It takes a request or two here to bring a reading after a quiet spell."""
    if not between.requests:
        return True
    if gap < _QUIET_GAP or between.requests > _REQUESTS_FOR_A_READING or between.cost >= DOLLAR:
        return False
    # What those would have added, going by the rest of the window.
    explained = between.cost * (peak - rise) / max(in_window.cost - between.cost, between.cost, 1)
    return rise > _FAR_MORE * explained
