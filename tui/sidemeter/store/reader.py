"""Every question asked of the store; those about single requests are under `requests`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

from msgspec import json

from sidemeter.events import UNITEMISED, Commands, Limit, Mark, Position, SessionTotal
from sidemeter.ledger.prices import Prices, Rates
from sidemeter.ledger.recent import RECENT, Recent, recent
from sidemeter.ledger.snapshot import Alert
from sidemeter.ledger.tally import SLOT, Bucket, Tally, negated, tallies, total
from sidemeter.ledger.threads import Thread
from sidemeter.store.database import AMONG, EVERYONE, Database, as_list
from sidemeter.store.requests import Requests, back_to_work
from sidemeter.units import FOREVER, day_of

T = TypeVar("T")
M = TypeVar("M", bound=Mark)
Sums = list[tuple[Bucket, Tally]]
Table = Literal["totals", "pulses"]

_decode_thread = json.Decoder(Thread).decode
_SUMMED = ", ".join(f"sum({name})" for name in Tally._fields)


class Reader:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.requests = Requests(database)
        self._run = database.sql.execute

    def slots(self, table: Table, thread: str, since: int = 0, until: int = FOREVER) -> Sums:
        query = f"SELECT * FROM {table} WHERE thread = ? AND slot >= ? AND slot < ?"
        return _as_sums(self._run(query, (thread, since, until)))

    def series(self, thread: str, since: int, until: int = FOREVER, table: Table = "pulses") -> list[tuple[int, Tally]]:
        query = f"SELECT slot, {_SUMMED} FROM {table} WHERE thread = ? AND slot >= ? AND slot < ? GROUP BY slot"
        return [(row[0], Tally._make(row[1:])) for row in self._run(query, (thread, since, until))]

    def lifetime(self, thread: str, since: int = 0, until: int = FOREVER, table: Table = "totals") -> Sums:
        """A thread's sums over whole slots, without their times."""
        query = f"""SELECT thread, 0, session, kind, model, origin, {_SUMMED} FROM {table}
            WHERE thread = ? AND slot >= ? AND slot < ? GROUP BY session, kind, model, origin"""
        return _as_sums(self._run(query, (thread, since, until)))

    def today(self, now: int) -> Tally:
        day = day_of(now)
        return total(tally for _, tally in self.lifetime(EVERYONE, day.start, day.stop))

    def recent(self, thread: str, now: int) -> Recent:
        return recent(self.series(thread, now - RECENT), now)

    def itemised(self, session: str, until: int) -> int:
        """The cost of a session's requests up to a time."""
        query = "SELECT coalesce(sum(cost), 0) FROM totals WHERE session = ? AND kind != 'unitemised'"
        cost: int = self._run(query, (session,)).fetchone()[0]
        return cost - self.requests.cost_after(session, until)

    def sums(self, since: int, until: int, by_thread: bool) -> Sums:
        """Exact for any period: whole slots come from their sums, and ragged ends from the requests.

        Rows keep either their thread or their day, which is all that a report groups by.
        """
        first, last = -(-since // SLOT) * SLOT, until // SLOT * SLOT
        if by_thread:
            query = f"""SELECT thread, 0, session, kind, model, origin, {_SUMMED} FROM totals
                WHERE thread != ? AND slot >= ? AND slot < ? GROUP BY thread, session, kind, model, origin"""
            rows = _as_sums(self._run(query, (EVERYONE, first, until)))
        else:
            rows = list(self._by_day(first, until))
        surplus = self._part_of_slot(until, last + SLOT) if last < until < FOREVER else []
        return [*rows, *self._part_of_slot(since, first), *((bucket, negated(tally)) for bucket, tally in surplus)]

    def client_version(self) -> str:
        """Of the thread that made the latest request."""
        for (thread,) in self._run("SELECT key FROM threads ORDER BY last_at DESC LIMIT 20").fetchall():
            for entry in reversed(back_to_work(self.requests.newest(thread), 1)):
                if entry.request.version:
                    return entry.request.version
        return ""

    def models(self) -> set[str]:
        return {model for (model,) in self._run("SELECT DISTINCT model FROM totals WHERE thread = ?", (EVERYONE,))}

    def threads_using(self, models: Iterable[str]) -> set[str]:
        rows = self._run(f"SELECT DISTINCT thread FROM totals WHERE model {AMONG}", (as_list(models),))
        return {thread for (thread,) in rows} - {EVERYONE}

    def threads(self, keys: Iterable[str]) -> dict[str, Thread]:
        return self._threads(f"key {AMONG}", as_list(keys))

    def last_commands(self, sessions: Iterable[str]) -> dict[str, Commands | None]:
        with self.database.explained():
            return {key: thread.commands for key, thread in self.threads(sessions).items()}

    def threads_in(self, sessions: Iterable[str]) -> dict[str, Thread]:
        return self._threads(f"session {AMONG}", as_list(sessions))

    def threads_active(self, since: int = 0, until: int = FOREVER) -> dict[str, Thread]:
        return self._threads("last_at >= ? AND first_at < ?", since, until)

    def threads_revised(self, after: int, sessions: Iterable[str], since: int) -> dict[str, Thread]:
        """Those that are in `sessions` or were active since a time, so that an import of history adds none."""
        condition = f"revision > ? AND (+last_at >= ? OR +session {AMONG})"
        return self._threads(condition, after, since, as_list(sessions))

    def newest_sessions(self, since: int, count: int) -> list[str]:
        query = """SELECT session FROM threads INDEXED BY threads_by_time WHERE last_at >= ?
            GROUP BY session ORDER BY max(last_at) DESC LIMIT ?"""
        return [session for (session,) in self._run(query, (since, count))]

    def revision(self) -> int:
        return int(self._run("SELECT coalesce(max(revision), 0) FROM threads").fetchone()[0])

    def marks(self, shape: type[M], thread: str | None = None, since: int = 0, until: int = FOREVER) -> list[M]:
        of_thread = "?4 IS NULL" if thread is None else "thread = ?4"
        query = f"SELECT body FROM marks WHERE tag = ?1 AND at >= ?2 AND at < ?3 AND {of_thread} ORDER BY at"
        return self._decoded(shape, query, shape.__name__, since, until, thread)

    def session_totals(self, session: str) -> list[SessionTotal]:
        """The session's own totals, and those of every session that shares its count."""
        query = """SELECT body FROM session_totals
            WHERE session = ?1 OR started IN (SELECT started FROM session_totals WHERE session = ?1 AND started > 0)"""
        return self._decoded(SessionTotal, query, session)

    def sessions_with_totals(self, sessions: Iterable[str]) -> list[str]:
        query = f"SELECT DISTINCT session FROM session_totals WHERE session {AMONG}"
        return [session for (session,) in self._run(query, (as_list(sessions),))]

    def positions(self, paths: Iterable[str]) -> dict[str, Position]:
        found = {path: Position(path) for path in paths}
        stored = self._decoded(Position, f"SELECT body FROM positions WHERE path {AMONG}", as_list(found))
        return found | {position.path: position for position in stored}

    def changed(self, stamps: Mapping[str, str]) -> set[str]:
        """The paths that were not read to the end with these stamps."""
        query = "SELECT key FROM json_each(?) LEFT JOIN positions ON positions.path = key WHERE stamp IS NOT value"
        return {path for (path,) in self._run(query, (json.encode(stamps).decode(),))}

    def skipped_lines(self) -> int:
        return int(self._run("SELECT total(skipped) FROM positions").fetchone()[0])

    def note(self, shape: type[T], topic: str, key: str = "") -> T | None:
        return next(iter(self._decoded(shape, "SELECT body FROM notes WHERE topic = ? AND key = ?", topic, key)), None)

    def notes(self, shape: type[T], topic: str) -> dict[str, T]:
        rows = self._run("SELECT key, body FROM notes WHERE topic = ?", (topic,))
        return {key: json.decode(body, type=shape) for key, body in rows}

    def prices(self) -> Prices:
        return Prices(self.notes(list[Rates], "price"))

    def limits(self, now: int) -> list[Limit]:
        """A figure for a window that has since reset says nothing about the new one."""
        return [limit for limit in self.notes(Limit, "limit").values() if limit.resets is None or limit.resets > now]

    def newest_alerts(self, since: int, count: int) -> list[Alert]:
        query = "SELECT body FROM (SELECT * FROM alerts ORDER BY rowid DESC LIMIT ?) WHERE at >= ?"
        return self._decoded(Alert, query, count, since)

    def _by_day(self, since: int, until: int) -> Iterator[tuple[Bucket, Tally]]:
        query = "SELECT min(slot) FROM totals WHERE thread = ? AND slot >= ? AND slot < ?"
        while (slot := self._run(query, (EVERYONE, since, until)).fetchone()[0]) is not None:
            since = min(until, max(slot + SLOT, day_of(slot).stop))
            yield from ((bucket._replace(slot=slot), tally) for bucket, tally in self.lifetime(EVERYONE, slot, since))

    def _part_of_slot(self, since: int, end: int) -> Sums:
        """From a moment to the end of its slot. Unitemised cost goes by when its total was last seen."""
        sums: Sums = []
        for key in self.threads_active(since, end) if since < end else ():
            if key.endswith(UNITEMISED):
                sums += self.slots("totals", key, end - SLOT, end)
            else:
                sums += tallies(self.requests.of(key, since, end), SLOT)
        return sums

    def _threads(self, condition: str, *values: object) -> dict[str, Thread]:
        rows = self._run(f"SELECT key, body FROM threads WHERE {condition}", values)
        return {key: _decode_thread(body) for key, body in rows}

    def _decoded(self, shape: type[T], query: str, *values: object) -> list[T]:
        return [json.decode(body, type=shape) for (body,) in self._run(query, values)]


def _as_sums(rows: Iterable[Any]) -> Sums:
    split = len(Bucket._fields)
    return [(Bucket._make(row[:split]), Tally._make(row[split:])) for row in rows]
