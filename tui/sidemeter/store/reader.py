"""Every question asked of the store. Those about requests, threads and sums are under those names."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec import json

from sidemeter.events import Commands, Limit, Mark, Position, SessionTotal, Turn
from sidemeter.ledger.facts import Run
from sidemeter.ledger.limits import Outlook, outlook, pace_span
from sidemeter.ledger.merge import in_order
from sidemeter.ledger.names import folder_names
from sidemeter.ledger.prices import Prices, Rates
from sidemeter.ledger.snapshot import Alert
from sidemeter.ledger.tally import SLOT, Tally
from sidemeter.request import PERHAPS_COPIED, Request
from sidemeter.store.database import AMONG, Database, as_list
from sidemeter.store.requests import Requests
from sidemeter.store.rows import path_hash
from sidemeter.store.sums import Query, Summer
from sidemeter.store.threads import Threads
from sidemeter.units import DAY, FOREVER, day_of

T = TypeVar("T")
M = TypeVar("M", bound=Mark)

Scope = Callable[[Mapping[str, str]], Sequence[str]]
"""Given the client of each stored account, the accounts that figures cover."""

_LONGEST_WINDOW = 32 * DAY


class Step(NamedTuple):
    """A request, for a timeline."""

    at: int
    context: int
    """Zero for one that does not carry the conversation on."""
    cost: int
    missed: bool


class Reader:
    def __init__(self, database: Database, scope: Scope | None = None) -> None:
        """Figures cover all that is stored; or the accounts in `scope`, and what belongs to none."""
        self.database, self._run = database, database.sql.execute
        self._accounts = accounts = scope(self.accounts()) if scope else None
        self.requests, self.threads, self.sums = Requests(database), Threads(database), Summer(database, accounts)

    def covers(self, account: str) -> bool:
        return self._accounts is None or account in ("", *self._accounts)

    def today(self, now: int) -> Tally:
        day = day_of(now)
        return self.sums.total(Query(day.start, day.stop))

    def misses(self, query: Query, most: int = -1) -> list[Request]:
        """The newest so many, oldest first."""
        where, values = self._missed(query)
        return sorted(self.requests.select(f"{where} ORDER BY at DESC LIMIT ?", *values, most), key=in_order)

    def tokens_missed(self, query: Query) -> dict[tuple[str, str], int]:
        """By kind and model."""
        where, values = self._missed(query)
        sql = f"SELECT kind, model, sum(miss_tokens) FROM requests WHERE {where} GROUP BY kind, model"
        return {(kind, model): lost for kind, model, lost in self._run(sql, values)}

    def dearest_miss(self, query: Query) -> Request | None:
        where, values = self._missed(query)
        dearest = f"SELECT id FROM requests WHERE {where} ORDER BY miss_cost DESC, miss_tokens DESC"
        return next(self.requests.select(f"id = ({dearest})", *values), None)

    def miss_times(self, causes: Iterable[str], since: int, until: int) -> list[tuple[int, str, str]]:
        """With their threads and clients, oldest first."""
        query = f"""SELECT at, thread, client FROM requests
            WHERE miss_cause != '' AND at >= ? AND at < ? AND miss_cause {AMONG} ORDER BY at"""
        return self._run(query, (since, until, as_list(causes))).fetchall()

    def client_version(self, client: str) -> str:
        query = "SELECT version FROM requests WHERE version != '' AND client = ? ORDER BY at DESC LIMIT 1"
        return str(next(self._run(query, (client,)), ("",))[0])

    def heard(self, client: str) -> dict[str, int]:
        """When each of its sources last showed signs of life."""
        return self.properties(int, f"heard {client}")

    def newest_sessions(self, since: int, count: int) -> list[str]:
        condition, values = self.sums.condition({})
        query = f"""SELECT session FROM rollup INDEXED BY rollup_by_time WHERE slot > ? AND {condition}
            AND session != '' AND (SELECT last_at FROM threads WHERE key = thread) >= ?
            GROUP BY session ORDER BY max(slot) DESC, session LIMIT ?"""
        return [session for (session,) in self._run(query, (since - SLOT, *values, since, count))]

    def newest_requests(self, query: Query) -> Iterator[Request]:
        where, values = self._within(query)
        return self.requests.select(f"{where} ORDER BY at DESC", *values)

    def steps_of(self, query: Query) -> list[Step]:
        """Oldest first."""
        where, values = self._within(query)
        columns = "at, iif(kind IN ('main', 'agent'), input + read + write, 0), cost, miss_cause != ''"
        return list(map(Step._make, self._run(f"SELECT {columns} FROM requests WHERE {where} ORDER BY at", values)))

    def project_names(self) -> dict[str, str]:
        """Told apart among all that are stored, so that each project has one name everywhere."""
        query = "SELECT project FROM threads UNION SELECT DISTINCT project FROM rollup"
        return folder_names(project for (project,) in self._run(query) if project)

    def accounts(self) -> dict[str, str]:
        """With the client of each."""
        query = """SELECT account, client FROM threads WHERE account != ''
            UNION SELECT copy.account, client FROM copied_sessions AS copy JOIN threads ON key = copy.session"""
        with self.database.explained():
            return dict(self._run(query).fetchall())

    def turns(self, keys: Iterable[str]) -> dict[str, Turn]:
        return {row[0]: Turn(*row) for row in self._run(f"SELECT * FROM turns WHERE key {AMONG}", (as_list(keys),))}

    def turn_times(self, schedule: str) -> dict[str, int]:
        """Of the turns that it started, oldest first."""
        query = "SELECT key, at FROM turns WHERE schedule != '' AND schedule = ? ORDER BY at"
        return dict(self._run(query, (schedule,)).fetchall())

    def runs(self, schedule: str, session: str) -> list[Run]:
        """Oldest first, each with the agents that it launched."""
        times = self.turn_times(schedule)
        spent = dict(self.sums.by(Query().narrowed(session=[session]), "turn")) if times else {}
        return [Run(at, spent.get((turn,), Tally())) for turn, at in times.items()]

    def last_commands(self, sessions: Iterable[str]) -> dict[str, Commands | None]:
        with self.database.explained():
            return {key: thread.commands for key, thread in self.threads.get(sessions).items()}

    def marks(self, shape: type[M], thread: str | None = None, since: int = 0, until: int = FOREVER) -> list[M]:
        of_thread = "?4 IS NULL" if thread is None else "thread = ?4"
        query = f"SELECT body FROM thread_events WHERE type = ?1 AND at >= ?2 AND at < ?3 AND {of_thread} ORDER BY at"
        return [json.decode(body, type=shape) for (body,) in self._run(query, (shape.__name__, since, until, thread))]

    def session_totals(self, session: str) -> list[SessionTotal]:
        """The session's own totals, and those of every session that shares its count."""
        query = """SELECT * FROM client_totals
            WHERE session = ?1 OR started IN (SELECT started FROM client_totals WHERE session = ?1 AND started > 0)"""
        return [SessionTotal(*row) for row in self._run(query, (session,))]

    def covered_until(self, sessions: Iterable[str]) -> dict[str, int]:
        """For each session that has a total of the client's own, the latest time that one covers."""
        query = f"SELECT session, max(until) FROM client_totals WHERE session {AMONG} GROUP BY session"
        return dict(self._run(query, (as_list(sessions),)).fetchall())

    def counted_by_client(self, session: str, since: int, until: int) -> int:
        """What the client counts a session's requests as, after one time and up to another."""
        return self._counted_after(session, since) - self._counted_after(session, until)

    def is_comparable(self, session: str) -> bool:
        """Whether it is known what the client counts each of a session's requests as."""
        return not self._run("SELECT 1 FROM rollup WHERE session = ? AND client_cost_unknown", (session,)).fetchone()

    def earliest_copy(self, since: int) -> int | None:
        """When the oldest request was made that a session active since a time may have copied from another."""
        query = """SELECT min(at) FROM requests WHERE claim >= ? AND id IN (
            SELECT (SELECT id FROM requests WHERE thread = threads.key AND source = 'transcript' ORDER BY at)
            FROM threads WHERE last_at >= ? AND key = session)"""
        at: int | None = self._run(query, (PERHAPS_COPIED, since)).fetchone()[0]
        return at

    def positions(self, paths: Iterable[str]) -> dict[str, Position]:
        by_hash = {path_hash(path): path for path in paths}
        found = {path: Position(path) for path in by_hash.values()}
        for key, *rest in self._run(f"SELECT * FROM files WHERE path_hash {AMONG}", (as_list(by_hash),)):
            found[by_hash[key]] = Position(by_hash[key], *rest)
        return found

    def changed(self, stamps: Mapping[str, str]) -> set[str]:
        """The paths that were not read to the end with these stamps."""
        hashes = {path: path_hash(path) for path in stamps}
        query = f"SELECT path_hash, stamp FROM files WHERE path_hash {AMONG}"
        stored = dict(self._run(query, (as_list(sorted(hashes.values())),)).fetchall())
        return {path for path, stamp in stamps.items() if stored.get(hashes[path]) != stamp}

    def skipped_lines(self) -> int:
        return int(self._run("SELECT total(skipped) FROM files").fetchone()[0])

    def property(self, shape: type[T], topic: str, key: str = "") -> T | None:
        row = self._run("SELECT body FROM properties WHERE topic = ? AND key = ?", (topic, key)).fetchone()
        return json.decode(row[0], type=shape) if row else None

    def properties(self, shape: type[T], topic: str) -> dict[str, T]:
        rows = self._run("SELECT key, body FROM properties WHERE topic = ?", (topic,))
        return {key: json.decode(body, type=shape) for key, body in rows}

    def prices(self) -> Prices:
        return Prices(self.properties(list[Rates], "price"))

    def limits(self, now: int) -> list[Limit]:
        """The latest reading of each account's windows. One for a window that has since reset says nothing."""
        query = """SELECT window, max(at), percent, resets, account, repeated_at, client FROM limit_readings
            WHERE at > ? AND (resets IS NULL OR resets > ?) GROUP BY account, window"""
        found = [Limit(*row) for row in self._run(query, (now - _LONGEST_WINDOW, now))]
        return [limit for limit in found if self.covers(limit.account)]

    def outlooks(self, now: int) -> list[Outlook]:
        query = (
            "SELECT * FROM limit_readings WHERE account = ? AND window = ? AND max(at, repeated_at) >= ? ORDER BY at"
        )
        found = []
        for limit in self.limits(now):
            rows = self._run(query, (limit.account, limit.window, now - pace_span(limit.window)))
            found.append(outlook(limit, [Limit(*row) for row in rows], now))
        return found

    def limit_readings(self, since: int) -> list[Limit]:
        """Oldest first, of every window that had not reset by a time."""
        rows = self._run("SELECT * FROM limit_readings WHERE coalesce(resets, at) >= ? ORDER BY at", (since,))
        return [limit for row in rows if self.covers((limit := Limit(*row)).account)]

    def newest_alerts(self, since: int, count: int) -> list[Alert]:
        query = """SELECT kind, at, message, thread, cost FROM (SELECT * FROM raised_alerts ORDER BY rowid DESC LIMIT ?)
            WHERE at >= ?"""
        return [Alert(*row) for row in self._run(query, (count, since))]

    def _within(self, query: Query) -> tuple[str, list[object]]:
        """Requests have no index of their sessions or turns, so the rollup says which threads to look in."""
        if query.filters.keys() & {"session", "turn"} and "thread" not in query.filters:
            query = query.narrowed(thread=self.sums.values_of("thread", query))
        return self._matching(query)

    def _missed(self, query: Query) -> tuple[str, list[object]]:
        condition, values = self._matching(query)
        return f"miss_cause != '' AND {condition}", values

    def _matching(self, query: Query) -> tuple[str, list[object]]:
        condition, values = self.sums.condition(query.filters)
        return f"at >= ? AND at < ? AND {condition}", [query.since, query.until, *values]

    def _counted_after(self, session: str, moment: int) -> int:
        slot = moment // SLOT * SLOT
        query = f"""SELECT (SELECT coalesce(sum(client_cost), 0) FROM rollup WHERE session = ?1 AND slot > ?2)
            + (SELECT coalesce(sum(client_cost), 0) FROM requests INDEXED BY requests_by_thread
                WHERE thread IN (SELECT thread FROM rollup WHERE session = ?1 AND slot = ?2)
                AND at > ?3 AND at < ?2 + {SLOT} AND session = ?1)"""
        return int(self._run(query, (session, slot, moment)).fetchone()[0])
