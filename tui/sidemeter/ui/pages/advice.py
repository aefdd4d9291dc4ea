"""What to change, and whom each change concerns."""

import re

from msgspec.structs import replace

from sidemeter.layout import Line, wrapped
from sidemeter.ledger.advice import Advice
from sidemeter.reports.advice import advice, gainers, paragraph
from sidemeter.reports.table import MONEY, TEXT, Column, Table
from sidemeter.ui.pages.page import Look, Page, PeriodPage, with_bars, without

_SNIPPET = re.compile(r'(".*) in settings\.json')
_OF_GAINERS = (
    Column[tuple[str, int]]("name", "CONCERNS", TEXT, lambda row: row[0], least=16),
    Column[tuple[str, int]]("saving_usd", "SAVING $", MONEY, lambda row: row[1]),
)


class AdvicePage(PeriodPage):
    title, listing, days = "Advice", "changes", 30

    def lines(self, look: Look) -> list[Line]:
        return wrapped(f"What each change alone would have saved, {self.period} (estimated)", look.width, "title")

    def table(self, look: Look) -> Table[Advice]:
        table = without(advice(look.reader, self.query(look.now), look.now), ("concerns", "setting", "side_effect"))
        return replace(
            table, shown=[replace(column, least=20) if column.type is TEXT else column for column in table.shown]
        )

    def opened(self, row: Advice) -> Page:
        return _ChangePage(row)


class _ChangePage(Page):
    listing, lines_come_first = "whom it concerns", True

    def __init__(self, change: Advice) -> None:
        self._change, self.title = change, change.title
        snippet = _SNIPPET.search(change.setting)
        self.copyable = snippet[1] if snippet else change.setting

    def lines(self, look: Look) -> list[Line]:
        return paragraph(self._change, look.width)

    def table(self, look: Look) -> Table[tuple[str, int]]:
        rows = [(name, self._change.savings[name]) for name in gainers(self._change)]
        return with_bars(Table(rows, lambda row: row[0], _OF_GAINERS, _OF_GAINERS), "saving_usd")
