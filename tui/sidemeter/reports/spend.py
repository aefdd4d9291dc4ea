"""Spend, split one way or another."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sidemeter.events import Tick
from sidemeter.ledger.tally import ORIGIN_NAMES, Tally, grouped, total
from sidemeter.reports import spend_columns as columns
from sidemeter.reports.dimensions import column_of, names, turn_name
from sidemeter.reports.spend_columns import SpendRow
from sidemeter.reports.table import Table, as_records, records
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query, Sums
from sidemeter.units import local, money, plural

_CALENDAR: dict[str, Callable[[datetime], str]] = {
    "hour": lambda moment: f"{moment:%Y-%m-%d %H}:00",
    "day": lambda moment: f"{moment:%Y-%m-%d}",
    "week": lambda moment: f"{moment - timedelta(moment.weekday()):%Y-%m-%d}",
    "month": lambda moment: f"{moment:%Y-%m}",
}
_KEYED_UNKNOWN = ("session", "project", "model")
"""In these splits, what has no value has the key "unknown". In the others it has an empty key."""


def spend(reader: Reader, by: str, query: Query, most: int | None = None) -> Table[SpendRow]:
    """Past the `most` dearest, the rest become one row, so that the rows still add up."""
    with reader.database.transaction():
        rows = _over_time(reader, by, query) if by in _CALENDAR else _split(reader, by, query, most)
        whole = total(row.tally for row in rows)
        whole = whole._replace(unfinished=_unfinished(reader, query) if whole.unfinished else 0)
        notes = _notes(reader, query, whole)
    if not rows:
        notes.insert(
            0, "No requests match." if query.filters else "No requests found. `sidemeter doctor` says where it looked."
        )
    fields, shown = columns.of_split(by, whole)
    return Table(rows, lambda row: row.key, fields, shown, SpendRow("", "Total", whole), notes)


def spend_document(table: Table[SpendRow]) -> dict[str, Any]:
    [whole] = records(columns.OF_TOTAL, [table.total] if table.total else [])
    return {"total": whole, "rows": as_records(table)}


def _over_time(reader: Reader, by: str, query: Query) -> list[SpendRow]:
    periods = grouped(reader.sums.by(query, "slot"), lambda key: _CALENDAR[by](local(key[0])))
    return [SpendRow(key, key, tally) for key, tally in sorted(periods.items()) if any(tally)]


def _split(reader: Reader, by: str, query: Query, most: int | None) -> list[SpendRow]:
    if by == "model":
        tallies = grouped(
            reader.sums.by(query, "model", "kind"), lambda key: key[1] if key[1] == "unitemised" else key[0]
        )
        homes = {}
    elif by in ("agent", "session", "turn"):
        sums = reader.sums.by(query, column_of(by), "session" if by == "turn" else "project")
        tallies, homes = grouped(sums, lambda key: key[0]), _dearest(sums)
    else:
        tallies, homes = {key: tally for (key,), tally in reader.sums.by(query, column_of(by))}, {}
    ticks = _ticks(reader, query, tallies) if by == "agent" else {}
    tallies = dict.fromkeys(ticks, Tally()) | {key: tally for key, tally in tallies.items() if any(tally)}
    rows = [SpendRow(key, "", tally) for key, tally in tallies.items()]
    rows.sort(key=lambda row: (-row.tally.cost, row.key))
    others = []
    if most is not None and len(rows) > most + 1:
        rows, cheaper = rows[:most], rows[most:]
        others = [SpendRow("", f"{len(cheaper):,} cheaper {by}s", total(row.tally for row in cheaper))]
    if by == "turn":
        _describe_turns(reader, rows, homes)
    else:
        _name(reader, rows, by)
    if by in ("agent", "session"):
        _describe_threads(reader, rows, homes, ticks)
    if by == "session":
        _time_sessions(reader, rows)
    for row in rows:
        if not row.key and by in _KEYED_UNKNOWN:
            row.key = "unknown"
    return rows + others


def _name(reader: Reader, rows: Sequence[SpendRow], by: str) -> None:
    named = names(reader, by, [row.key for row in rows])
    for row in rows:
        row.name = named[row.key]


def _dearest(sums: Sums) -> dict[str, str]:
    """For each first value of the keys, the second value with which it spent most."""
    return {first: second for (first, second), _ in sorted(sums, key=lambda row: (bool(row[0][1]), row[1].cost))}


def _ticks(reader: Reader, query: Query, spenders: Mapping[str, Tally]) -> dict[str, list[Tick]]:
    """An agent can have ticks and no requests. Only a request says whether it is within a filter."""
    ticks = defaultdict(list)
    for tick in reader.marks(Tick, None, query.since, query.until):
        ticks[tick.thread].append(tick)
    others = {} if query.filters else reader.threads.described(ticks.keys() - spenders.keys())
    wanted = spenders.keys() | {key for key, thread in others.items() if reader.covers(thread.account)}
    return {key: ticks[key] for key in ticks.keys() & wanted}


def _describe_threads(
    reader: Reader, rows: Sequence[SpendRow], projects: Mapping[str, str], ticks: Mapping[str, list[Tick]]
) -> None:
    threads, project_names = reader.threads.described(row.key for row in rows), reader.project_names()
    for row in rows:
        thread, own_ticks = threads[row.key], ticks.get(row.key, ())
        row.session, row.parent, row.project = thread.session, thread.parent, projects.get(row.key, "")
        row.project_name = project_names.get(row.project, "")
        row.sent = sum(tick.outcome in ("whole", "notes") for tick in own_ticks)
        row.skipped = Counter(tick.reason for tick in own_ticks if tick.outcome == "skipped") if own_ticks else {}


def _time_sessions(reader: Reader, rows: Sequence[SpendRow]) -> None:
    spans = reader.threads.spans(row.key for row in rows)
    for row in rows:
        if row.key in spans:
            row.started, last = spans[row.key]
            row.length = last - row.started


def _describe_turns(reader: Reader, rows: Sequence[SpendRow], sessions: Mapping[str, str]) -> None:
    turns, titles = reader.turns(row.key for row in rows), reader.threads.titles(sessions[row.key] for row in rows)
    for row in rows:
        if row.key:
            row.session, row.session_name = sessions[row.key], titles[sessions[row.key]]
        if turn := turns.get(row.key):
            row.name = turn_name(turn)
            row.started, row.started_by = turn.at, "user" if turn.origin == "" else turn.origin
    _name(reader, [row for row in rows if not row.name], "turn")


def _unfinished(reader: Reader, query: Query) -> int:
    """Where the client's own total covers such a request, what it lacks is counted as unitemised."""
    counts = [(key, tally.unfinished) for key, tally in reader.sums.by(query, "session", "slot") if tally.unfinished]
    covered = reader.covered_until(session for (session, _), _ in counts)
    return sum(count for (session, slot), count in counts if slot > covered.get(session, -1))


