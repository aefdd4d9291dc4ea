"""Sorting and filtering the rows of any table."""

from collections.abc import Sequence
from typing import TypeVar

from sidemeter.layout import plain
from sidemeter.reports.table import NAMES, TEXT, Table

R = TypeVar("R")


def following(options: Sequence[R], current: R) -> R:
    """After the last comes the first."""
    return options[(options.index(current) + 1) % len(options)]


def next_sort(table: Table[R], current: str) -> str:
    """After the last column comes the table's own order, which has no name."""
    names = ["", *dict.fromkeys(column.name for column in table.shown if column.name)]
    return following(names, current if current in names else "")


def arranged(table: Table[R], sort: str, wanted: str, before: Sequence[R]) -> Sequence[R]:
    """Words go from A to Z, and figures from the largest. Rows that were listed `before` keep their order."""
    rows = _matching(table, wanted) if wanted else table.rows
    if column := next((column for column in table.shown if column.name == sort != ""), None):
        known = [row for row in rows if column.value(row) is not None]
        is_words = column.type in (TEXT, NAMES)
        rows = [
            *sorted(known, key=column.value, reverse=not is_words),
            *(row for row in rows if column.value(row) is None),
        ]
    places = {table.key(row): place for place, row in enumerate(before)}
    in_old_order = iter(
        sorted((row for row in rows if table.key(row) in places), key=lambda row: places[table.key(row)])
    )
    return [next(in_old_order) if table.key(row) in places else row for row in rows] if places else rows


def _matching(table: Table[R], wanted: str) -> list[R]:
    cells = [column.texts(table.rows, 0) for column in table.shown if column.type in (TEXT, NAMES) and column.name]
    words, found = wanted.casefold().split(), []
    for row, *texts in zip(table.rows, *cells, strict=True):
        text = " ".join(each if isinstance(each, str) else plain(each) for each in texts).casefold()
        if all(word in text for word in words):
            found.append(row)
    return found
