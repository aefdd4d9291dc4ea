"""The record of alerts and stops."""

from collections.abc import Mapping

from sidemeter.events import Stop
from sidemeter.layout import Line, wrapped
from sidemeter.request import Request
from sidemeter.store.reader import Reader
from sidemeter.units import DAY, MINUTE, SECOND, clock_time, money, plural

_MOST_LISTED = 500
_WAKES_WITHIN = 10 * SECOND
_LONGEST_REPLY = 10 * MINUTE


def log_lines(reader: Reader, now: int, width: int) -> list[Line]:
    """Alerts and stops of the last week, newest first."""
    with reader.database.transaction():
        alerts = reader.newest_alerts(now - 7 * DAY, _MOST_LISTED)
        stops = [stop for stop in reader.marks(Stop, None, now - 7 * DAY) if stop.step != "stopping"]
        titles = reader.threads.titles({stop.thread for stop in stops})
        wake_ups = {stop: _wake_up(reader, stop) for stop in stops if stop.wakes}
    items = [(alert.at, f"▲ {alert.message}") for alert in alerts]
    for stop in stops:
        name = titles[stop.thread]
        if stop.step == "stopped":
            items.append((stop.at, f"■ Stopped {name}: {stop.reason}{_cost_of(stop, wake_ups, now)}"))
        else:
            items.append((stop.at, f"✗ Could not stop {name}: {stop.reason}"))
    lines = wrapped(
        "Alerts and stops, last 7 days" if items else "No alerts or stops in the last 7 days.", width, "title"
    )
    for at, text in sorted(items, reverse=True):
        lines += wrapped(text, width, lead=f"{clock_time(at, now)} ")
    return lines


def _wake_up(reader: Reader, stop: Stop) -> Request | None:
    """The request that a stopped agent's parent made on being told."""
    for request in reader.requests.of(stop.wakes, stop.asked_at, stop.at + _LONGEST_REPLY):
        if request.carries_on and stop.asked_at <= request.started <= stop.at + _WAKES_WITHIN:
            return request
    return None


def _cost_of(stop: Stop, wake_ups: Mapping[Stop, Request | None], now: int) -> str:
    if not stop.asked_at:
        return ""
    if stop not in wake_ups:
        return ". The stop cost nothing"
    if (request := wake_ups[stop]) is None:
        return ". Its parent has made no request since" if now - stop.at < _LONGEST_REPLY else ". The stop cost nothing"
    cost = "an unpriced request" if request.basis == "unpriced" else money(request.cost, request.basis == "estimated")
    others = list(wake_ups.values()).count(request) - 1
    shared = f", shared with {plural(others, 'other stop')}" if others else ""
    return f". Waking its parent cost {cost}{shared}"
