"""The three live panes: running cost, cache hit rate and summary cadence."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from sidemeter.layout import (
    Column,
    Grid,
    Line,
    Role,
    bar,
    columns_chart,
    ends,
    fit,
    joined,
    styled,
    width_of,
    wrapped,
)
from sidemeter.ledger.names import short_model
from sidemeter.ledger.snapshot import Cadence, Period, Row, Snapshot
from sidemeter.ledger.tally import KIND_NAMES, Tally, total
from sidemeter.reports.cells import cost_text
from sidemeter.units import MINUTE, amount, money, percent, plural, short_money, span

_SCALE_WIDTH = 6
_CADENCE_COLUMNS = (
    Column("AGENT", left=True, least=9),
    Column("", left=True, least=10),
    Column("EVERY", width=5),
    Column("MODE", left=True, drop=4, width=5),
    Column("CALL $", drop=2, width=6),
    Column("$/H", drop=1, width=6),
    Column("SHARE", drop=3, width=5),
)


def boxed(title: str, note: Line, body: Sequence[Line], width: int, height: int) -> list[Line]:
    """`body` gets `width - 4` by `height - 2` cells."""
    heading = joined([styled(title, "title"), note], width - 6, " ")
    heading = fit(heading, min(max(0, width - 6), width_of(heading)))
    rule = "─" * max(0, width - 5 - width_of(heading))
    side: Line = styled("│", "border")
    rows = [*body, *[[]] * height][: height - 2]
    return [
        [("╭─ ", "border"), *heading, (f" {rule}╮", "border")],
        *([*side, (" ", "text"), *fit(row, width - 4), (" ", "text"), *side] for row in rows),
        styled(f"╰{'─' * (width - 2)}╯", "border"),
    ]


def _resampled(period: Period, width: int) -> list[list[int]]:
    """The slots under each of `width` columns. Where columns outnumber slots, a slot spreads over several."""
    count = (period.until - period.since) // period.step
    edges = [(index * count // width, (index + 1) * count // width) for index in range(width)]
    return [[period.since + slot * period.step for slot in range(first, max(first + 1, end))] for first, end in edges]


def _with_scale(rows: Sequence[Line], top: str, bottom: str) -> list[Line]:
    labels = [top, *[""] * (len(rows) - 2), bottom][: len(rows)]
    return [
        [(f"{label:>{_SCALE_WIDTH - 1}}", "dim"), ("┤" if label else "│", "border"), *row]
        for label, row in zip(labels, rows, strict=True)
    ]


def _time_axis(period: Period, width: int) -> Line:
    return ends(styled(f"{'':{_SCALE_WIDTH}}-{span(period.until - period.since)}", "dim"), styled("now", "dim"), width)


def cost_pane(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    period, inner, rows = snapshot.period, width - 4, height - 2
    length = f" in {span(period.until - period.since)}" if width > 26 else ""
    note: Line = [(cost_text(period.total, sign=True), "strong"), (length, "dim")]
    if not any(period.total):
        return boxed("Cost", note, wrapped("No requests in this range.", inner, "dim"), width, height)
    sources = _ranked({KIND_NAMES[kind]: tally for kind, tally in period.by_kind.items()})
    models = _ranked({short_model(model): tally for model, tally in period.by_model.items() if model})[:4]
    if rows >= len(sources) + len(models) + 6:
        legend = [_share_line(name, tally, period.total, inner) for name, tally in (*sources, *models)]
        legend.insert(len(sources), [])
    else:
        legend = [joined((_figure(*each) for each in group), inner) for group in (sources, models)]
    axis = [_time_axis(period, inner)] if rows - len(legend) >= 4 else []

    running, seen = 0, set()
    costs = []
    for slots in _resampled(period, max(1, inner - _SCALE_WIDTH)):
        running += sum(period.slots[slot].cost for slot in slots if slot in period.slots and slot not in seen)
        seen.update(slots)
        costs.append(running)
    chart = columns_chart(costs, running, max(1, rows - len(legend) - len(axis)))
    graph = _with_scale([styled(row, "accent") for row in chart], short_money(running), "$0")
    return boxed("Cost", note, [*graph, *axis, *legend], width, height)


def _ranked(tallies: dict[str, Tally]) -> list[tuple[str, Tally]]:
    return sorted(tallies.items(), key=lambda pair: -pair[1].cost)


def _figure(name: str, tally: Tally) -> Line:
    return [
        (f"{name.removesuffix(' thread')} ", "summary" if name == "summaries" else "dim"),
        (cost_text(tally), "text"),
    ]


def _share_line(name: str, tally: Tally, whole: Tally, width: int) -> Line:
    share = tally.cost / whole.cost if whole.cost > 0 else 0
    role: Role = "summary" if name == "summaries" else "accent"
    figures = f" {cost_text(tally):>8} {percent(share):>4} "
    return [*fit(styled(name), 13), (figures, "text"), (bar(share, max(0, width - 13 - len(figures))), role)]


def cache_pane(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    period, inner, rows = snapshot.period, width - 4, height - 2
    spent = period.total
    note: Line = [(percent(spent.hit_rate), "strong")]
    if spent.misses:
        count = plural(spent.misses, "miss") if width > 40 else spent.misses
        note.append((f" ▲{count}{f' +{money(spent.miss_cost)}' * (width > 30)}", "bad"))
    if not spent.prompt:
        return boxed("Cache", [], wrapped("No requests in this range.", inner, "dim"), width, height)
    resampled = _resampled(period, max(1, inner - _SCALE_WIDTH))
    columns = [total([period.slots[slot] for slot in slots if slot in period.slots]) for slots in resampled]
    spikes = [x for x, column in enumerate(columns) if column.misses and (not x or resampled[x] != resampled[x - 1])]
    axis = [_time_axis(period, inner)] if rows >= 6 else []
    chart = columns_chart([column.hit_rate or 0 for column in columns], 1, max(1, rows - 1 - len(axis)))
    graph = _with_scale([_with_spikes(row, set(spikes)) for row in chart], "100%", "0%")
    return boxed("Cache", note, [_spike_labels(spikes, columns), *graph, *axis], width, height)


def _with_spikes(row: str, spikes: set[int]) -> Line:
    runs = groupby(enumerate(row), lambda cell: cell[0] in spikes)
    return [
        ("┃" * len(list(cells)), "bad") if spike else ("".join(c for _, c in cells), "good") for spike, cells in runs
    ]


def _spike_labels(spikes: list[int], columns: list[Tally]) -> Line:
    """A mark over each spike, and its extra cost where there is room."""
    text = " " * len(columns)
    for x, following in zip(spikes, [*spikes[1:], len(columns) + 1], strict=False):
        price = f"+{amount(columns[x].miss_cost)}"
        if x + len(price) + 1 < following:
            text = f"{text[:x]}▲{price}{text[x + 1 + len(price) :]}"
        elif x > len(price) and text[x - len(price) - 1 : x].isspace():
            text = f"{text[: x - len(price)]}{price}▲{text[x + 1 :]}"
        else:
            text = f"{text[:x]}▲{text[x + 1 :]}"
    return styled(" " * _SCALE_WIDTH + text, "bad")


def cadence_pane(snapshot: Snapshot, width: int, height: int, selected: str = "") -> list[Line]:
    inner, spent = width - 4, snapshot.period.total
    note = styled(f"{percent(spent.summary_share)} of spend", "summary") if spent.summaries else []
    lanes = _lanes(snapshot)
    if not lanes:
        heard = any(source.state == "live" for source in snapshot.health if source.name in ("otlp", "debug log"))
        why = "No summaries in the last 10 minutes." if heard else "Summaries show here with telemetry or a debug log."
        return boxed("Summaries", note, wrapped(why, inner, "dim"), width, height)
    room = max(1, height - 3)
    first = max(0, next((n for n, row in enumerate(lanes) if row.key == selected), 0) - room + 1)
    name_width = min(max(9, inner // 4), max(width_of(styled(row.shown_name)) for row in lanes))
    grid = Grid(_CADENCE_COLUMNS, [name_width, inner, *(c.width for c in _CADENCE_COLUMNS[2:])], inner)
    # Ticks 30 s apart need a cell each.
    window = min(10, max(1, grid.widths[1] // 4)) * MINUTE
    titles = [styled(column.title, "dim") for column in _CADENCE_COLUMNS]
    titles[1] = ends(styled(f"-{span(window)}", "dim"), styled("now", "dim"), grid.widths[1])
    if len(lanes) > room:
        note = [*note, (f" {first + 1}-{first + room}/{len(lanes)}", "dim")]
    rows = [
        _cadence_cells(row, _lane(row.cadence, snapshot.now, window, grid.widths[1]))
        for row in lanes[first : first + room]
    ]
    return boxed("Summaries", note, [grid.row(row) for row in (titles, *rows)], width, height)


def _lanes(snapshot: Snapshot) -> list[Row]:
    summarised = (row for row in snapshot.rows() if row.cadence.mode or row.cadence.skipped)
    current = [row for row in summarised if row.alive or row.recent.requests]
    return sorted(current, key=lambda row: (not row.alive, row.started, row.key))


def _cadence_cells(row: Row, lane: Line) -> list[Line]:
    cadence = row.cadence
    return [
        styled(row.shown_name, "text" if row.alive else "dim"),
        lane,
        styled(span(cadence.interval) if cadence.interval else "–"),
        styled(cadence.mode, "dim"),
        styled("–" if cadence.call_cost is None else amount(cadence.call_cost, True)),
        # A blocked agent's ticks are skipped, and cost nothing.
        styled(amount(cadence.hourly, True) if cadence.hourly and row.alive and not cadence.skipping else "–"),
        styled(percent(row.own.summary_share) if row.own.summaries else "–"),
    ]


def _lane(cadence: Cadence, now: int, window: int, width: int) -> Line:
    marks: list[tuple[Sequence[int], str, Role]] = [
        ([tick.at for tick in cadence.skipped], "·", "dim"),
        (cadence.sent, "●", "summary"),
        (cadence.missed, "▲", "bad"),
    ]
    # Cells are fixed in time, so that all marks step left together.
    step = window / width
    cells = {
        width - 1 - max(0, int(now // step - at // step)): (mark, role) for times, mark, role in marks for at in times
    }
    lane: Line = []
    drawn = 0
    for x in sorted(x for x in cells if x >= 0):
        lane.append((" " * (x - drawn) + cells[x][0], cells[x][1]))
        drawn = x + 1
    return [*lane, (" " * (width - drawn), "dim")]


Pane = Callable[[Snapshot, int, int], list[Line]]
LEAST_HEIGHT = 5
_GOOD_HEIGHT = 6
_SIDE_BY_SIDE = 72


def panes(snapshot: Snapshot, turn: int, selected: str, width: int, height: int) -> list[Line]:
    """All three where they fit. Each `turn` gives the room to the next one alone."""
    cadence = partial(cadence_pane, selected=selected)
    each: list[Pane] = [cache_pane, cadence, cost_pane]
    all_fit = width >= _SIDE_BY_SIDE or height >= 3 * _GOOD_HEIGHT
    rows: list[tuple[list[tuple[Pane, int]], int]]
    if all_fit and turn % 4:
        rows = [([(each[turn % 4 - 1], width)], height)]
    elif width < _SIDE_BY_SIDE:
        count, first = max(1, min(3, height // _GOOD_HEIGHT)), 0 if all_fit else turn
        rows = [([(each[(first + n) % 3], width)], (height + n) // count) for n in range(count)]
    elif height >= _GOOD_HEIGHT + LEAST_HEIGHT:
        lower = max(LEAST_HEIGHT, min(len(_lanes(snapshot)) + 3, height // 2))
        upper: list[tuple[Pane, int]] = [(cost_pane, width // 2), (cache_pane, width - width // 2)]
        rows = [(upper, height - lower), ([(cadence, width)], lower)]
    else:
        narrow = width * 2 // 7
        rows = [([(cost_pane, narrow), (cache_pane, narrow), (cadence, width - 2 * narrow)], height)]
    lines: list[Line] = []
    for row, row_height in rows:
        drawn = [pane(snapshot, pane_width, row_height) for pane, pane_width in row]
        lines += [[part for piece in pieces for part in piece] for pieces in zip(*drawn, strict=True)]
    return lines
