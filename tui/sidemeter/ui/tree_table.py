"""The live tree as a table."""

from collections.abc import Callable, Sequence
from functools import partial

from sidemeter.clients.registry import CLIENTS
from sidemeter.layout import Cell, Line, Role, bar, styled
from sidemeter.ledger.names import short_model
from sidemeter.ledger.snapshot import Cache, Row
from sidemeter.ledger.tally import Tally
from sidemeter.reports.cells import cost_text
from sidemeter.reports.table import MONEY, TEXT, Column, Table, Type
from sidemeter.ui.notes import note_on
from sidemeter.ui.tree import MORE_SESSIONS, Item
from sidemeter.units import DOLLAR, amount, countdown, money, percent, plural, span, tokens

WITH_NOTES_BESIDE = 130
"""From this width a row's note has a column, instead of a line under it."""
_WORDS: dict[str, tuple[str, Role]] = {
    "working": ("working", "dim"),
    "waiting": ("waiting", "dim"),
    "stopping": ("stopping", "warn"),
    "stopped": ("■ stopped", "dim"),
    "failed": ("✗ failed", "bad"),
    "no_signal": ("no signal", "dim"),
    "needs_you": ("needs you", "warn"),
    "limited": ("limit hit", "bad"),
}
_STATE_WIDTH = 9


