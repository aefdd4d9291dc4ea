"""The record of alerts and stops."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sidemeter.events import Stop
from sidemeter.layout import Role
from sidemeter.reports.table import TEXT, TIME, Column, Table
from sidemeter.request import Request
from sidemeter.store.reader import Reader
from sidemeter.units import MINUTE, SECOND, money, plural

_WAKES_WITHIN = 10 * SECOND
_LONGEST_REPLY = 10 * MINUTE


class Entry(NamedTuple):
    at: int
    kind: str
    """An alert's, or `stopped`, `not_stopped` or `fault`."""
    text: str
    thread: str = ""


_MARKS: dict[str, tuple[str, Role]] = {"stopped": ("■ ", "good"), "not_stopped": ("✗ ", "bad"), "fault": ("✗ ", "warn")}
_COLUMNS = (
    Column[Entry]("at", "TIME", TIME, lambda entry: entry.at),
    Column[Entry](
        "text",
        "WHAT HAPPENED",
        TEXT,
        lambda entry: entry.text,
        lambda entry: [_MARKS.get(entry.kind, ("▲ ", "bad")), (entry.text, "text")],
        least=12,
    ),
)


def log(reader: Reader, since: int, now: int, faults: Iterable[str] = ()) -> Table[Entry]:
    """Present faults, and then alerts and stops, newest first."""
    with reader.database.transaction():
        alerts = reader.newest_alerts(since, -1)
        stops = [stop for stop in reader.marks(Stop, None, since) if stop.step != "stopping"]
        titles = reader.threads.titles({stop.thread for stop in stops})
        wake_ups = {stop: _wake_up(reader, stop) for stop in stops if stop.wakes}
    entries = [Entry(alert.at, alert.kind, alert.message, alert.thread) for alert in alerts]
    for stop in stops:
        what = f"{titles[stop.thread]}: {stop.reason}"
        if stop.step == "stopped":
            entries.append(Entry(stop.at, "stopped", f"Stopped {what}{_cost_of(stop, wake_ups, now)}", stop.thread))
        else:
            entries.append(Entry(stop.at, "not_stopped", f"Could not stop {what}", stop.thread))
    rows = [*(Entry(now, "fault", fault) for fault in faults), *sorted(entries, reverse=True)]
    return Table(rows, _key, _COLUMNS, _COLUMNS)


def _key(entry: Entry) -> str:
    return entry.text if entry.kind == "fault" else f"{entry.at} {entry.kind} {entry.thread} {entry.text[:20]}"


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
