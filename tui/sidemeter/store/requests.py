"""The table of requests, with the rollup that follows it."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from zlib import crc32

from msgspec.structs import astuple

from sidemeter.ledger.cadence import Summaries
from sidemeter.ledger.merge import TWIN_WINDOW, fingerprint, former_key
from sidemeter.ledger.rates import Payment
from sidemeter.ledger.tally import STEP
from sidemeter.request import Request
from sidemeter.store.database import AMONG, Database, as_list
from sidemeter.store.rows import REQUEST
from sidemeter.units import FOREVER

DIMENSIONS = (
    *("thread", "slot", "session", "kind", "model", "origin"),
    *("client", "account", "project", "branch", "agent_type", "skill", "turn"),
)
MEASURES = (
    *("requests", "cost", "input", "output", "read", "write", "write_1h", "misses", "miss_cost"),
    *("estimated", "unpriced", "unfinished", "client_cost", "client_cost_unknown"),
)

# Binding values is most of an import's time in the store, so a request with the defaults from here on leaves them out.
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

    def related(self, observations: Sequence[Request]) -> list[Request]:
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
        found = [*self._by_request_id([each.key for each in reported])]
        found += self._by_key(keys)
        if reported or has_unjoined:
            found += self._twins(local, reported, found)
        return list({_identity(each): each for each in found}.values())

    def replace(self, old: Sequence[Request], new: Sequence[Request], revision: int) -> None:
        """A row that keeps its identity is changed in place, which spares the indexes of its keys."""
        ids = self._ids(old)
        if ids:
            self._roll_up(-1, f"id {AMONG}", as_list(ids.values()))
            staying = {ids.pop(_identity(each)): each for each in new if _identity(each) in ids}
            self._run(f"DELETE FROM requests WHERE id {AMONG}", (as_list(ids.values()),))
            rows = [(id, revision, 0, *REQUEST.row(request)) for id, request in staying.items()]
            self._database.insert(f"OR FAIL INTO requests (id, revision, key_hash, {REQUEST.listed})", rows, _IN_PLACE)
            self._roll_up(+1, f"id {AMONG}", as_list(staying))
            self._run("DELETE FROM rollup WHERE rows = 0")
            changed = set(map(_identity, staying.values()))
            new = [each for each in new if _identity(each) not in changed]
        if new:
            (last_id,) = self._run("SELECT coalesce(max(id), 0) FROM requests").fetchone()
            self.insert(new, revision)
            self._roll_up(+1, "id > ?", last_id)

    def insert(self, requests: Iterable[Request], revision: int = 0) -> None:
        """This leaves the rollup behind. Any failure undoes the whole transaction, so OR FAIL spares a journal."""
        usual, whole = [], []
        for request in requests:
            values = astuple(request)
            if values[_USUAL_COLUMNS:] == _DEFAULTS:
                usual.append((revision, _hash(request.key), *values[:_USUAL_COLUMNS]))
            else:
                whole.append((revision, _hash(request.key), *REQUEST.row(request)))
        for rows, names in ((usual, REQUEST.names[:_USUAL_COLUMNS]), (whole, REQUEST.names)):
            self._database.insert(f"OR FAIL INTO requests (revision, key_hash, {', '.join(names)})", rows)

    def rebuild_rollup(self) -> None:
        self._run("DELETE FROM rollup")
        self._roll_up(+1, "id > ?", 0)

    def _roll_up(self, sign: int, condition: str, value: object) -> None:
        dimensions = ", ".join(DIMENSIONS)
        sums = ", ".join(f"{sign} * sum({name})" for name in MEASURES)
        additions = ", ".join(f"{name} = {name} + excluded.{name}" for name in (*MEASURES, "rows"))
        query = f"""INSERT OR FAIL INTO rollup SELECT {dimensions}, {sums}, {sign} * count(*) FROM contributions
            WHERE {condition} GROUP BY {dimensions} ON CONFLICT ({dimensions}) DO UPDATE SET {additions}"""
        self._run(query, (value,))

    def _ids(self, requests: Sequence[Request]) -> dict[tuple[str, ...], int]:
        if not requests:
            return {}
        wanted = set(map(_identity, requests))
        query = f"SELECT id, {', '.join(_IDENTITY)} FROM requests WHERE key_hash {AMONG}"
        rows = self._run(query, (as_list(_hash(each.key) for each in requests),))
        return {row[1:]: row[0] for row in rows if row[1:] in wanted}

    def _has_any_only_reported(self) -> bool:
        query = "SELECT 1 FROM requests INDEXED BY requests_only_reported WHERE source = 'otlp'"
        return self._run(query).fetchone() is not None

    def _by_key(self, keys: list[str]) -> list[Request]:
        found = list(self.select(f"key_hash {AMONG}", as_list(map(_hash, keys))))
        wanted = set(keys) if found else set()
        return [request for request in found if request.key in wanted]

    def _by_request_id(self, ids: list[str]) -> Iterable[Request]:
        if not ids:
            return ()
        self._run("CREATE INDEX IF NOT EXISTS requests_by_request_id ON requests (request_id) WHERE request_id != ''")
        return self.select(f"request_id != '' AND request_id {AMONG}", as_list(ids))

    def _twins(self, local: Sequence[Request], reported: Sequence[Request], found: Sequence[Request]) -> list[Request]:
        """Where either side has no request id, only time and tokens narrow the search."""
        searches = (
            (local, "source = 'otlp' AND request_id = ''"),
            ([each for each in local if not each.request_id], "source = 'otlp'"),
            (reported, "request_id = '' AND counted"),
            ([each for each in reported if not each.request_id], "counted"),
        )
        nearby: list[Request] = []
        for observations, condition in searches:
            if times := [each.at for each in observations]:
                nearby += self.select(
                    f"{condition} AND at BETWEEN ? AND ?", min(times) - TWIN_WINDOW, max(times) + TWIN_WINDOW
                )
        if not nearby:
            return []
        known = (each for request in (*local, *reported, *found) for each in request.observations or (request,))
        wanted = set(map(fingerprint, known))
        return [each for each in nearby if not wanted.isdisjoint(map(fingerprint, each.observations or (each,)))]


def _hash(key: str) -> int:
    return crc32(key.encode())
