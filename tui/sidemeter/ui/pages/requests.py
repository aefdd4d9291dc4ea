"""One request or miss, among the requests around it; and the list of misses."""

from itertools import islice

from sidemeter.layout import Line, wrapped
from sidemeter.reports.misses import Miss, by_cause, misses
from sidemeter.reports.requests import miss_lines, request_lines, requests_table
from sidemeter.reports.table import Table, as_lines
from sidemeter.request import Request
from sidemeter.store.sums import Query
from sidemeter.ui.pages.page import Look, Page, PeriodPage, with_bars, without
from sidemeter.units import MINUTE, local, money, plural

_NEIGHBOURS = 12


class RequestPage(Page):
    listing, lines_come_first = "requests around it", True

    def __init__(self, request: Request) -> None:
        self.request, self.thread, self.selected = request, request.thread, request.key
        self.title = f"{'miss' if request.miss_cause else 'request'} at {local(request.at):%H:%M:%S}"
        self.copyable = request.request_id or request.key

    def lines(self, look: Look) -> list[Line]:
        if miss := self._miss(look):
            return miss_lines(miss, look.width, look.now)
        return request_lines(look.reader, self.request, look.width, look.now)

    def table(self, look: Look) -> Table[Request]:
        requests, at = look.reader.requests, self.request.at
        with look.reader.database.transaction():
            before = list(islice(requests.newest(self.thread, before=at), _NEIGHBOURS))
            after = list(islice(requests.of(self.thread, since=at), _NEIGHBOURS + 1))
        return requests_table([*reversed(before), *after])

    def opened(self, row: Request) -> Page:
        return _TokensPage(row) if row.key == self.request.key else RequestPage(row)

    def _miss(self, look: Look) -> Miss | None:
        """A later source can change a request's key and time, but not its tokens."""
        request = self.request
        if not request.miss_cause:
            return None
        near = misses(look.reader, Query(request.at - MINUTE, request.at + MINUTE).narrowed(thread=[self.thread])).rows
        same = [each for each in near if (each.request.read, each.request.write) == (request.read, request.write)]
        return min(same, key=lambda each: abs(each.request.at - request.at), default=None)


class _TokensPage(Page):
    title = "its tokens"

    def __init__(self, request: Request) -> None:
        self._request = request

    def lines(self, look: Look) -> list[Line]:
        return request_lines(look.reader, self._request, look.width, look.now)


class MissesPage(PeriodPage):
    title, listing = "Misses", "misses"

    def lines(self, look: Look) -> list[Line]:
        found = misses(look.reader, self.query(look.now))
        if not found.rows:
            return wrapped(f"No cache misses, {self.period}.", look.width, "good")
        extra = money(sum(miss.request.miss_cost for miss in found.rows))
        heading = f"{plural(len(found.rows), 'cache miss')} cost {extra} extra, {self.period}"
        causes = with_bars(by_cause(found), "miss_cost_usd")
        return [*wrapped(heading, look.width, "title"), *as_lines(causes, look.width, look.now)]

    def table(self, look: Look) -> Table[Miss]:
        return misses_table(look, self.query(look.now))

    def opened(self, row: Miss) -> Page:
        return RequestPage(row.request)


def misses_table(look: Look, query: Query) -> Table[Miss]:
    return without(misses(look.reader, query), ("remedy", "turn", "request", "changes"))
