"""`--since` and `--until` as people type them, in local time."""

import re
from datetime import date, datetime, timedelta

from sidemeter.errors import SidemeterError
from sidemeter.units import FOREVER, local, millis, parse_span, start_of

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FORMS = "today, yesterday, monday, week, month, 7d, 90m, 2027-01, 2027-01-31 or '2027-01-31 14:00'"


def parse_period(since: str | None, until: str | None, now: int) -> tuple[int, int]:
    """A named day or month is included whole at either end."""
    first = _bounds(since, "--since", now)[0] if since else 0
    last = _bounds(until, "--until", now)[1] if until else FOREVER
    if first >= last:
        raise SidemeterError(f"--since {since} is not before --until {until}")
    return first, last


def check_day(typed: str, now: int) -> None:
    first, last = _bounds(typed, "DAY", now)
    if first == last:
        raise SidemeterError(f"{typed!r} is a moment, not a day; for the time since, write --since {typed}")


def _bounds(typed: str, option: str, now: int) -> tuple[int, int]:
    text = typed.strip().lower().removeprefix("this ").removesuffix(" ago")
    try:
        if days := _days(text, local(now).date()):
            return start_of(days[0]), start_of(days[1])
        if text == "now" or not re.match(r"\d{4}-", text):
            moment = now if text == "now" else now - parse_span(text)
        else:
            moment = millis(datetime.fromisoformat(text.upper()))
    except (ValueError, OverflowError) as error:
        raise SidemeterError(f"{option}: cannot read {typed!r}; write it like {_FORMS}") from error
    return moment, moment


def _days(text: str, today: date) -> tuple[date, date] | None:
    """The first day that `text` names, and the day after the last."""
    if text == "week":
        monday = today - timedelta(today.weekday())
        return monday, monday + timedelta(7)
    if text == "month" or re.fullmatch(r"\d{4}-\d\d?", text):
        first = today.replace(day=1) if text == "month" else date(int(text[:4]), int(text[5:]), 1)
        return first, (first + timedelta(31)).replace(day=1)
    if text in ("today", "yesterday"):
        day = today - timedelta(text == "yesterday")
    elif text in _WEEKDAYS:
        day = today - timedelta((today.weekday() - _WEEKDAYS.index(text)) % 7)
    elif numbers := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    ):
        day = date(*map(int, numbers.groups()))
    else:
        return None
    return day, day + timedelta(1)
