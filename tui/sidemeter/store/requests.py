"""The table of requests, with the rollup that follows it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import compress
from operator import attrgetter, ne
from zlib import crc32

from msgspec import Struct
from msgspec.structs import astuple

from sidemeter.ledger.cadence import Summaries
from sidemeter.ledger.merge import TWIN_WINDOW, fingerprint, former_key, in_order
from sidemeter.ledger.rates import Payment
from sidemeter.ledger.tally import STEP
from sidemeter.request import Request
from sidemeter.store.database import AMONG, Database, as_json, as_list
from sidemeter.store.rows import REQUEST
from sidemeter.units import FOREVER

DIMENSIONS = (
    *("thread", "slot", "session", "kind", "model", "origin"),
    *("client", "account", "project", "branch", "agent_type", "skill", "turn"),
)
MEASURES = (
    *("requests", "cost", "input", "output", "read", "write", "write_1h", "misses", "miss_cost"),
    *("estimated", "unpriced", "unfinished", "client_cost", "client_cost_unknown", "pending", "lost"),
)

Stored = dict[int, Request]
"""By the id of its row."""

# Binding values is most of the time of a write, so from this column on, those that have their default are left out.
_USUAL_COLUMNS = REQUEST.names.index("client")
_DEFAULTS = astuple(Request("transcript", "", "", "", "", 0, "main", ""))[_USUAL_COLUMNS:]

_IDENTITY = ("key", "source", "request_id")
_identity = attrgetter(*_IDENTITY)
_IN_PLACE = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("revision", *REQUEST.names) if name not in _IDENTITY
)


class Requests:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.sql.execute

    def select(self, condition: str, *values: object) -> Iterator[Request]:
        """Read only as far as the caller iterates."""
        return map(REQUEST.struct, self._run(f"SELECT {REQUEST.listed} FROM requests WHERE {condition}", values))

    def of(self, thread: str, since: int = 0, until: int = FOREVER) -> Iterator[Request]:
        return self.select("thread = ? AND at >= ? AND at < ? ORDER BY at, key", thread, since, until)

    def onwards(self, thread: str, since: int, in_hand: Stored) -> Iterator[Request]:
        """As `of`, without reading again those that are already `in_hand`."""
        condition = f"thread = ? AND at >= ? AND NOT +id {AMONG} ORDER BY at, key"
        others = self.select(condition, thread, since, as_list(in_hand))
        return merge(others, sorted(in_hand.values(), key=in_order), key=in_order) if in_hand else others

    def newest(self, thread: str, before: int = FOREVER) -> Iterator[Request]:
        return self.select("thread = ? AND at < ? ORDER BY at DESC, key DESC", thread, before)

    def summaries(self, thread: str, since: int, most: int) -> Summaries:
        condition = "thread = ? AND at >= ? AND kind = 'summary' ORDER BY at DESC, key DESC LIMIT ?"
        query = f"SELECT at - duration, miss_cause FROM requests WHERE {condition}"
        rows = self._run(query, (thread, since, most)).fetchall()[::-1]
        last = next(self.select(condition, thread, since, 1)) if rows else None
        return Summaries([start for start, _ in rows], [start for start, cause in rows if cause], last)

    def work_times(self, thread: str, after: int, most: int) -> list[int]:
        query = (
            "SELECT at FROM requests WHERE thread = ? AND at > ? AND kind IN ('main', 'agent') ORDER BY at DESC LIMIT ?"
        )
        return [at for (at,) in self._run(query, (thread, after, most))]

    def first_at(self, thread: str) -> int | None:
        first: int | None = self._run("SELECT min(at) FROM requests WHERE thread = ?", (thread,)).fetchone()[0]
        return first

    def first_prompt(self, thread: str) -> int:
        query = "SELECT input + read + write FROM requests WHERE thread = ? AND kind IN ('main', 'agent') ORDER BY at"
        return int(next(self._run(query, (thread,)), (0,))[0])

    def payments(self, thread: str, since: int, most: int) -> list[Payment]:
        """Oldest first."""
        query = (
            "SELECT at, cost, input + write, turn FROM requests WHERE thread = ? AND at > ? ORDER BY at DESC LIMIT ?"
        )
        return self._run(query, (thread, since, most)).fetchall()[::-1]

    def step_stamps(self, since: int, now: int) -> dict[int, str]:
        """For each step of the live graphs, something that differs after any change to its requests."""
        query = f"""SELECT value, (SELECT count(*) || ' ' || max(revision) FROM requests
            WHERE at >= value AND at < iif(value + {STEP} > ?, {FOREVER}, value + {STEP})) FROM json_each(?)"""
        return dict(self._run(query, (now, as_list(range(since, now + 1, STEP)))))

    def related(self, observations: Sequence[Request]) -> Stored:
        """Every stored request that these observations could repeat, join or part."""
        keys, local, reported = list[str](), list[Request](), list[Request]()
        for each in observations:
            keys.append(each.key)
            if not each.request_id:
                keys.append(former_key(each))
            (reported if each.source == "otlp" else local).append(each)
        # A request that only telemetry has had is stored under its request id, and a joined one has that as its own.
        has_unjoined = self._has_any_only_reported()
        if has_unjoined:
            keys += [each.request_id for each in local if each.request_id]
        found = self._by_request_id([each.key for each in reported]) | self._by_key(keys)
        if reported or has_unjoined:
            found |= self._twins(local, reported, found.values())
        return found

    def replace(self, old: Sequence[Request], new: Sequence[Request], revision: int, in_hand: Stored) -> None:
        """A row that keeps its identity is changed in place, which spares the indexes of its keys."""
        if ids := self._ids(old, in_hand):
            self._roll_up(-1, f"id {AMONG}", as_list(ids.values()))
            staying, arriving = Stored(), []
            for request in new:
                if row_id := ids.pop(_identity(request), None):
                    staying[row_id] = request
                else:
                    arriving.append(request)
            self._run(f"DELETE FROM requests WHERE id {AMONG}", (as_list(ids.values()),))
            self._write(staying.items(), revision, _IN_PLACE)
            self._roll_up(+1, f"id {AMONG}", as_list(staying))
            self._run("DELETE FROM rollup WHERE rows = 0")
            new = arriving
        if new:
            self._roll_up(+1, "id >= ?", self.insert(new, revision))

    def insert(self, requests: Iterable[Request], revision: int = 0) -> int:
        """This leaves the rollup behind. Returns the id of the first."""
        first_id: int = self._run("SELECT coalesce(max(id), 0) + 1 FROM requests").fetchone()[0]
        self._write(enumerate(requests, first_id), revision)
        return first_id

    def rebuild_rollup(self) -> None:
        self._run("DELETE FROM rollup")
        self._roll_up(+1, "id > ?", 0)

    def _write(self, numbered: Iterable[tuple[int, Request]], revision: int, ending: str = "") -> None:
        """Any failure undoes the whole transaction, so OR FAIL spares a journal."""
        by_rare_columns = defaultdict[tuple[bool, ...], list[tuple[object, ...]]](list)
        for row_id, request in numbered:
            values = astuple(request)
            row, rare = (row_id, revision, _hash(request.key), *values[:_USUAL_COLUMNS]), values[_USUAL_COLUMNS:]
            if rare == _DEFAULTS:
                by_rare_columns[()].append(row)
            else:
                is_given = tuple(map(ne, rare, _DEFAULTS))
                by_rare_columns[is_given].append((*row, *map(_as_column, compress(rare, is_given))))
        for is_given, rows in by_rare_columns.items():
            names = (*REQUEST.names[:_USUAL_COLUMNS], *compress(REQUEST.names[_USUAL_COLUMNS:], is_given))
            self._database.insert(f"OR FAIL INTO requests (id, revision, key_hash, {', '.join(names)})", rows, ending)

    def _roll_up(self, sign: int, condition: str, value: object) -> None:
        dimensions = ", ".join(DIMENSIONS)
        sums = ", ".join(f"{sign} * sum({name})" for name in MEASURES)
        additions = ", ".join(f"{name} = {name} + excluded.{name}" for name in (*MEASURES, "rows"))
        query = f"""INSERT OR FAIL INTO rollup SELECT {dimensions}, {sums}, {sign} * count(*) FROM contributions
            WHERE {condition} GROUP BY {dimensions} ON CONFLICT ({dimensions}) DO UPDATE SET {additions}"""
        self._run(query, (value,))

    def _stored(self, condition: str, *values: object) -> Stored:
        rows = self._run(f"SELECT id, {REQUEST.listed} FROM requests WHERE {condition}", values)
        return {row[0]: REQUEST.struct(row[1:]) for row in rows}

    def _ids(self, requests: Sequence[Request], in_hand: Stored) -> dict[tuple[str, ...], int]:
        known = {_identity(request): row_id for row_id, request in in_hand.items()}
        if others := [_hash(each.key) for each in requests if _identity(each) not in known]:
            query = f"SELECT id, {', '.join(_IDENTITY)} FROM requests WHERE key_hash {AMONG}"
            known |= {row[1:]: row[0] for row in self._run(query, (as_list(others),))}
        return {identity: known[identity] for identity in map(_identity, requests)}

    def _has_any_only_reported(self) -> bool:
        query = "SELECT 1 FROM requests INDEXED BY requests_only_reported WHERE source = 'otlp'"
        return self._run(query).fetchone() is not None

    def _by_key(self, keys: list[str]) -> Stored:
        found = self._stored(f"key_hash {AMONG}", as_list(map(_hash, keys)))
        wanted = set(keys) if found else set()
        return {row_id: request for row_id, request in found.items() if request.key in wanted}

    def _by_request_id(self, ids: list[str]) -> Stored:
        if not ids:
            return {}
        self._run("CREATE INDEX IF NOT EXISTS requests_by_request_id ON requests (request_id) WHERE request_id != ''")
        return self._stored(f"request_id != '' AND request_id {AMONG}", as_list(ids))

    def _twins(self, local: Sequence[Request], reported: Sequence[Request], found: Iterable[Request]) -> Stored:
        """Where either side has no request id, only time and tokens narrow the search."""
        searches = (
            (local, "source = 'otlp' AND request_id = ''"),
            ([each for each in local if not each.request_id], "source = 'otlp'"),
            (reported, "request_id = '' AND counted"),
            ([each for each in reported if not each.request_id], "counted"),
        )
        nearby = Stored()
        for observations, condition in searches:
            if times := [each.at for each in observations]:
                nearby |= self._stored(
                    f"{condition} AND at BETWEEN ? AND ?", min(times) - TWIN_WINDOW, max(times) + TWIN_WINDOW
                )
        if not nearby:
            return {}
        known = (each for request in (*local, *reported, *found) for each in request.observations or (request,))
        wanted = set(map(fingerprint, known))
        return {
            row_id: each
            for row_id, each in nearby.items()
            if not wanted.isdisjoint(map(fingerprint, each.observations or (each,)))
        }


def _as_column(value: object) -> object:
    return as_json(value) if isinstance(value, (tuple, Struct)) else value


def _hash(key: str) -> int:
    return crc32(key.encode())
