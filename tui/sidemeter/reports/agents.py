"""The live tree, for people and for scripts."""

from collections.abc import Iterable, Iterator
from typing import Any

from sidemeter.layout import Cell, Column, Line, table, wrapped
from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.ledger.tally import Tally
from sidemeter.reports.cells import cost_text, situation
from sidemeter.units import SECOND, amount, iso_time, money, usd

_COLUMNS = [
    Column("NAME", left=True, least=24),
    Column("KIND", left=True, drop=3),
    Column("COST $"),
    Column("$/H", drop=2),
    Column("STATE", left=True, least=18),
    Column("KEY", left=True, drop=1),
]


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


def _tree(snapshot: Snapshot) -> Iterator[tuple[Session, Row, int]]:
    for session in sorted(snapshot.sessions, key=lambda session: (not session.alive, -session.main.started)):
        yield session, session.main, 0
        rows = [row for row in session.rows if row.kind != "remainder"]
        for row, depth in nested(sorted(rows, key=lambda row: (row.started, row.key))):
            yield session, row, depth


def _spending(session: Session, row: Row) -> tuple[Tally, int | None]:
    """What it has spent, and its rate. A session's figures take in all that stands under it."""
    if row is session.main:
        return session.total, session.rate if session.alive else None
    return row.spent, row.rate if row.alive else None


def agents_lines(snapshot: Snapshot, width: int) -> list[Line]:
    rows: list[list[Cell]] = []
    for session, row, depth in _tree(snapshot):
        spent, rate = _spending(session, row)
        state = situation(row, snapshot.now)
        if row.alive and row.timetable and row.timetable.daily_cost is not None:
            state += f", {money(row.timetable.daily_cost, estimated=True)} a day"
        hourly = "" if rate is None else amount(rate, estimated=row.kind == "schedule")
        rows.append(["  " * depth + row.shown_name, row.kind, cost_text(spent), hourly, state, row.key])
    return table(_COLUMNS, rows, width) if rows else wrapped("No session has run in the last hour.", width)


def agents_document(snapshot: Snapshot) -> dict[str, Any]:
    return {"agents": [_record(session, row) for session, row, _ in _tree(snapshot)]}


def _record(session: Session, row: Row) -> dict[str, Any]:
    spent, rate = _spending(session, row)
    record: dict[str, Any] = {
        "key": row.key,
        "name": row.name,
        "client": "claude-code",
        "session": session.main.key,
        "parent": row.parent or None,
        "kind": row.kind,
        "state": row.state,
        "running": row.alive,
        "detail": row.detail,
        "since": _time(row.since),
        "busy": row.busy,
        "idle_seconds": _seconds(row.idle_for),
        "cost_usd": usd(spent.cost),
        "own_cost_usd": usd(row.own.cost),
        "usd_per_hour": _dollars(rate),
        "requests": spent.requests,
        "estimated_requests": spent.estimated,
        "unpriced_requests": spent.unpriced,
        "project": session.main.project,
        "model": row.model or None,
    }
    if cache := row.cache:
        record |= {
            "context_tokens": cache.context,
            "cold_at": _time(cache.expires),
            "wake_cost_usd": _dollars(cache.wake_cost),
        }
    if row.state == "limited":
        record |= {"resets_at": _time(row.resets), "continues": row.continues}
    if times := row.timetable:
        record |= {
            "period_seconds": _seconds(times.period),
            "next_run_at": _time(times.next_run) if row.alive else None,
            "runs": times.runs,
            "usd_per_day": _dollars(times.daily_cost) if row.alive else None,
        }
    return record


def _time(at: int | None) -> str | None:
    return iso_time(at) if at else None


def _seconds(length: int | None) -> int | None:
    return None if length is None else length // SECOND


def _dollars(cost: int | None) -> float | None:
    return None if cost is None else usd(cost)
