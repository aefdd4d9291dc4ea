"""The agent tree as lines."""

from collections.abc import Sequence
from functools import partial

from sidemeter.layout import SPARKS, Column, Grid, Line, Role, columns_chart, joined, styled, width_of
from sidemeter.ledger.names import short_model
from sidemeter.ledger.snapshot import Cadence, Row
from sidemeter.ledger.tally import total
from sidemeter.reports.cells import cost_text, hit_rate, situation
from sidemeter.ui.canvas import Frame, Hotspot
from sidemeter.ui.memo import Memo
from sidemeter.ui.tree import SORTS, Item, Tree
from sidemeter.units import DOLLAR, SECOND, amount, countdown, money, plural, span, tokens

_COLUMNS = {
    "name": Column("AGENT", left=True, least=24),
    "idle": Column("STATE", left=True, width=10),
    "cost": Column("COST $", width=6),
    "rate": Column("$/H", drop=3, width=5),
    "cache": Column("CACHE", drop=1, width=5),
    "context": Column("CTX", drop=5, width=4),
    "warm": Column("COLD IN", drop=6, width=7),
    "wake": Column("WAKE $", drop=7, width=6),
    "summaries": Column("SUMMARIES", drop=4, width=9),
    "pulse": Column("10 MIN", left=True, drop=8, width=10),
    "model": Column("MODEL", left=True, drop=9, width=10),
    "label": Column("DOING", left=True, drop=10, least=16, width=60),
}
_NARROW = 56
_NAMES = list(_COLUMNS)
_WORDS: dict[str, tuple[str, Role]] = {
    "working": ("working", "good"),
    "waiting": ("waiting", "text"),
    "stopping": ("stopping", "warn"),
    "stopped": ("■ stopped", "dim"),
    "failed": ("✗ failed", "bad"),
    "no_signal": ("no signal", "dim"),
    "needs_you": ("needs you", "warn"),
    "limited": ("limit hit", "bad"),
}


