"""Cost in each interval, coloured by who spent it, with misses in red."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from sidemeter.layout import Line, Role, columns_chart, fit, joined, styled, told_apart, width_of, wrapped
from sidemeter.ledger.names import short_model
from sidemeter.ledger.snapshot import Period, Snapshot, Split
from sidemeter.ledger.tally import KIND_NAMES, Tally
from sidemeter.reports.cells import cost_text
from sidemeter.ui.widgets.pane import Intervals, Pane, name_of, time_axis
from sidemeter.units import money, short_money, span

_COLOURS: tuple[Role, ...] = ("accent", "good", "summary")
_STANDS_OUT = 0.4
_A_KEY, _UNLIMITED = 16, 10_000
_SOURCE_NAMES = {str(kind): name for kind, name in KIND_NAMES.items()}


_Groups = dict[str, list[Mapping[int, Tally]]]


class _Series(NamedTuple):
    name: str
    role: Role
    costs: Sequence[int]
    """In each interval."""


class CostPane(Pane):
    def __init__(self, split: Split, id: str | None = None) -> None:
        super().__init__(id)
        self.split = split
        self._coloured: list[str] = []
        """The value that has each colour. It keeps that for as long as it is among the dearest."""

    def forget_colours(self) -> None:
        self._coloured = []

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        period, intervals = snapshot.period, Intervals.of(snapshot.period, width)
        length = span(period.until - period.since)
        self.entitle(
            "Cost", [f"{cost_text(period.total, sign=True)} in {length}"], f"a bar is {span(intervals.length)}"
        )
        if not any(period.total):
            return wrapped(f"No requests in the last {length}.", width, "dim")
        sums = intervals.sums(period)
        series = self._series(snapshot, intervals, sums)
        label = [self.spike_line(snapshot, width)] if self.spikes() else []
        legend = _legend(series, width, most_lines=(height - 1) // 3) if height > 3 else []
        axis = [time_axis(period, width)] if height - len(legend) > 6 else []
        bars = _bars(series, intervals, max(1, height - len(label) - len(legend) - len(axis)))
        return [*label, *bars, *axis, *legend]

    def _series(self, snapshot: Snapshot, intervals: Intervals, sums: Sequence[Tally]) -> list[_Series]:
        """From the foot of a bar to its top."""
        period = snapshot.period
        groups, dearest = self._groups(snapshot)
        newcomers = [key for key in dearest if key not in self._coloured]
        kept = [key if key in dearest else newcomers.pop(0) if newcomers else "" for key in self._coloured]
        self._coloured = [*kept, *newcomers]
        series = [
            _Series(self._label(key, snapshot), role, _without_misses(groups[key], period, intervals))
            for key, role in zip(self._coloured, _COLOURS, strict=False)
            if key in dearest
        ]
        series.sort(key=lambda each: -sum(each.costs))
        rest = [
            tally.cost - tally.miss_cost - sum(each.costs[index] for each in series) for index, tally in enumerate(sums)
        ]
        series += [_Series("others", "dim", rest), _Series("misses", "bad", [tally.miss_cost for tally in sums])]
        return [each for each in series if any(each.costs)]

    def _groups(self, snapshot: Snapshot) -> tuple[_Groups, dict[str, int]]:
        """With the cost of the dearest. Where no few agents stand out, their sessions are coloured instead."""
        groups = {key: [slots] for key, slots in snapshot.period.splits[self.split].items()}
        costs = {key: sum([tally.cost for tally in slots.values()]) for key, (slots,) in groups.items()}
        if self.split != "agent" or sum(_dearest(costs).values()) >= snapshot.period.total.cost * _STANDS_OUT:
            return groups, _dearest(costs)
        sessions = {row.key: session.main.key for session in snapshot.sessions for row in session.rows}
        by_session, session_costs = _Groups(), Counter[str]()
        for key, slots in groups.items():
            by_session.setdefault(sessions.get(key, key), []).extend(slots)
            session_costs[sessions.get(key, key)] += costs[key]
        return (by_session, _dearest(session_costs)) if len(by_session) > 1 else (groups, _dearest(costs))

    def _label(self, key: str, snapshot: Snapshot) -> str:
        if self.split == "agent":
            return name_of(key, snapshot)
        return _SOURCE_NAMES[key] if self.split == "source" else short_model(key) or "unitemised"


def _dearest(costs: Mapping[str, int]) -> dict[str, int]:
    return {key: costs[key] for key in sorted(costs, key=lambda key: (-costs[key], key))[: len(_COLOURS)]}


def _without_misses(group: Sequence[Mapping[int, Tally]], period: Period, intervals: Intervals) -> list[int]:
    costs = [0] * intervals.number
    since, until, first, length = period.since, period.until, intervals.first, intervals.length
    for slots in group:
        for slot, tally in slots.items():
            if since <= slot < until:
                costs[(slot - first) // length] += tally.cost - tally.miss_cost
    return costs


def _bars(series: Sequence[_Series], intervals: Intervals, height: int) -> list[Line]:
    """A cell has one colour: that of the part of the bar which fills most of it."""
    stacks = [list(accumulate(costs)) for costs in zip(*(each.costs for each in series), strict=True)]
    if not stacks:
        return wrapped("These requests have no price.", intervals.width, "dim")
    top, cells = max(stack[-1] for stack in stacks), intervals.by_cell()
    lines = []
    for depth, row in enumerate(columns_chart([stacks[index][-1] for index in cells], top, height)):
        low, high = top * (height - depth - 1) / height, top * (height - depth) / height
        roles = [_role_between(low, high, stack, series) for stack in stacks]
        runs = groupby(zip(row, cells, strict=True), key=lambda cell: roles[cell[1]])
        lines.append([("".join([mark for mark, _ in run]), role) for role, run in runs])
    return [_with_scale(lines[0], short_money(top)), *lines[1:]]


def _role_between(low: float, high: float, stack: Sequence[int], series: Sequence[_Series]) -> Role:
    if stack[-1] <= low:
        return "dim"
    if series[-1].role == "bad" and len(stack) > 1 and stack[-2] < stack[-1] <= high:
        return "bad"  # however small its share, a miss tips its bar
    overlaps = [min(high, top) - max(low, foot) for foot, top in pairwise([0, *stack])]
    return series[overlaps.index(max(overlaps))].role


def _with_scale(line: Line, label: str) -> Line:
    """In the first gap that is wide enough, so that it hides no bar."""
    for place, (text, role) in enumerate(line):
        if (x := text.find(" " * (len(label) + 1))) >= 0:
            return [*line[:place], (text[:x], role), (label, "dim"), (text[x + len(label) :], role), *line[place + 1 :]]
    return line


def _legend(series: Sequence[_Series], width: int, most_lines: int) -> list[Line]:
    """Whole, if so many lines can hold it; otherwise with names cut short."""
    lines: list[Line] = []
    for key in _keys(series, _UNLIMITED):
        if lines and width_of(lines[-1]) + 2 + width_of(key) <= width:
            lines[-1] += [("  ", "dim"), *key]
        else:
            lines.append(key)
    if len(lines) <= max(1, most_lines):
        return lines
    if width * most_lines < _A_KEY * len(series):  # grey and red explain themselves
        series = [each for each in series if each.role in _COLOURS][: max(1, width * most_lines // _A_KEY)] or series
    a_line = -(-len(series) // max(1, most_lines))
    groups = [series[start : start + a_line] for start in range(0, len(series), a_line)]
    return [joined(_keys(group, width - 2 * (len(group) - 1)), width) for group in groups]


def _keys(group: Sequence[_Series], width: int) -> list[Line]:
    has_figures = width // len(group) >= 22
    keys: dict[int, Line] = {}
    names = told_apart([styled(each.name, "dim") for each in group], width // len(group) - 2 - 7 * has_figures)
    for left, place in enumerate(sorted(range(len(group)), key=lambda place: len(group[place].name))):
        each = group[place]
        figure = f" {money(sum(each.costs))}" if has_figures else ""
        name = names[place]
        room = min(width_of(name), max(1, width // (len(group) - left) - 2 - len(figure)))
        keys[place] = [("■ ", each.role), *fit(name, room), (figure, "text")]
        width -= width_of(keys[place])
    return [keys[place] for place in range(len(group))]
