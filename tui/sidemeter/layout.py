"""Lines of text with roles, and tables that fit a width. The screen colours them; the shell prints them plain.

Text is never parsed as markup here or later, which is what keeps users' names inert.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

Role = Literal["text", "dim", "border", "strong", "title", "accent", "good", "warn", "bad", "summary"]
Span = tuple[str, Role]
Line = list[Span]
Cell = str | Line

BLOCKS = " ▁▂▃▄▅▆▇█"

_TIGHT = 64
_cells = lru_cache(maxsize=2048)(cell_len)  # most of a frame is the text of the frame before


class Column(NamedTuple):
    title: str
    left: bool = False
    drop: int = 0
    """Where width is short the highest goes first. Zero stays."""
    least: int = 0
    """If set, the column may be cut down to this width before others are dropped."""
    width: int = 0
    """Room kept whatever the content, so that a live table does not jitter."""


def styled(text: str, role: Role = "text") -> Line:
    return [(text, role)]


def plain(line: Line) -> str:
    return "".join([text for text, _ in line])


def width_of(line: Line) -> int:
    width = 0
    for text, _ in line:
        width += len(text) if text.isascii() else _cells(text)
    return width


def fit(line: Line, width: int, left: bool = True) -> Line:
    """Pad or cut to exactly `width` cells, marking a cut."""
    spare = width - width_of(line)
    if spare >= 0:
        return [*line, (" " * spare, "text")] if left else [(" " * spare, "text"), *line]
    kept: Line = []
    for text, role in line:
        if cell_len(text) >= width:
            return [*kept, (set_cell_size(text, width - 1) + "…", role)] if width > 0 else kept
        kept.append((text, role))
        width -= cell_len(text)
    return kept


def told_apart(cells: Sequence[Line], width: int) -> list[Line]:
    """Names that begin alike, and are to be cut to `width`, lose their middle instead of their end."""
    texts = tuple(map(plain, cells))
    starts, shortened = _partings(texts, width), []
    for cell, text in zip(cells, texts, strict=True):
        start = starts.get(text, 0)
        kept = max(width // 3, width - 1 - cell_len(text[start:]))
        shortened.append(_without_middle(cell, kept, start) if start > kept + 1 else cell)
    return shortened


@lru_cache(maxsize=16)
def _partings(texts: tuple[str, ...], width: int) -> dict[str, int]:
    """For each text that would read like another once cut to `width`, where the word begins that tells it apart."""
    found: dict[str, int] = {}
    for pair in pairwise(sorted(set(texts))):
        shared = "".join(one for one, _ in takewhile(lambda both: both[0] == both[1], zip(*pair, strict=False)))
        if cell_len(shared) >= width - 3:
            word_starts = shared.rfind(" ") + 1
            start = word_starts if len(shared) - word_starts < width // 3 else len(shared) - 2
            found |= {text: max(start, found.get(text, 0)) for text in pair if cell_len(text) > width}
    return found


def _without_middle(line: Line, start: int, end: int) -> Line:
    """The characters between two places give way to an ellipsis."""
    kept: Line = []
    for text, role in line:
        if start < len(text) and end > 0:
            kept.append((f"{text[: max(0, start)]}{'…' * (start >= 0)}{text[end:]}", role))
        else:
            kept.append((text, role))
        start, end = start - len(text), end - len(text)
    return kept


def joined(pieces: Iterable[Line], width: int, gap: str = "  ") -> Line:
    """As many of the pieces as fit whole; the first always."""
    line: Line = []
    for piece in filter(None, pieces):
        if not line:
            line = list(piece)
        elif width_of(line) + len(gap) + width_of(piece) <= width:
            line += [(gap, "dim"), *piece]
    return line


def ends(left: Line, right: Line, width: int) -> Line:
    """`right` at the right edge, with `left` cut to make room."""
    return [*fit(left, max(0, width - width_of(right) - 1)), (" ", "text"), *right] if right else left


def wrapped(text: str, width: int, role: Role = "text", lead: str = "") -> list[Line]:
    """Break at spaces by cell width. Later lines are indented to match `lead`."""
    room = max(2, width - cell_len(lead))
    lines = [""]
    for word in (piece for whole in text.split() for piece in chop_cells(whole, room)):
        if lines[-1] and cell_len(lines[-1]) + 1 + cell_len(word) > room:
            lines.append("")
        lines[-1] += f" {word}" if lines[-1] else word
    return [styled((" " * cell_len(lead) if index else lead) + line, role) for index, line in enumerate(lines)]


def facts(pairs: Iterable[tuple[str, str]], width: int) -> list[Line]:
    """Terms in one column and their values in another. A term with no value is left out."""
    known = [(term, value) for term, value in pairs if value]
    indent = max((len(term) for term, _ in known), default=0) + 2
    return [
        [(("" if number else term).ljust(indent), "dim"), *line]
        for term, value in known
        for number, line in enumerate(wrapped(value, width - indent))
    ]


def table(columns: Sequence[Column], rows: Iterable[Sequence[Cell]], width: int) -> list[Line]:
    """A heading and a line for each row, dropping columns rather than running past `width`."""
    cells_by_row = [[styled(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    cells_by_row.insert(0, [styled(column.title, "dim") for column in columns])
    by_column = zip(columns, zip(*cells_by_row, strict=True), strict=True)
    wanted = [max(column.width, *map(width_of, cells)) for column, cells in by_column]
    grid = Grid(columns, wanted, width)
    return [grid.row(cells) for cells in cells_by_row]


class Grid:
    """Shares a width among columns that each want so much."""

    def __init__(self, columns: Sequence[Column], wanted: Sequence[int], width: int) -> None:
        self._columns, self.gap = columns, 1 if width < _TIGHT else 2
        self.widths = widths = {n: min(wanted[n], column.least or wanted[n]) for n, column in enumerate(columns)}
        """Of each column that stays, by its index."""

        def spare() -> int:
            return width - sum(widths.values()) - self.gap * (len(widths) - 1)

        for index in sorted(widths, key=lambda index: -columns[index].drop):
            if spare() < 0 and columns[index].drop:
                del widths[index]
        for index in widths:
            if columns[index].least:
                widths[index] = max(1, min(wanted[index], widths[index] + spare()))

    def row(self, cells: Sequence[Line]) -> Line:
        """As far as there are cells."""
        line: Line = []
        gap: Span = (" " * self.gap, "text")
        for index, width in self.widths.items():
            if index < len(cells):
                line.append(gap)
                line += fit(cells[index], width, self._columns[index].left)
        return line[1:]


def bar(share: float, width: int) -> str:
    """A horizontal bar to half a cell. Anything above zero shows."""
    halves = max(share > 0, round(min(1, share) * width * 2))
    return "━" * (halves // 2) + "╸" * (halves % 2)


def columns_chart(values: Sequence[float], top: float, height: int, steps: str = BLOCKS) -> list[str]:
    """Vertical bars, top line first. Anything above zero shows."""
    most = len(steps) - 1
    levels = [max(1, round(value / top * height * most)) if value > 0 and top > 0 else 0 for value in values]
    # Each line is a window on one ladder of blanks, steps and full cells.
    ladder = steps[0] * (most * height) + steps + steps[-1] * (most * height)
    rungs = [min(level, most * height) + most * height for level in levels]
    return ["".join([ladder[rung - most * row] for rung in rungs]) for row in reversed(range(height))]
