"""The hit rate as a thin line, so that health takes little ink and a dip stands out."""

from itertools import groupby

from sidemeter.layout import Line, Role, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.widgets.pane import Intervals, Pane, time_axis
from sidemeter.units import money, percent, plural

_BLANK = 0x2800
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
"""A braille cell's left and right dots, from the top down."""


class CachePane(Pane):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        period, spent = snapshot.period, snapshot.period.total
        if not spent.prompt:
            self.entitle("Cache hit rate", [])
            return wrapped("No requests in this range.", width, "dim")
        misses = [plural(spent.misses, "miss"), f"+{money(spent.miss_cost)}"] if spent.misses else ["no misses"]
        self.entitle("Cache hit rate", [percent(spent.hit_rate), *misses], "0% to 100%" if height > 2 else "")
        intervals = Intervals.of(period, width)
        by_interval = intervals.sums(period)
        sums = [by_interval[index] for index in intervals.by_cell()]
        label = [self.spike_line(snapshot, width)] if self.spikes() and self.has_focus and height > 1 else []
        axis = [time_axis(period, width)] if height > 5 else []
        roles: list[Role] = ["bad" if tally.misses else "good" for tally in sums]
        lines = []
        for row in _line_chart([tally.hit_rate for tally in sums], height - len(label) - len(axis)):
            runs = groupby(zip(row, roles, strict=True), key=lambda cell: cell[1])
            lines.append([("".join([mark for mark, _ in run]), role) for role, run in runs])
        return [*label, *lines, *axis]


def _line_chart(shares: list[float | None], height: int) -> list[str]:
    """Each cell is joined to the one before it. Where there is no figure there is no line."""
    cells, lowest = [[0] * len(shares) for _ in range(height)], height * len(_DOTS) - 1
    before = None
    for x, share in enumerate(shares):
        level = None if share is None else round((1 - share) * lowest)
        if level is not None:
            start = level if before is None else before
            for dot in range(min(start, level), max(start, level) + 1):
                cells[dot // len(_DOTS)][x] |= _DOTS[dot % len(_DOTS)][0]
            cells[level // len(_DOTS)][x] |= _DOTS[level % len(_DOTS)][1]
        before = level
    return ["".join([chr(_BLANK + dots) if dots else " " for dots in row]) for row in cells]