def tree_table(items: Sequence[Item], now: int, width: int) -> Table[Item]:
    """A column that the tree can be sorted by has the name of that sort."""
    dearest = max((_spent(item).cost for item in items if _has_bar(item)), default=0) or 1
    has_several_clients = len({item.row.client for item in items}) > 1
    bar_width = max(3, min(12, width // 14))
    columns = [
        _column("name", "AGENT", partial(_name, with_client=has_several_clients), TEXT, least=14),
        _column("idle", "STATE", partial(_state, now=now), TEXT, width=_STATE_WIDTH),
        _column("cost", "COST", _cost),
        _column("", "", partial(_bar, dearest=dearest, width=bar_width), TEXT, drop=1, width=bar_width),
        _column("rate", "$/H", _rate, drop=2, width=4),
        _column("cache", "CACHED", _hit_rate, drop=3, width=6),
        _column("", "CONTEXT", _of_cache(lambda cache: tokens(cache.context)), drop=4, width=7),
        _column("", "COLD IN", _of_cache(partial(_cold_in, now=now)), drop=5, width=7),
        _column("", "TO WAKE", _of_cache(_wake_cost), drop=6, width=7),
        _column("", "MODEL", _of_thread(lambda row: styled(short_model(row.model), "dim")), TEXT, drop=8, width=10),
    ]
    if width >= WITH_NOTES_BESIDE:
        note = _of_thread(lambda row: note_on(row, now) or styled(row.label, "dim"))
        columns.append(_column("", "NOTE", note, TEXT, drop=7, least=34, width=70))
    return Table(items, lambda item: item.id, columns, columns)


def note_line(item: Item, now: int) -> Line | None:
    if item.shape != "note":
        return None
    return [(f"{'  ' * max(1, min(item.depth, 4))}│ ", "border"), *(note_on(item.row, now))]


def _column(name: str, title: str, cell: Callable[[Item], Cell], kind: Type = MONEY, **shape: int) -> Column[Item]:
    return Column(name, title, kind, lambda item: item.id, cell, **shape)


def _spent(item: Item) -> Tally:
    return item.session.total if item.shape == "session" else item.row.spent


def _has_bar(item: Item) -> bool:
    return item.shape == "thread" or (item.shape == "session" and not item.is_open)


def _of_thread(cell: Callable[[Row], Cell]) -> Callable[[Item], Cell]:
    """A session with nothing under it stands for its main thread."""
    return lambda item: (
        cell(item.row) if item.shape == "thread" or not (item.shape == "more" or item.session.rows) else ""
    )


def _of_cache(text: Callable[[Cache], str]) -> Callable[[Item], Cell]:
    return _of_thread(
        lambda row: styled(text(row.cache), "warn" if row.is_idle else "dim") if row.cache and row.alive else ""
    )


def _name(item: Item, with_client: bool) -> Line:
    row, session = item.row, item.session
    if item.shape == "more":
        return styled(f"{'  ' * item.depth}▸ {_hidden(item)}", "dim")
    if item.shape == "session":
        arrow = "▾ " if item.is_open else "▸ " if session.rows else "  "
        client = f"{CLIENTS[row.client].title.split()[0]}: " if with_client else ""
        is_background = bool(session.instance and session.instance.job)
        where = "".join(f" · {word}" for word in (row.project, "background" * is_background) if word)
        return [(arrow + client, "dim"), (row.shown_name, "strong" if session.alive else "dim"), (where, "dim")]
    name = "main thread" if row is session.main else row.shown_name
    if item.has_namesake:
        name += f" {row.key[-4:]}"
    indent = "  " * min(item.depth - 1, 3) + ("└ " if item.depth > 1 else "  ")
    return [(indent, "dim"), (name, "text" if row.alive else "dim")]


def _hidden(item: Item) -> str:
    count = len(item.hidden)
    if item.id == MORE_SESSIONS:
        return plural(count, "more session")
    return f"{count} more" if any(row.alive or row.kind == "remainder" for row in item.hidden) else f"{count} finished"


def _state(item: Item, now: int) -> Cell:
    row = item.row
    if item.shape == "more":
        return ""
    if item.shape == "session":
        if any(each.state == "needs_you" for each in (row, *item.session.rows)):
            return [_WORDS["needs_you"]]
        running = sum(each.is_agent and each.alive for each in item.session.rows)
        if running and row.state != "limited":
            return styled(plural(running, "agent"), "dim")
    if row.is_idle:
        return styled(f"idle {span(row.idle_for or 0)}", "warn")
    if row.state == "tool":
        length, doing = span(now - row.since), _tool_in_short(row.detail)
        if row.busy or row.parked:
            doing = "busy" if row.busy else "waits"
        return styled(f"{doing[: _STATE_WIDTH - 1 - len(length)]} {length}", "dim")
    if row.state == "scheduled" and row.timetable and (due := row.timetable.next_run):
        return f"next {countdown(due - now)}" if due > now else "due now"
    return "" if row.kind == "remainder" else [_WORDS.get(row.state, (row.state, "dim"))]


def _tool_in_short(tool: str) -> str:
    """Cut to a few letters, `run_shell_command` and `invoke_agent` read best as one word."""
    words = tool.rpartition("__")[2].split("_")
    return next((word for word in words if word in ("shell", "agent")), words[0])


def _cost(item: Item) -> Cell:
    if item.shape == "more":
        return styled(amount(item.hidden_cost), "dim")
    if item.shape == "session":
        return styled(cost_text(item.session.total), "strong" if item.session.alive else "dim")
    if item.row.kind == "schedule":  # its runs are turns of the main thread, and are counted there
        return styled(f"({cost_text(item.row.spent)})", "dim")
    return styled(cost_text(item.row.spent), "text" if item.row.alive else "dim")


def _bar(item: Item, dearest: int, width: int) -> Cell:
    is_alive = item.session.alive if item.shape == "session" else item.row.alive
    return styled(bar(_spent(item).cost / dearest, width), "accent" if is_alive else "dim") if _has_bar(item) else ""


def _rate(item: Item) -> Cell:
    """Four cells. A schedule's is projected."""
    rate = item.session.rate if item.shape == "session" else item.row.rate
    if rate is None or item.shape == "more":
        return ""
    text = f"{rate / DOLLAR:.1f}" if rate < 9.95 * DOLLAR else tokens(round(rate / DOLLAR))
    return "~" * (item.row.kind == "schedule") + text if rate >= DOLLAR // 20 else "<0.1"


def _hit_rate(item: Item) -> Cell:
    recent = item.session.recent if item.shape == "session" else item.row.recent
    if item.shape == "more" or not recent.requests:
        return ""
    return styled(percent(recent.hit_rate), "bad" if recent.misses else "dim")


def _cold_in(cache: Cache, now: int) -> str:
    if cache.expires is None:
        return ""
    return countdown(cache.expires - now) if cache.expires > now else "cold"


def _wake_cost(cache: Cache) -> str:
    return "" if cache.wake_cost is None else money(cache.wake_cost, estimated=True)
