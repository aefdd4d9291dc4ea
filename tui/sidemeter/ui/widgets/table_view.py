"""The one table: a heading, a cursor that follows its row's key, and only the rows in view laid out."""

from collections.abc import Callable, Sequence
from typing import Any

from textual import events
from textual.geometry import Size
from textual.message import Message

from sidemeter import layout
from sidemeter.layout import Grid, Line, styled, told_apart, width_of, wrapped
from sidemeter.reports.table import Column, Table
from sidemeter.ui.widgets.lines import LineView

_ROWS_MEASURED = 100
_EMPTY = Table[Any]((), str, (), ())


class TableView(LineView):
    class Highlighted(Message):
        """The cursor is on another row."""

    class Opened(Message):
        def __init__(self, row: Any) -> None:
            super().__init__()
            self.row = row

    class HeadingClicked(Message):
        def __init__(self, column: str) -> None:
            super().__init__()
            self.column = column

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.table, self.cursor, self.sorted_by, self.if_empty = _EMPTY, 0, "", ""
        self._now = 0
        self._aside: Callable[[Any], Line | None] = lambda _: None
        self._wanted: dict[str, int] = {}
        """The width of each column, by its title. It only grows, so that columns keep still."""
        self._grid = Grid((), (), 0)

    @property
    def selected(self) -> Any | None:
        return self.table.rows[self.cursor] if self.table.rows else None

    @property
    def selected_key(self) -> str:
        return self.table.key(self.selected) if self.table.rows else ""

    def forget_widths(self) -> None:
        self._wanted = {}

    def clear(self) -> None:
        self.forget_widths()
        self.cursor = 0
        self.show(_EMPTY, self._now)

    def show(
        self, table: Table[Any], now: int, select: str = "", aside: Callable[[Any], Line | None] | None = None
    ) -> None:
        """The cursor keeps its row, or goes to the key `select`. It skips a row with an `aside`, drawn as that line."""
        was, line = self.selected_key, self.cursor - self.scroll_offset.y
        is_first = not self.table.rows
        self.table, self._now, self._aside = table, now, aside or (lambda _: None)
        found = (index for index, row in enumerate(table.rows) if table.key(row) == (select or was))
        self.cursor = self._selectable(next(found, self.cursor), -1)
        self.virtual_size = Size(0, len(table.rows) + 1)
        if is_first:
            self._measure(table.rows[:_ROWS_MEASURED])
            line = self.size.height // 2
        if is_first or self.scroll_offset.y:  # in a scrolled list, the selected row keeps its line
            self._scroll(self.cursor - line)
        if select:
            self._reveal_cursor()
        self.redraw()
        if self.selected_key != was:
            self.post_message(self.Highlighted())

    def move(self, lines: int) -> None:
        was, self.cursor = self.cursor, self._selectable(self.cursor + lines, lines)
        self._reveal_cursor()
        self.redraw()
        if self.cursor != was:
            self.post_message(self.Highlighted())

    def activate(self) -> None:
        if self.table.rows:
            self.post_message(self.Opened(self.selected))

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        top, columns = self.scroll_offset.y, self.table.shown
        rows = self.table.rows[top : top + height - 1]
        self.highlighted_line = self.cursor - top + 1 if rows and self.cursor >= top else -1
        if not self.table.rows:
            return [line for text in self.if_empty.split("\n") for line in wrapped(text, width, "dim", lead=" ")]
        asides = list(map(self._aside, rows))
        plain_rows = [row for row, aside in zip(rows, asides, strict=True) if aside is None]
        cells = self._measure(plain_rows)
        wanted = [column.width or self._wanted[column.title] for column in columns]
        self._grid = grid = Grid([_shape(column, width) for column in columns], wanted, width - 1)
        for index, room in grid.widths.items():
            cells[index] = cells[index] if index in cells else self._cells(columns[index], plain_rows)
            if columns[index].least and room < wanted[index]:
                cells[index] = told_apart(cells[index], room)
        by_row = iter(zip(*(cells.get(index) or [[]] * len(plain_rows) for index in range(len(columns))), strict=True))
        titles = [styled(column.title, "title" if column.name == self.sorted_by != "" else "dim") for column in columns]
        lines = [grid.row(titles), *(grid.row(next(by_row)) if aside is None else aside for aside in asides)]
        return [[("▌" if y == self.highlighted_line else " ", "accent"), *line] for y, line in enumerate(lines)]

    def on_resize(self) -> None:
        top, lines = self.scroll_offset.y, self.size.height - 1
        if lines > 0 and not top <= self.cursor < top + lines:
            self._scroll(self.cursor - lines // 2)

    def on_click(self, event: events.Click) -> None:
        """A click selects a row, and a click on the selected row opens it."""
        if (spot := event.get_content_offset(self)) is None:
            return
        index = self.scroll_offset.y + spot.y - 1
        if spot.y == 0:
            self._click_heading(spot.x - 1)
        elif index == self.cursor:
            self.activate()
        elif index < len(self.table.rows):
            self.move(self._selectable(index, -1) - self.cursor)

    def _click_heading(self, x: int) -> None:
        for index, width in self._grid.widths.items():
            if 0 <= x < width and self.table.rows and (name := self.table.shown[index].name):
                self.post_message(self.HeadingClicked(name))
            x -= width + self._grid.gap

    def _selectable(self, index: int, direction: int) -> int:
        """An aside belongs to the row above it."""
        rows = self.table.rows
        index = max(0, min(len(rows) - 1, index))
        if rows and self._aside(rows[index]) is not None:
            return index + 1 if direction > 0 and index + 1 < len(rows) else index - 1
        return index

    def _reveal_cursor(self) -> None:
        lowest = self.cursor + 2 - max(2, self.size.height)
        self._scroll(min(self.cursor, max(self.scroll_offset.y, lowest)))

    def _scroll(self, top: int) -> None:
        self.scroll_to(y=max(0, top), animate=False, force=True)

    def _measure(self, rows: Sequence[Any]) -> dict[int, list[Line]]:
        """Returns the cells that it had to make."""
        rows = [row for row in rows if self._aside(row) is None]
        cells = {index: self._cells(column, rows) for index, column in enumerate(self.table.shown) if not column.width}
        for index, lines in cells.items():
            title = self.table.shown[index].title
            self._wanted[title] = max(self._wanted.get(title, 0), len(title), *map(width_of, lines))
        return cells

    def _cells(self, column: Column[Any], rows: Sequence[Any]) -> list[Line]:
        return [styled(cell) if isinstance(cell, str) else cell for cell in column.texts(rows, self._now)]


def _shape(column: Column[Any], width: int) -> layout.Column:
    """Names get their share of the width before any column that can be dropped."""
    shape = column.shape
    return shape._replace(least=max(shape.least, min(32, width * 2 // 5))) if shape.least and not shape.drop else shape
