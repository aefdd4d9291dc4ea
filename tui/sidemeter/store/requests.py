"""The stored requests, kept in runs.

A run is one row that holds neighbouring requests of one thread, all within one slot. A live request is a run of one,
and history or a flood goes in by the dozen. A thread's runs never overlap, and their ids rise with time.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import count
from zlib import crc32

from msgspec import msgpack

from sidemeter.ledger.cache import WORK
from sidemeter.ledger.requests import Entry
from sidemeter.ledger.tally import SLOT
from sidemeter.store.database import Database, as_list
from sidemeter.units import FOREVER

Runs = dict[int, list[Entry]]
"""By id, oldest first."""

_LONGEST_RUN = 128
# One integer joins an id to its run: the id's checksum, then the run's id. A stranger with the same checksum is
# dropped once its run is read.
_RUN_BITS = 31
_LAST_RUN = 2**_RUN_BITS - 1

_pack = msgpack.Encoder().encode
_decode_run = msgpack.Decoder(list[Entry]).decode
_decode_entry = msgpack.Decoder(Entry).decode


class Unpaired(IntEnum):
    """How a request waits for a twin that no id would find. As bits, what a run holds."""

    REPORTED = 1
    REPORTED_WITHOUT_ID = 2
    LOCAL_WITHOUT_ID = 4


class Requests:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.sql.execute

    def exist(self) -> bool:
        with self._database.explained():
            return self._run("SELECT 1 FROM runs").fetchone() is not None

    def named(self, ids: set[str]) -> list[Entry]:
        """Those whose key or request id is one of `ids`."""
        query = f"""SELECT body FROM runs WHERE id IN (SELECT link & {_LAST_RUN}
            FROM json_each(?) CROSS JOIN links ON link BETWEEN value AND value + {_LAST_RUN})"""
        found = self._entries(query, as_list(sorted(_links(ids, 0))))
        return [entry for entry in found if entry.request.key in ids or entry.request.request_id in ids]

    def any_unpaired(self, how: Unpaired) -> bool:
        return self._run(f"SELECT 1 FROM runs WHERE {_holding(how)}").fetchone() is not None

    def unpaired(self, how: Unpaired, since: int, until: int) -> list[Entry]:
        query = f"SELECT body FROM runs WHERE {_holding(how)} AND {_OVERLAPS}"
        found = self._entries(query, since, until)
        return [entry for entry in found if since <= entry.request.at < until and _unpaired([entry]) & how]

    def of(self, thread: str, since: int = 0, until: int = FOREVER) -> list[Entry]:
        found = self._entries(
            f"SELECT body FROM runs WHERE thread = ?3 AND {_OVERLAPS} {_IN_ORDER}", since, until, thread
        )
        return [entry for entry in found if since <= entry.request.at < until]

    def newest(self, thread: str, before: int = FOREVER) -> Iterator[Entry]:
        """Newest first, from the runs that end before a time. Read only as far as the caller iterates."""
        query = "SELECT body FROM runs WHERE thread = ? AND last_at < ? ORDER BY last_at DESC, id DESC"
        return (entry for (body,) in self._run(query, (thread, before)) for entry in reversed(_decode_run(body)))

    def first_at(self, thread: str) -> int | None:
        row = self._run(f"SELECT first_at FROM runs WHERE thread = ? {_IN_ORDER} LIMIT 1", (thread,)).fetchone()
        return row[0] if row else None

    def cost_after(self, session: str, moment: int) -> int:
        query = f"""SELECT body FROM runs
            WHERE thread IN (SELECT thread FROM totals WHERE session = ?1 AND slot > ?2 - {SLOT}) AND last_at > ?2"""
        later = self._entries(query, session, moment)
        return sum(entry.cost for entry in later if entry.request.at > moment and entry.request.session == session)

    def misses(self, since: int = 0, until: int = FOREVER, most: int = -1) -> list[Entry]:
        """The newest so many, oldest first."""
        query = "SELECT body FROM misses WHERE at >= ? AND at < ? ORDER BY at DESC LIMIT ?"
        return sorted((_decode_entry(body) for (body,) in self._run(query, (since, until, most))), key=in_order)

    def tail(self, thread: str, since: int) -> Runs:
        """The runs that reach a time or later."""
        rows = self._run(f"SELECT id, body FROM runs WHERE thread = ? AND last_at >= ? {_IN_ORDER}", (thread, since))
        return {run: _decode_run(body) for run, body in rows}

    def replace(self, tails: Mapping[str, tuple[Runs, Sequence[Entry]]]) -> None:
        """For each thread, put entries in place of its tail. Its runs keep their ids, and so most of their links."""
        fresh_ids = count(self._run("SELECT coalesce(max(id), 0) + 1 FROM runs").fetchone()[0])
        removed: Runs = {}
        added: Runs = {}
        for old, entries in tails.values():
            old_ids = iter(old)
            new = {next(old_ids, 0) or next(fresh_ids): run for run in _cut(entries)}
            removed |= {key: run for key, run in old.items() if new.get(key) != run}
            added |= {key: run for key, run in new.items() if old.get(key) != run}
        links: Collection[int] = _links_of(added)
        if removed:
            old_links = set(_links_of(removed))
            stale, links = old_links.difference(links), set(links) - old_links
            misses = [entry.request.at for run in removed.values() for entry in run if entry.miss]
            self._database.delete("runs", id=removed)
            self._database.delete("links", link=stale)
            self._database.delete("misses", at=misses, run=removed)
        self._run("INSERT OR IGNORE INTO links SELECT value FROM json_each(?)", (as_list(sorted(links)),))
        self._database.insert("INTO runs", [_row(key, run) for key, run in added.items()])
        self._database.insert(
            "INTO misses", [(e.request.at, key, _pack(e)) for key, run in added.items() for e in run if e.miss]
        )

    def _entries(self, query: str, *values: object) -> list[Entry]:
        return [entry for (body,) in self._run(query, values) for entry in _decode_run(body)]


_IN_ORDER = "ORDER BY last_at, id"
_OVERLAPS = f"last_at >= ?1 AND last_at < ?2 + {SLOT} AND first_at < ?2"


def in_order(entry: Entry) -> tuple[int, str]:
    return entry.request.at, entry.request.key


def back_to_work(newest: Iterable[Entry], works: int, since: int = FOREVER, most: int = 0) -> list[Entry]:
    """Oldest first: as far back as so many working requests, and on to a time while there are fewer than `most`."""
    found: list[Entry] = []
    for entry in newest:
        if works <= 0 and (entry.request.at < since or len(found) >= most):
            break
        found.append(entry)
        works -= entry.request.kind in WORK and entry.lifetime > 0
    return found[::-1]


def _cut(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    times, start = [entry.request.at for entry in entries], 0
    while start < len(times):
        end = min(start + _LONGEST_RUN, bisect_left(times, times[start] // SLOT * SLOT + SLOT, start))
        yield list(entries[start:end])
        start = end


def _row(key: int, run: list[Entry]) -> tuple[int, str, int, int, int, bytes]:
    first, last = run[0].request, run[-1].request
    return key, first.thread, first.at, last.at, _unpaired(run), _pack(run)


def _unpaired(entries: Sequence[Entry]) -> int:
    bits = 0
    for entry in entries:
        request = entry.request
        if request.source == "otlp":
            bits |= Unpaired.REPORTED if request.request_id else Unpaired.REPORTED | Unpaired.REPORTED_WITHOUT_ID
        elif not request.request_id:
            bits |= Unpaired.LOCAL_WITHOUT_ID
    return bits


def _holding(how: Unpaired) -> str:
    """As a list of values, which the index can serve and a bit test cannot."""
    return f"unpaired > 0 AND unpaired IN ({', '.join(str(bits) for bits in range(8) if bits & how)})"


def _links(ids: Iterable[str], run: int) -> list[int]:
    return [checksum << _RUN_BITS | run for checksum in map(crc32, map(str.encode, ids))]


def _links_of(runs: Runs) -> list[int]:
    links = []
    for key, run in runs.items():
        links += _links({entry.request.key for entry in run} | {entry.request.request_id for entry in run} - {""}, key)
    return links
