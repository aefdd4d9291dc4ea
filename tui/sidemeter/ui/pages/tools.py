"""One tool's results, and the request that called for one of them."""

from sidemeter.layout import Line, facts, wrapped
from sidemeter.ledger.names import tool_name
from sidemeter.reports.requests import requests_table
from sidemeter.reports.table import Table
from sidemeter.reports.tools import ResultRow, ToolRow, results
from sidemeter.request import Request
from sidemeter.store.sums import Query
from sidemeter.store.tool_costs import ToolCosts
from sidemeter.ui.pages.page import Look, Page, without
from sidemeter.ui.pages.requests import RequestPage
from sidemeter.units import clock_time, money, plural, tokens


class ToolPage(Page):
    listing = "dearest results"

    def __init__(self, row: ToolRow, query: Query) -> None:
        self._row, self._query, self.title, self.copyable = row, query, row.name, row.key

    def lines(self, look: Look) -> list[Line]:
        sums = self._row.sums
        known = [
            ("Calls", f"{sums.calls:,}, of which {sums.failures:,} failed"),
            ("Results", f"about {tokens(sums.tokens)} tokens"),
            ("Writing", f"{money(sums.write_cost, True)}, to put them in the cache"),
            ("Re-reading", f"{money(sums.read_cost, True)}, in every later request"),
            ("Listed", "every large or dear result, and each agent's dearest other one in each quarter of an hour"),
        ]
        return [
            *wrapped(f"{self.title}: {money(sums.cost, True)} to keep in context", look.width, "title"),
            *facts(known, look.width),
        ]

    def table(self, look: Look) -> Table[ResultRow]:
        with look.reader.database.transaction():
            dearest = ToolCosts(look.reader).dearest(self._query, tool=self._row.key)
            return without(results(look.reader, dearest), ("tool", "turn"))

    def opened(self, row: ResultRow) -> Page:
        return ResultPage(row)


class ResultPage(Page):
    listing, lines_come_first = "the request that called it", True

    def __init__(self, row: ResultRow) -> None:
        self._row, self.thread, self.copyable = row, row.result.thread, row.result.id
        self.title = f"{tokens(row.result.tokens)} tokens"

    def lines(self, look: Look) -> list[Line]:
        result = self._row.result
        known = [
            ("When", clock_time(result.at, look.now)),
            ("Session", self._row.session_name),
            ("Agent", self._row.thread_name if result.thread != result.session else "main thread"),
            ("Size", f"about {tokens(result.tokens)} tokens, re-read {plural(result.rereads, 'time')}"),
            ("Turn", result.turn),
        ]
        heading = f"{tool_name(result.name)}: {money(result.cost, True)} to keep in context"
        return [*wrapped(heading, look.width, "title"), *facts(known, look.width)]

    def table(self, look: Look) -> Table[Request]:
        with look.reader.database.transaction():
            maker = ToolCosts(look.reader).maker_of(self._row.result)
        return requests_table([maker] if maker else [])

    def opened(self, row: Request) -> Page:
        return RequestPage(row)
