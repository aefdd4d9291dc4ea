"""The explorer: any part of what is stored, why it cost what it did, and its split by any dimension."""

from datetime import date, timedelta
from typing import Any

from msgspec.structs import replace

from sidemeter.layout import Line, wrapped
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.reports.dimensions import column_of
from sidemeter.reports.misses import Miss
from sidemeter.reports.periods import parse_period
from sidemeter.reports.requests import requests_table, timeline_lines
from sidemeter.reports.spend import spend
from sidemeter.reports.spend_columns import SpendRow
from sidemeter.reports.table import Table
from sidemeter.reports.tools import ToolRow, tools
from sidemeter.reports.why import why, why_heading, why_lines
from sidemeter.request import Request
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.ui.pages.live import live_lines
from sidemeter.ui.pages.page import Look, Page, with_bars, without
from sidemeter.ui.pages.requests import RequestPage, misses_table
from sidemeter.ui.pages.tools import ToolPage
from sidemeter.units import HOUR, local, start_of

SPLITS = (
    *("session", "turn", "agent", "tool", "miss", "request", "day", "hour", "week", "month"),
    *("project", "branch", "agent-type", "skill", "model", "source", "account", "client"),
)
_CALENDAR = ("hour", "day", "week", "month")
_USUAL = {
    "": ("day", "week", "month", "project", "session"),
    "month": ("day", "project", "session", "tool"),
    "week": ("day", "project", "session", "tool"),
    "session": ("turn", "agent", "tool", "miss"),
    "turn": ("agent", "request", "tool", "miss"),
    "agent": ("request", "turn", "tool", "miss"),
}
_USUAL_ELSEWHERE = ("session", "hour", "tool", "miss")
_MOST_REQUESTS = 10_000
"""In one list. More are listed by the hour first."""


class SpendPage(Page):
    def __init__(self, title: str, query: Query, level: str = "", key: str = "", outer: Query | None = None) -> None:
        """It is the row `key` of the `outer` query's split by `level`."""
        self.title, self.query, self._level, self._key, self._outer = title, query, level, key, outer or Query()
        self.splits = _USUAL.get(level, _USUAL_ELSEWHERE)
        self.listing, self.copyable = self.splits[0], key
        threads = list(query.filters.get("thread", ()))
        self.is_whole_session = level == "session" and not threads
        if level == "agent" or self.is_whole_session:
            self.thread = key
        elif level == "session" and len(threads) == 1:
            self.thread = threads[0]

    def lines(self, look: Look) -> list[Line]:
        subject = self.title if self._level else "Everything stored"
        found = why(look.reader, self.query)
        heading, explained = why_heading(found, subject, look.width), why_lines(found, look.width, look.now)
        if not self.thread:
            return [*heading, *explained]
        with look.reader.database.transaction():
            steps = look.reader.steps_of(self.query.narrowed(thread=[self.thread]))
        timeline = timeline_lines(steps, look.width, 2, look.now)
        if timeline and self.is_whole_session:
            timeline = [*wrapped("Its main thread, request by request", look.width, "dim"), *timeline]
        return [*heading, *timeline, *explained, *live_lines(look, self.thread)]

    def table(self, look: Look) -> Table[Any]:
        if self.listing == "request":
            with look.reader.database.transaction():
                if look.reader.sums.total(self.query).requests <= _MOST_REQUESTS:
                    return requests_table(list(look.reader.newest_requests(self.query)))
            self.listing = "hour"
        if self.listing == "miss":
            return misses_table(look, self.query)
        if self.listing == "tool":
            return with_bars(tools(look.reader, self.query).tools)
        table = spend(look.reader, self.listing, self.query)
        if self.listing in _CALENDAR:
            year = str(local(look.now).year)
            rows = [replace(row, name=_calendar_name(self.listing, row.key, year)) for row in reversed(table.rows)]
            table = replace(table, rows=rows)
        is_one_session = bool(self.query.filters.keys() & {"session", "thread", "turn"})
        return with_bars(without(table, ("key", "share", "session") if is_one_session else ("key", "share")))

    def opened(self, row: SpendRow | Request | Miss | ToolRow) -> Page:
        if isinstance(row, Request | Miss):
            return RequestPage(row.request if isinstance(row, Miss) else row)
        if isinstance(row, ToolRow):
            return ToolPage(row, self.query)
        page = page_of(self.listing, row.key, row.name, self.query)
        if self.listing == "turn" and "thread" in self.query.filters:
            page.listing = "request"
        return page

    def stepped(self, steps: int) -> Page | None:
        if self._level not in ("day", "week", "month"):
            return None
        key = _stepped_key(self._level, self._key, steps)
        year = self._key[:4]
        name = _calendar_name(self._level, key, "" if year in self.title else year)
        page = page_of(self._level, key, name, Query(filters=self._outer.filters))
        page.listing = self.listing
        return page


def page_of(by: str, key: str, name: str, within: Query) -> SpendPage:
    if by in _CALENDAR:
        since, until = _bounds(by, key)
        query = within._replace(since=max(since, within.since), until=min(until, within.until))
    elif by == "model" and key == "unitemised":
        query = within.narrowed(kind=[key])
    else:
        query = within.narrowed(**{column_of(by): [key, ""] if key == "unknown" else [key]})
    return SpendPage(name, query, by, key, within)


def page_of_row(reader: Reader, session: Session, row: Row, is_whole_session: bool) -> SpendPage:
    """For a row of the live tree."""
    if is_whole_session:
        hosts = {each.session for each in (row, *session.rows)}  # teammates in panes have sessions of their own
        page = SpendPage(row.shown_name, Query().narrowed(session=hosts), "session", row.key)
        page.listing = "agent" if session.rows else "turn"
    elif row.kind == "workflow":
        agents = [each.key for each in session.descendants(row.key)]
        page = SpendPage(row.shown_name, Query().narrowed(thread=agents), "agent", row.key)
        page.listing, page.splits = "agent", _USUAL["turn"]
    elif row.kind == "schedule":
        with reader.database.explained():
            runs = Query().narrowed(session=[row.session], turn=list(reader.turn_times(row.key)))
        page = SpendPage(row.shown_name, runs, "agent", row.key)
        page.listing = "turn"
    else:
        page = page_of("agent", row.key, row.shown_name, Query())
        page.listing = "turn" if row.kind == "session" else "request"
    return page


def _bounds(unit: str, key: str) -> tuple[int, int]:
    if unit == "hour":
        since, _ = parse_period(key, None, 0)
        return since, since + HOUR
    if unit == "week":
        monday = date.fromisoformat(key)
        return start_of(monday), start_of(monday + timedelta(7))
    return parse_period(key, key, 0)


def _stepped_key(unit: str, key: str, steps: int) -> str:
    if unit == "month":
        year, month = divmod(int(key[:4]) * 12 + int(key[5:]) - 1 + steps, 12)
        return f"{year}-{month + 1:02}"
    return str(date.fromisoformat(key) + timedelta(steps * (7 if unit == "week" else 1)))


def _calendar_name(unit: str, key: str, unsaid_year: str) -> str:
    if unit == "month":
        return f"{date.fromisoformat(key + '-01'):%B %Y}"
    day = date.fromisoformat(key[:10])
    name = f"{day.day} {day:%b}" if key[:4] == unsaid_year else f"{day.day} {day:%b %Y}"
    return f"Week of {name}" if unit == "week" else f"{day:%a} {name}{key[10:]}"
