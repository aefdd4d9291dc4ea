"""A plan's windows, and who used each."""

from msgspec.structs import replace

from sidemeter.layout import Line, wrapped
from sidemeter.reports.cells import cost_text
from sidemeter.reports.limits import (
    ESTIMATE,
    NO_READINGS,
    Share,
    Standing,
    limits,
    shares_table,
    standing_lines,
    with_users,
)
from sidemeter.reports.table import Table
from sidemeter.store.sums import Query
from sidemeter.ui.pages.page import Look, Page, PeriodPage, with_bars
from sidemeter.ui.pages.spend import page_of
from sidemeter.units import clock_time, plural


class LimitsPage(PeriodPage):
    title, listing = "Limits", "windows"

    def lines(self, look: Look) -> list[Line]:
        return wrapped(f"Plan limits, {self.period}" if look.snapshot.limits else NO_READINGS, look.width, "title")

    def table(self, look: Look) -> Table[Standing]:
        found = limits(look.reader, self.query(look.now), look.now)
        return replace(found.present, rows=[*found.present.rows, *found.past.rows])

    def opened(self, row: Standing) -> Page:
        return WindowPage(row.window.last.window, row.window.last.account, row.name, None if row.is_present else row)


class WindowPage(Page):
    splits = ("session", "agent")

    def __init__(self, window: str, account: str, name: str, past: Standing | None = None) -> None:
        """The present window of that name, unless a past one is given."""
        self._which, self._past, self.title, self.listing = (window, account), past, f"{name} limit", "session"
        self._spending = Query()

    def lines(self, look: Look) -> list[Line]:
        if (standing := self._standing(look)) is None:
            return wrapped("This window has reset.", look.width, "dim")
        if standing.is_present:
            return [*standing_lines(standing, look.width, look.now), *wrapped(ESTIMATE, look.width, "dim")]
        window = standing.window
        hits = f", and was hit {plural(len(window.hits), 'time')}" if window.hits else ""
        text = f"{self.title} from {clock_time(window.start, look.now)}: it reached {window.peak:.0f}%{hits}"
        return [
            *wrapped(text, look.width, "title"),
            *wrapped(f"{cost_text(standing.spent, sign=True)} was spent here.", look.width),
        ]

    def table(self, look: Look) -> Table[Share] | None:
        if (standing := self._standing(look)) is None:
            return None
        self._spending = standing.spending
        return with_bars(shares_table(standing.agents if self.listing == "agent" else standing.sessions))

    def opened(self, row: Share) -> Page:
        return page_of(self.listing, row.key, row.name, self._spending)

    def _standing(self, look: Look) -> Standing | None:
        if self._past:
            with look.reader.database.transaction():
                return with_users(look.reader, self._past)
        present = limits(look.reader, Query(look.now), look.now).present.rows
        return next((row for row in present if (row.window.last.window, row.window.last.account) == self._which), None)
