"""What fills the context of each thread of a session."""

from sidemeter.layout import Line, styled, wrapped
from sidemeter.reports.context import ThreadContext, context_lines, contexts, find_session
from sidemeter.reports.table import COUNT, SHARE, TEXT, TOKENS, Column, Table
from sidemeter.ui.pages.page import Look, Page, with_bars

_Column = Column[ThreadContext]
_COLUMNS = (
    _Column("name", "AGENT", TEXT, lambda row: "main thread" if row.thread.is_main else row.thread.title, least=16),
    _Column("tokens", "HOLDS", TOKENS, lambda row: row.context.size),
    _Column("results", "TOOL RESULTS", TOKENS, lambda row: sum(row.context.results.values()), drop=3),
    _Column(
        "warnings",
        "WARNINGS",
        COUNT,
        lambda row: len(row.context.losses),
        lambda row: styled(str(len(row.context.losses)), "warn") if row.context.losses else "",
        drop=2,
    ),
    _Column(
        "compaction",
        "TO COMPACTION",
        SHARE,
        lambda row: row.context.size / row.context.compacts_at if row.context.compacts_at else None,
        drop=4,
    ),
)


class ContextPage(Page):
    title, listing = "Context", "tokens held now"

    def __init__(self, session: str = "", selected: str = "") -> None:
        """By default, of the latest session."""
        self._session, self.selected = session, selected

    def lines(self, look: Look) -> list[Line]:
        session = self._session or find_session(look.reader, None)
        with look.reader.database.transaction():
            name = look.reader.threads.titles([session])[session]
        return wrapped(f"{name}: what each request sends again", look.width, "title")

    def table(self, look: Look) -> Table[ThreadContext]:
        rows = contexts(look.reader, self._session or find_session(look.reader, None))
        return with_bars(Table(rows, lambda row: row.thread.key, _COLUMNS, _COLUMNS), "tokens")

    def opened(self, row: ThreadContext) -> Page:
        return _ThreadPage(row)


class _ThreadPage(Page):
    def __init__(self, row: ThreadContext) -> None:
        self._row, self.title, self.thread, self.copyable = row, row.thread.title, row.thread.key, row.thread.key

    def lines(self, look: Look) -> list[Line]:
        return context_lines([self._row], look.width)[:-1]
