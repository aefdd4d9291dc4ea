"""The live tree, for people and for scripts."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sidemeter.layout import Cell
from sidemeter.ledger.snapshot import Cache, Row, Session, Snapshot, Timetable
from sidemeter.ledger.tally import Tally
from sidemeter.reports.cells import cost_text, situation
from sidemeter.reports.table import COUNT, FLAG, LENGTH, MONEY, TEXT, TIME, TOKENS, Column, Table
from sidemeter.units import amount, money


class Node(NamedTuple):
    session: Session
    row: Row
    depth: int
    now: int

    @property
    def spent(self) -> Tally:
        """A session's figures take in all that stands under it."""
        return self.session.total if self.row is self.session.main else self.row.spent

    @property
    def rate(self) -> int | None:
        whole = self.session if self.row is self.session.main else self.row
        return whole.rate


def _state(node: Node) -> Cell:
    daily = _pending(lambda times: times.daily_cost)(node)
    return situation(node.row, node.now) + ("" if daily is None else f", {money(daily, estimated=True)} a day")


def _rate(node: Node) -> Cell:
    return "" if node.rate is None else amount(node.rate, estimated=node.row.kind == "schedule")


def _cached(value: Callable[[Cache], int | None]) -> Callable[[Node], int | None]:
    return lambda node: value(node.row.cache) if node.row.cache else None


def _timed(value: Callable[[Timetable], int | None]) -> Callable[[Node], int | None]:
    return lambda node: value(node.row.timetable) if node.row.timetable else None


def _pending(value: Callable[[Timetable], int | None]) -> Callable[[Node], int | None]:
    return lambda node: _timed(value)(node) if node.row.alive else None


_Column = Column[Node]
_KEY = _Column("key", "KEY", TEXT, lambda node: node.row.key, drop=1)
_NAME = _Column(
    "name", "NAME", TEXT, lambda node: node.row.name, lambda node: "  " * node.depth + node.row.shown_name, least=24
)
_CLIENT = _Column("client", "CLIENT", TEXT, lambda node: node.session.main.client, drop=4)
_KIND = _Column("kind", "KIND", TEXT, lambda node: node.row.kind, drop=3)
_STATE = _Column("state", "STATE", TEXT, lambda node: node.row.state, _state, least=18)
_COST = _Column("cost_usd", "COST $", MONEY, lambda node: node.spent.cost, lambda node: cost_text(node.spent))
_RATE = _Column("usd_per_hour", "$/H", MONEY, lambda node: node.rate, _rate, drop=2)
_FIELDS = (
    _KEY,
    _NAME,
    _CLIENT,
    _Column("session", "SESSION", TEXT, lambda node: node.session.main.key),
    _Column("parent", "PARENT", TEXT, lambda node: node.row.parent or None),
    _KIND,
    _STATE,
    _Column("running", "RUNNING", FLAG, lambda node: node.row.alive),
    _Column("detail", "DETAIL", TEXT, lambda node: node.row.detail),
    _Column("since", "SINCE", TIME, lambda node: node.row.since or None),
    _Column("busy", "BUSY", FLAG, lambda node: node.row.busy),
    _Column("idle_seconds", "IDLE", LENGTH, lambda node: node.row.idle_for),
    _COST,
    _Column("own_cost_usd", "OWN $", MONEY, lambda node: node.row.own.cost),
    _RATE,
    _Column("requests", "REQUESTS", COUNT, lambda node: node.spent.requests),
    _Column("estimated_requests", "ESTIMATED", COUNT, lambda node: node.spent.estimated),
    _Column("unpriced_requests", "UNPRICED", COUNT, lambda node: node.spent.unpriced),
    _Column("pending_requests", "PENDING", COUNT, lambda node: node.spent.pending),
    _Column("lost_requests", "LOST", COUNT, lambda node: node.spent.lost),
    _Column("terminal_quit", "QUIT", FLAG, lambda node: node.session.main.is_unseen),
    _Column("project", "PROJECT", TEXT, lambda node: node.session.main.project),
    _Column("model", "MODEL", TEXT, lambda node: node.row.model or None),
    _Column("context_tokens", "CONTEXT", TOKENS, _cached(lambda cache: cache.context)),
    _Column("cold_at", "COLD AT", TIME, _cached(lambda cache: cache.expires)),
    _Column("wake_cost_usd", "WAKE $", MONEY, _cached(lambda cache: cache.wake_cost)),
    _Column("resets_at", "RESETS", TIME, lambda node: node.row.resets),
    _Column("continues", "CONTINUES", FLAG, lambda node: node.row.continues if node.row.state == "limited" else None),
    _Column("period_seconds", "EVERY", LENGTH, _timed(lambda times: times.period)),
    _Column("next_run_at", "NEXT RUN", TIME, _pending(lambda times: times.next_run)),
    _Column("runs", "RUNS", COUNT, _timed(lambda times: times.runs)),
    _Column("usd_per_day", "$/DAY", MONEY, _pending(lambda times: times.daily_cost)),
)


def live_tree(snapshot: Snapshot) -> Table[Node]:
    nodes = []
    for session in sorted(snapshot.sessions, key=lambda session: (not session.alive, -session.main.started)):
        rows = sorted((row for row in session.rows if row.kind != "remainder"), key=lambda row: (row.started, row.key))
        nodes += [Node(session, row, depth, snapshot.now) for row, depth in ((session.main, 0), *nested(rows))]
    notes = [] if nodes else ["No session has run in the last hour."]
    clients = [_CLIENT] if len(set(map(_CLIENT.value, nodes))) > 1 else []
    return Table(nodes, _KEY.value, _FIELDS, shown=(_NAME, *clients, _KIND, _COST, _RATE, _STATE, _KEY), notes=notes)


def nested(rows: Iterable[Row]) -> Iterator[tuple[Row, int]]:
    """Children under their parents, with their depth. A row whose parent is not listed stands at the top."""
    listed = list(rows)
    children: dict[str, list[Row]] = {}
    for row in listed:
        children.setdefault(row.parent, []).append(row)
    keys, seen = {row.key for row in listed}, set()
    for root in sorted(listed, key=lambda row: row.parent in keys):
        stack = [(root, 1)]
        while stack:
            row, depth = stack.pop()
            if row.key not in seen:
                seen.add(row.key)
                yield row, depth
                stack += [(child, depth + 1) for child in reversed(children.get(row.key, []))]
