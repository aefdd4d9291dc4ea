"""The form that requests are stored in, and writing it.

A *run* is one row that holds neighbouring requests of one thread, all within one slot. A live request is a run of one,
and history or a flood goes in by the dozen. No two of a thread's runs share a moment.

A *link* finds a run from a request's id. It is one integer: the id's checksum, then the run's id. A stranger with the
same checksum is dropped once its run is read.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from zlib import crc32

from lz4.block import LZ4BlockError, compress, decompress
from msgspec import DecodeError, Raw, msgpack

from sidemeter.ledger.requests import Entry, time_of
from sidemeter.ledger.tally import SLOT
from sidemeter.store.database import Database, as_list

Runs = dict[int, list[Entry]]
"""By id, oldest first."""

LINK_TABLES = ("links", "new_links")
RUN_BITS = 31
LAST_RUN = 2**RUN_BITS - 1

# Bits of runs.unpaired: the ways in which a request waits for a twin that no id would find.
REPORTED = 1
REPORTED_WITHOUT_ID = 2
LOCAL_WITHOUT_ID = 4

_LONGEST_RUN = 64
_GATHERED = range(64, 16_000)
_pack = msgpack.Encoder().encode
decode_entry = msgpack.Decoder(Entry).decode
_split = msgpack.Decoder(list[Raw]).decode
_unpack = msgpack.Decoder(list[Entry]).decode


class Rewrite:
    """One transaction's changes to the runs, gathered so that each table is written once."""

    def __init__(self, database: Database, request_ids_since: int) -> None:
        """Runs that end before `request_ids_since` are linked by their keys alone."""
        self._database, self._request_ids_since = database, request_ids_since
        self._fresh_ids = count(database.sql.execute("SELECT coalesce(max(id), 0) + 1 FROM runs").fetchone()[0])
        self._old_runs: list[int] = []
        self._old_misses: list[int] = []
        self._old_links: set[int] = set()
        self._runs: list[tuple[int, str, int, int, int, bytes]] = []
        self._misses: list[tuple[int, int, bytes]] = []
        self._links: list[int] = []

    def replace(self, old: Runs, entries: list[Entry]) -> None:
        """Put entries in place of neighbouring runs of one thread. Those keep their ids, and so most of their links."""
        old_ids = iter(old)
        new = {next(old_ids, 0) or next(self._fresh_ids): run for run in _cut(entries)}
        for key, run in old.items():
            if new.get(key) != run:
                self._old_runs.append(key)
                self._old_misses += [entry.request.at for entry in run if entry.miss]
                self._old_links.update(self._links_of(key, run))
        for key, run in new.items():
            if old.get(key) != run:
                first, last = run[0].request, run[-1].request
                self._runs.append((key, first.thread, first.at, last.at, unpaired(run), compress(_pack(run))))
                self._misses += [(entry.request.at, key, _pack(entry)) for entry in run if entry.miss]
                self.link(key, run)

    def link(self, key: int, run: list[Entry]) -> None:
        self._links += self._links_of(key, run)

    def finish(self) -> None:
        database = self._database
        links: Collection[int] = self._links
        if self._old_runs:
            database.delete("runs", id=self._old_runs)
            database.delete("misses", at=self._old_misses, run=self._old_runs)
            stale, links = self._old_links.difference(links), set(links) - self._old_links
            for table in LINK_TABLES:
                database.delete(table, link=stale)
        database.insert("INTO runs", self._runs)
        database.insert("INTO misses", self._misses)
        if links:
            self._add_links(links)

    def _add_links(self, links: Collection[int]) -> None:
        """Links fall at random, so a flood's batch would rewrite a page for each. They gather apart first."""
        run = self._database.sql.execute
        table = "new_links" if len(links) in _GATHERED else "links"
        run(f"INSERT OR IGNORE INTO {table} SELECT value FROM json_each(?)", (ascending(links),))
        if table == "new_links" and run("SELECT count(*) FROM new_links").fetchone()[0] >= _GATHERED.stop:
            run("INSERT OR IGNORE INTO links SELECT link FROM new_links")
            run("DELETE FROM new_links")

    def _links_of(self, key: int, run: list[Entry]) -> list[int]:
        ids = [entry.request.key for entry in run]
        if run[-1].request.at >= self._request_ids_since:
            ids += [e.request.request_id for e in run if e.request.request_id not in ("", e.request.key)]
        return [checksum << RUN_BITS | key for checksum in checksums(ids)]


def decode_run(body: bytes) -> list[Entry]:
    return _unpack(_decompressed(body))


def decode_backward(body: bytes) -> Iterator[Entry]:
    """For a caller that may want only the last few."""
    return map(decode_entry, reversed(_split(_decompressed(body))))


def checksums(ids: Iterable[str]) -> Iterator[int]:
    return map(crc32, map(str.encode, ids))


def ascending(numbers: Iterable[int]) -> str:
    """So that the links are walked once. Nearly is enough, and floats sort twice as fast as large integers."""
    return as_list(sorted(numbers, key=float))


def unpaired(entries: list[Entry]) -> int:
    bits = 0
    for entry in entries:
        if entry.request.source == "otlp":
            bits |= REPORTED if entry.request.request_id else REPORTED | REPORTED_WITHOUT_ID
        elif not entry.request.request_id:
            bits |= LOCAL_WITHOUT_ID
    return bits


def _decompressed(body: bytes) -> bytes:
    try:
        packed: bytes = decompress(body)
    except (LZ4BlockError, ValueError) as error:
        raise DecodeError from error
    return packed


def _cut(entries: list[Entry]) -> Iterator[list[Entry]]:
    start = 0
    while start < len(entries):
        slot_ends = entries[start].request.at // SLOT * SLOT + SLOT - 1
        last = entries[min(start + _LONGEST_RUN, len(entries)) - 1].request.at
        end = bisect_right(entries, min(slot_ends, last), start, key=time_of)
        yield entries[start:end]
        start = end
