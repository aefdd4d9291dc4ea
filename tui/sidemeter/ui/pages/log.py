"""The state of the sources, present faults, and past alerts and stops."""

from typing import Any

from sidemeter.layout import Line, facts, wrapped
from sidemeter.reports.log import Entry, log
from sidemeter.reports.misses import Miss
from sidemeter.reports.requests import requests_table
from sidemeter.reports.table import Table
from sidemeter.request import Request
from sidemeter.store.sums import Query
from sidemeter.ui.pages.page import Look, Page, PeriodPage
from sidemeter.ui.pages.requests import RequestPage, misses_table
from sidemeter.units import MINUTE, clock_time

_STATES = {"live": "live", "quiet": "quiet for over two minutes", "off": "never heard from", "failed": "✗ failed"}
_AROUND = 5 * MINUTE


class LogPage(PeriodPage):
    title, listing = "Log", "alerts and stops"

    def lines(self, look: Look) -> list[Line]:
        sources = [(name.capitalize(), _STATES[state]) for name, state in look.snapshot.health]
        return [
            *wrapped(f"Sources now; alerts and stops, {self.period}", look.width, "title"),
            *facts(sources, look.width),
        ]

    def table(self, look: Look) -> Table[Entry]:
        return log(look.reader, self.query(look.now).since, look.now, look.snapshot.problems)

    def opened(self, row: Entry) -> Page:
        return _EntryPage(row)


class _EntryPage(Page):
    def __init__(self, entry: Entry) -> None:
        self._entry, self.thread, self.copyable = entry, entry.thread, entry.thread or entry.text
        self.title = entry.kind.replace("_", " ")
        self.listing = "misses then" if entry.kind.startswith("miss") else "its requests then"

    def lines(self, look: Look) -> list[Line]:
        entry = self._entry
        lines = [*wrapped(clock_time(entry.at, look.now), look.width, "title"), *wrapped(entry.text, look.width)]
        if entry.kind.startswith("miss"):
            lines += wrapped("That was known then; the list has what is known now.", look.width, "dim")
        return lines

    def table(self, look: Look) -> Table[Any] | None:
        then = Query(self._entry.at - _AROUND, self._entry.at + MINUTE)
        then = then.narrowed(thread=[self.thread]) if self.thread else then
        if self._entry.kind.startswith("miss"):
            return misses_table(look, then)
        with look.reader.database.transaction():
            return requests_table(list(look.reader.newest_requests(then))) if self.thread else None

    def opened(self, row: Miss | Request) -> Page:
        return RequestPage(row.request if isinstance(row, Miss) else row)
