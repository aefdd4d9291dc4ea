"""The one shape of every report: typed columns over rows that have keys. Text, JSON and CSV each render it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from sidemeter import layout
from sidemeter.layout import Cell, Line, wrapped
from sidemeter.units import SECOND, amount, clock_time, iso_time, percent, span, tokens, usd

R = TypeVar("R")
T = TypeVar("T")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")
_UNKNOWN = "–"


class Type(NamedTuple):
    """How a value reads, and what it is as data. None is a figure that is not known, in any type."""

    as_text: Callable[[Any], str]
    as_data: Callable[[Any], object] | None = None
    left: bool = False


def _listed(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{name}: {count}" for name, count in counts.items())


TEXT = Type(str, left=True)
FLAG = Type(lambda value: "yes" if value else "no", bool, left=True)
COUNT = Type("{:,}".format)
COUNTS = Type(_listed, dict, left=True)
NAMES = Type(", ".join, list, left=True)
TOKENS = Type(tokens)
MONEY = Type(amount, usd)
SHARE = Type(percent)
POINTS = Type("{:.0f}%".format, partial(round, ndigits=2))
"""A percentage of a plan's limit."""
TIME = Type(iso_time, iso_time, left=True)
"""Text shortens it, by how long ago it is."""
LENGTH = Type(span, lambda length: length // SECOND)


class Column(Struct, Generic[R], frozen=True):
    name: str
    """In JSON and CSV."""
    title: str
    type: Type
    value: Callable[[R], Any]
    cell: Callable[[R], Cell] | None = None
    """Where the text says more than the value does, such as that it is estimated."""
    drop: int = 0
    """Where width is short the highest goes first. Zero stays."""
    least: int = 0
    """If set, it may be cut down to this width before others are dropped."""
    width: int = 0
    """If set, it has this width whatever it holds, so that a live table keeps still."""

    @property
    def shape(self) -> layout.Column:
        return layout.Column(self.title, self.type.left, self.drop, self.least, self.width)

    def data(self, rows: Sequence[R]) -> list[object]:
        values, convert = map(self.value, rows), self.type.as_data
        return [None if value is None else convert(value) for value in values] if convert else list(values)

    def texts(self, rows: Sequence[R], now: int) -> list[Cell]:
        if self.cell:
            return list(map(self.cell, rows))
        convert = partial(clock_time, seen_from=now) if self.type is TIME else self.type.as_text
        return [_UNKNOWN if value is None else convert(value) for value in map(self.value, rows)]


class Table(Struct, Generic[R], frozen=True):
    rows: Sequence[R]
    key: Callable[[R], str]
    """Differs for each row, and stays the same from one reading to the next."""
    fields: Sequence[Column[R]]
    """What JSON and CSV give."""
    shown: Sequence[Column[R]]
    """What text gives."""
    total: R | None = None
    notes: Sequence[str] = ()


def records(columns: Sequence[Column[R]], rows: Sequence[R]) -> list[dict[str, object]]:
    names = [column.name for column in columns]
    return [dict(zip(names, values, strict=True)) for values in _by_row(column.data(rows) for column in columns)]


def as_records(table: Table[R]) -> list[dict[str, object]]:
    return records(table.fields, table.rows)


def as_csv(table: Table[R]) -> str:
    import csv
    import io

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(column.name for column in table.fields)
    writer.writerows(_by_row(_csv_cells(column, table.rows) for column in table.fields))
    return text.getvalue()


def as_lines(table: Table[R], width: int, now: int) -> list[Line]:
    """A heading, a line for each row, the total and the notes."""
    lines: list[Line] = []
    if table.rows:
        columns = [each.shape for each in table.shown]
        rows = table.rows if table.total is None else [*table.rows, table.total]
        lines = layout.table(columns, _by_row(column.texts(rows, now) for column in table.shown), width)
        if table.total is not None:
            lines[-1] = [(text, "strong") for text, _ in lines[-1]]
    notes = [line for note in table.notes for line in wrapped(note, width, "dim")]
    return [*lines, [], *notes] if lines and notes else lines + notes


def _by_row(columns: Iterable[Sequence[T]]) -> Iterable[Sequence[T]]:
    """Cells are worked out a column at a time, which is several times as quick."""
    return zip(*columns, strict=True)


def _csv_cells(column: Column[R], rows: Sequence[R]) -> list[object]:
    values = column.data(rows)
    return values if column.type in (COUNT, TOKENS) else list(map(_csv_cell, values))


def _csv_cell(value: object) -> object:
    if isinstance(value, dict):
        value = _listed(value)
    if isinstance(value, list):
        value = ", ".join(value)
    if isinstance(value, float):
        return f"{value:.6f}"
    # A leading apostrophe is how a spreadsheet is told that a cell is text.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