def agent_table(tree: Tree, now: int, width: int, height: int, memo: Memo) -> Frame:
    shown, grid = tree.visible(height - 1), _grid(tree.items, width - 1, memo)
    count = f" {shown.start + 1}-{shown.stop}/{len(tree.items)}" if len(shown) < len(tree.items) else ""
    heading = memo.part(_heading, (grid.widths, width, tree.sort, count), partial(_heading, grid, tree.sort, count))
    lines, hotspots = list(heading.lines), list(heading.hotspots)
    top = max([max(item.row.by_minute) for item in tree.items if item.shape == "thread"], default=0)
    for index in shown:
        item, gutter = tree.items[index], "▌" if index == tree.cursor else " "
        # A thread's line does not depend on the others of its session.
        figures = (item.row, item.depth, top) if item.shape == "thread" else item
        inputs = (figures, now // SECOND, grid.widths, width)
        hotspots.append(Hotspot(len(lines), f"app.pick({index})"))
        lines.append([(gutter, "accent"), *memo.part(item.id, inputs, partial(_line, item, grid, now, top, width - 1))])
    return Frame(lines, tree.cursor - shown.start + 1, hotspots)


def _heading(grid: Grid, sort: str, count: str) -> Frame:
    titles = [styled(column.title, "title" if name == sort else "dim") for name, column in _COLUMNS.items()]
    titles[0].append((count, "dim"))
    hotspots, x = [], 1
    for index, column_width in grid.widths.items():
        if _NAMES[index] in SORTS:
            hotspots.append(Hotspot(0, f"app.sort('{_NAMES[index]}')", x, x + column_width))
        x += column_width + grid.gap
    return Frame([[(" ", "text"), *grid.row(titles)]], hotspots=hotspots)


def _grid(items: Sequence[Item], width: int, memo: Memo) -> Grid:
    costs = [len(cost_text(item.session.total)) for item in items if item.shape == "session"]
    cost_width = max(_COLUMNS["cost"].width, *costs)

    def draw() -> Grid:
        wanted = {name: column.width for name, column in _COLUMNS.items()}
        wanted |= {"name": max(24, *(width_of(_name(item)) for item in items)), "cost": cost_width}
        columns = _COLUMNS | {"name": _COLUMNS["name"]._replace(least=17)} if width < _NARROW else _COLUMNS
        return Grid(list(columns.values()), list(wanted.values()), width)

    names = [(item.row.shown_name, item.row.project, item.depth, item.session.client) for item in items]
    return memo.part(_grid, (names, cost_width, width), draw)


def _line(item: Item, grid: Grid, now: int, top: int, width: int) -> Line:
    by_name = _cells(item, now, top) | {"name": _name(item)}
    cells = [by_name.get(name, []) for name in _NAMES]
    if item.row.is_idle and item.shape == "thread" and _NAMES.index("wake") not in grid.widths:
        # What matters about an idle agent is its cache, so that takes the place of its rates.
        start = grid.row(cells[:3])
        if 0 < len(warning := _warmth(item.row, now)) <= width - 2 - width_of(start):
            return [*start, (f"  {warning}", "warn")]
    return grid.row(cells)


def _name(item: Item) -> Line:
    row, arrow = item.row, "▾ " if item.open else "▸ "
    if item.shape == "session":
        where = " · ".join(
            filter(None, ("", row.project, "bg" if item.session.client and item.session.client.job else ""))
        )
        return [
            (arrow, "dim"),
            (row.shown_name, "strong" if item.session.alive else "dim"),
            (where and f" · {where}", "dim"),
        ]
    if item.shape == "finished":
        return styled(f"  {arrow}{len(item.folded)} finished", "dim")
    indent = "  " * min(item.depth - 1, 4)
    name = "main thread" if row is item.session.main else _with_runs(row)
    return [(f"{indent}{'└ ' if item.depth > 1 else '  '}", "dim"), (name, "text" if row.alive else "dim")]


def _with_runs(row: Row) -> str:
    runs = row.timetable.runs if row.timetable else 0
    return f"{row.shown_name}: {plural(runs, 'run')}" if runs else row.shown_name


def _cells(item: Item, now: int, top: int) -> dict[str, Line]:
    row, session = item.row, item.session
    if item.shape == "finished":
        return {"cost": styled(cost_text(total(each.own for each in item.folded)), "dim")}
    whole = item.shape == "session"
    spent, recent = (session.total, session.recent) if whole else (row.spent, row.recent)
    rate, pulse, alive = (
        (session.rate, session.by_minute, session.alive) if whole else (row.rate, row.by_minute, row.alive)
    )
    cells = {
        "idle": _state(row, now),
        "cost": styled(cost_text(spent), "strong" if whole else "text" if alive else "dim"),
        "rate": [] if rate is None else _rate(rate, is_projected=row.kind == "schedule"),
        "cache": hit_rate(recent) if recent.requests else [],
        "pulse": styled(columns_chart(pulse, max(pulse) if whole else top, 1, SPARKS)[0], "accent"),
    }
    running = sum(each.is_agent and each.alive for each in session.rows)
    if whole and any(each.state == "needs_you" for each in (row, *session.rows)):
        cells["idle"] = styled(*_WORDS["needs_you"])
    elif whole and running and row.state != "limited":
        cells["idle"] = styled(f"{running} running")
    if whole and item.open and session.rows:
        return cells
    if row.cache:
        cells["context"] = styled(tokens(row.cache.context), "text" if alive else "dim")
    if row.cache and row.alive:
        at_risk: Role = "warn" if row.is_idle else "dim"
        left = row.cache.expires - now
        cells["warm"] = styled(countdown(left), at_risk) if left > 0 else styled("cold", at_risk)
        cells["wake"] = styled("" if row.cache.wake_cost is None else amount(row.cache.wake_cost, True), at_risk)
    return cells | {
        "summaries": styled(_summaries(row.cadence), "summary"),
        "model": styled(short_model(row.model), "dim"),
        "label": styled(row.label, "dim"),
    }


def _rate(rate: int, is_projected: bool) -> Line:
    """Five cells."""
    forms = ["~" * is_projected + form for form in (amount(rate), f"{rate / DOLLAR:.1f}", tokens(round(rate / DOLLAR)))]
    return styled(next((form for form in forms if len(form) <= 5), forms[-1]))


def _state(row: Row, now: int) -> Line:
    if row.is_idle:
        return styled(f"idle {span(row.idle_for or 0)}", "warn")
    if row.state == "tool":
        length, doing = span(now - row.since), row.detail.rpartition("__")[2]
        if row.busy or row.parked:
            doing = "busy" if row.busy else "waits"
        return [(doing[: 9 - len(length)], "good"), (f" {length}", "dim")]
    if row.state == "scheduled" and row.timetable and (due := row.timetable.next_run):
        return styled(f"next {countdown(due - now)}" if due > now else "due now")
    return [] if row.kind == "remainder" else styled(*_WORDS.get(row.state, (row.state, "dim")))


def _summaries(cadence: Cadence) -> str:
    if cadence.mode == "off":
        return "off"
    return f"{cadence.calls} × {span(cadence.interval)}" if cadence.interval else str(cadence.calls or "")


def _warmth(row: Row, now: int) -> str:
    if not (cache := row.cache):
        return ""
    wake = "" if cache.wake_cost is None else f" · {money(cache.wake_cost, estimated=True)} to wake"
    return (f"cold in {countdown(cache.expires - now)}" if cache.expires > now else "cache cold") + wake


def detail_line(item: Item, now: int, width: int) -> Line:
    """What the selected row's dropped columns would have said, the most useful first."""
    row, cache = item.row, item.row.cache
    if item.shape == "finished":
        return []
    # A narrow table cuts long names, and this is where the whole one is.
    pieces: list[Line] = [styled(row.shown_name)] if width < _NARROW and width_of(_name(item)) > width - 26 else []
    if row.stop and row.stop.step == "failed" and row.alive:
        pieces.append(styled(f"not stopped: {row.stop.reason}", "bad"))
    if cache and row.alive:
        pieces.insert(0 if row.is_idle else len(pieces), styled(_warmth(row, now), "warn" if row.is_idle else "dim"))
    if row.state in ("needs_you", "limited", "failed", "scheduled"):
        pieces.insert(0, styled(situation(row, now), "text" if row.state == "scheduled" else "warn"))
    elif row.state in ("tool", "idle"):
        pieces.append(styled(f"on {row.detail}", "dim"))
    if row.alive and row.timetable and row.timetable.daily_cost is not None:
        pieces.insert(0, styled(f"{money(row.timetable.daily_cost, estimated=True)} a day", "warn"))
    facts = (f"{tokens(cache.context)} context" if cache else "", short_model(row.model), row.label, row.key)
    return [(" ", "text"), *joined([*pieces, *(styled(fact, "dim") for fact in facts if fact)], width - 1, " · ")]