def shortfall(reader: Reader, query: Query, whole: Tally) -> list[str]:
    """Why the total is too low, if it is."""
    return _too_low(_unfinished(reader, query) if whole.unfinished else 0)


def _too_low(unfinished: int) -> list[str]:
    lacking = plural(unfinished, "request")
    return [f"The total is too low: the transcripts lack the final output tokens of {lacking}."] if unfinished else []


def _notes(reader: Reader, query: Query, whole: Tally) -> list[str]:
    notes = []
    if whole.estimated:
        notes.append(f"~ {plural(whole.estimated, 'request')} priced from tokens at list price, or at your own.")
    if whole.unpriced:
        notes.append(f"+? leaves out {plural(whole.unpriced, 'request')} with no price; see `sidemeter doctor`.")
    if whole.pending:
        notes.append(f"+? leaves out {plural(whole.pending, 'pending request')}, whose tokens are not written yet.")
    if whole.lost:
        notes.append(f"+? leaves out {plural(whole.lost, 'lost request')}, cut short with no tokens written.")
    notes += _too_low(whole.unfinished)
    if whole.unitemised_cost:
        notes.append(
            f"{money(whole.unitemised_cost)} is unitemised: Claude Code counted it, and no source says on what."
        )
    if skipped := reader.skipped_lines():
        notes.append(f"Left out: {plural(skipped, 'unreadable line')} in the clients' files.")
    if whole.unattended_cost:
        origins = reader.sums.by(query.narrowed(origin=ORIGIN_NAMES), "origin")
        parts = ", ".join(f"{ORIGIN_NAMES[origin]} {money(tally.cost)}" for (origin,), tally in origins if tally.cost)
        notes.append(f"With nobody typing: {parts}.")
    return notes
