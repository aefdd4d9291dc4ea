"""Time is whole milliseconds since the epoch and money is whole nano-dollars. Here they meet people."""

import re
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
FOREVER = 2**62
DOLLAR = 10**9
BYTES_A_TOKEN = 4
"""For estimates."""

Clock = Callable[[], int]

_SPANS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SPAN = r"(\d{1,6}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) *"


def now() -> int:
    return time.time_ns() // 1_000_000


def millis(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def local(at: int) -> datetime:
    return datetime.fromtimestamp(at / 1000)


def iso_time(at: int) -> str:
    text = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(at // SECOND))  # a third of the time of `datetime`'s
    return f"{text[:-2]}:{text[-2:]}"


def start_of(day: date) -> int:
    """Local midnight. Days are never stepped by 24 hours, which daylight saving would break."""
    return millis(datetime(day.year, day.month, day.day))


def day_of(at: int) -> range:
    """The local day that holds a moment."""
    day = local(at).date()
    return range(start_of(day), start_of(day + timedelta(1)))


def nanos(usd: float) -> int:
    return round(usd * DOLLAR)


def usd(cost: int) -> float:
    """To the nearest micro-dollar."""
    return (cost + 500) // 1000 / 10**6


def parse_span(text: str) -> int:
    """Read `90s`, `5 min` or `1h30m`."""
    typed = text.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})+", typed):
        raise ValueError(f"{text!r} is not a length of time; write it like 90s, 5m, 2h or 7d")
    return round(sum(float(count) * _SPANS[unit[0]] for count, unit in re.findall(_SPAN, typed)))


def amount(cost: int, estimated: bool = False) -> str:
    """Dollars without the sign. A cost under a cent keeps a third digit, so that it never reads as free."""
    if 0 < cost < DOLLAR // 2000:
        return "<.001"
    return f"{'~' * estimated}{cost / DOLLAR:,.{3 if 0 < cost < DOLLAR // 100 else 2}f}"


def money(cost: int, estimated: bool = False) -> str:
    return f"{'~' if estimated else ''}${amount(cost)}".replace("$<", "<$0")


def short_money(cost: int) -> str:
    """In five cells, for a graph's scale."""
    return f"${cost / DOLLAR:.2f}" if cost < 9.995 * DOLLAR else f"${tokens(round(cost / DOLLAR))}"


def tokens(count: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.{1 if count < 9.95 * size else 0}f}{suffix}"
    return str(count)


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    # Neither end is claimed unless it is reached.
    return "<1%" if 0 < share < 0.005 else "99%" if 0.99 < share < 1 else f"{share:.0%}"


def span(length: int) -> str:
    seconds = max(0, length) // SECOND
    if seconds < 60:
        return f"{seconds}s"
    if seconds < 3600:
        return f"{seconds // 60}m{seconds % 60:02}".removesuffix("00")
    if seconds < 2 * 86400:
        return f"{seconds // 3600}h{seconds // 60 % 60:02}".removesuffix("00")
    return f"{seconds // 86400}d"


def countdown(left: int) -> str:
    return f"{left // MINUTE}:{left // SECOND % 60:02}" if left < HOUR else span(left)


def clock_time(at: int, seen_from: int) -> str:
    """`14:30` for today, with the weekday or date for other days."""
    moment = local(at)
    days = abs((moment.date() - local(seen_from).date()).days)
    if days > 300:
        return moment.strftime("%Y-%m-%d %H:%M")
    return moment.strftime("%H:%M" if days == 0 else "%a %H:%M" if days < 7 else "%b %d %H:%M")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
