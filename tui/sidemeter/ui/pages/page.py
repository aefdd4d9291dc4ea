"""A place that can be gone to: some lines about it, and a list whose rows lead to other places."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from sidemeter.layout import Line, bar, styled
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.reports.table import TEXT, Column, Table
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.ui.listing import following
from sidemeter.units import DAY, day_of

R = TypeVar("R")

_PERIODS = (7, 30, 0, 1)
"""Days. Zero is all time."""
_BAR_WIDTH = 10


class Look(NamedTuple):
    """What a page is drawn from."""

    reader: Reader
    snapshot: Snapshot
    width: int
    """Of its lines."""

    @property
    def now(self) -> int:
        return self.snapshot.now


class Page:
    """The panel beside a list shows the lines of the page that its selected row leads to."""

    title = ""
    """Its step in the breadcrumb."""
    listing = ""
    """What its list holds."""
    splits: Sequence[str] = ()
    """The lists that it usually has, of which `listing` is one."""
    lines_come_first = False
    """Where room is short, its list gives way to its lines."""
    thread = ""
    """What a stop from here would stop."""
    is_whole_session = False
    """Its `thread` is a main thread that stands for all its agents too."""
    copyable = ""
    selected = ""
    """The key of the row that the cursor is on."""
    filter = ""

    def lines(self, look: Look) -> list[Line]:
        return []

    def table(self, look: Look) -> Table[Any] | None:
        return None

    def opened(self, row: Any) -> "Page | None":
        return None

    def stepped(self, steps: int) -> "Page | None":
        """The same for an earlier or a later period."""
        return None


class PeriodPage(Page):
    """One over the last so many days."""

    days = 7

    @property
    def period(self) -> str:
        return {0: "all time", 1: "today"}.get(self.days, f"last {self.days} days")

    def query(self, now: int) -> Query:
        return Query(day_of(now - (self.days - 1) * DAY).start if self.days else 0)

    def lengthen(self) -> None:
        self.days = following(_PERIODS, self.days)


def with_bars(table: Table[R], name: str = "cost_usd") -> Table[R]:
    """A bar after a column of money, so that the eye finds the largest."""
    place, column = next((place, column) for place, column in enumerate(table.shown) if column.name == name)
    largest = max((column.value(row) or 0 for row in table.rows), default=0) or 1
    bars = Column[R](
        "",
        "",
        TEXT,
        column.value,
        lambda row: styled(bar((column.value(row) or 0) / largest, _BAR_WIDTH), "accent"),
        drop=1,
        width=_BAR_WIDTH,
    )
    return replace(table, shown=[*table.shown[: place + 1], bars, *table.shown[place + 1 :]])


def without(table: Table[R], names: Collection[str]) -> Table[R]:
    return replace(table, shown=[column for column in table.shown if column.name not in names])
