"""Opening the store, its format, and turning SQLite's failures into messages."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgspec

from sidemeter.errors import StoreError
from sidemeter.ledger.tally import Bucket, Tally

FORMAT = 2
EVERYONE = "*"
"""The thread under which all threads' sums are kept again, so that the header reads few rows."""
AMONG = "IN (SELECT value FROM json_each(?))"

IN_MEMORY = Path(":memory:")

_APPLICATION_ID = int.from_bytes(b"sdmt")
_LOCK_WAIT_S = 5

_SUMS = f"""(
    thread TEXT, slot INTEGER, session TEXT, kind TEXT, model TEXT, origin TEXT,
    {", ".join(f"{name} INTEGER" for name in Tally._fields)},
    PRIMARY KEY ({", ".join(Bucket._fields)})
) WITHOUT ROWID"""

# Each `body` is a struct: MessagePack for requests, under LZ4 in a run, and JSON elsewhere. The other columns repeat
# only what is searched for.
_SCHEMA = f"""
CREATE TABLE runs (id INTEGER PRIMARY KEY, thread TEXT, first_at INTEGER, last_at INTEGER, unpaired INTEGER, body BLOB);
CREATE INDEX runs_by_thread ON runs (thread, last_at);
CREATE INDEX runs_unpaired ON runs (unpaired, last_at) WHERE unpaired > 0;
CREATE TABLE links (link INTEGER PRIMARY KEY);
CREATE TABLE new_links (link INTEGER PRIMARY KEY);
CREATE TABLE misses (at INTEGER, run INTEGER, body BLOB);
CREATE INDEX misses_by_time ON misses (at);
CREATE TABLE totals {_SUMS};
CREATE INDEX totals_by_session ON totals (session, slot, cost);
CREATE TABLE pulses {_SUMS};
CREATE TABLE threads (
    key TEXT PRIMARY KEY, session TEXT, first_at INTEGER, last_at INTEGER, revision INTEGER, body BLOB
) WITHOUT ROWID;
CREATE INDEX threads_by_session ON threads (session);
CREATE INDEX threads_by_time ON threads (last_at);
CREATE INDEX threads_by_revision ON threads (revision);
CREATE TABLE marks (tag TEXT, thread TEXT, at INTEGER, body BLOB, PRIMARY KEY (tag, thread, at, body)) WITHOUT ROWID;
CREATE TABLE session_totals (
    session TEXT, live_or_cost INTEGER, started INTEGER, body BLOB, PRIMARY KEY (session, live_or_cost)
) WITHOUT ROWID;
CREATE INDEX session_totals_by_start ON session_totals (started);
CREATE TABLE positions (path TEXT PRIMARY KEY, stamp TEXT, skipped INTEGER, body BLOB) WITHOUT ROWID;
CREATE TABLE notes (topic TEXT, key TEXT, body BLOB, PRIMARY KEY (topic, key)) WITHOUT ROWID;
CREATE TABLE alerts (episode TEXT, at INTEGER, held_until INTEGER, body BLOB);
CREATE INDEX alerts_by_episode ON alerts (episode, held_until);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT}
"""

_EXPLANATIONS = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk refused a read or write; it may be full",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check its permissions and its folder's",
    sqlite3.SQLITE_BUSY: "another program has it locked",
    sqlite3.SQLITE_CORRUPT: "it is corrupt; move it aside, and sidemeter reads the transcripts again",
    sqlite3.SQLITE_NOTADB: "it is corrupt or not a database; move it aside, and sidemeter reads the transcripts again",
}


def as_list(values: Iterable[object]) -> str:
    """The value for an `AMONG`."""
    return msgspec.json.encode(list(values)).decode()


class Database:
    """One connection. Any number of processes may hold one, and each may write."""

    def __init__(self, path: Path, lock_wait_s: float = _LOCK_WAIT_S) -> None:
        self.path, self._flushing = path, False
        with self.explained():
            if path != IN_MEMORY and not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)  # SQLite gives its side files the same mode
            self.sql = sqlite3.connect(path, timeout=lock_wait_s, isolation_level=None, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self.sql.close()
                raise

    def close(self) -> None:
        self.sql.close()

    def expect_bulk(self) -> None:
        """Hold a large transaction in memory, and leave `checkpoint` to a process that can wait for the disk."""
        self.sql.execute("PRAGMA cache_size = -49152")
        self.sql.execute("PRAGMA wal_autocheckpoint = 64000")

    def checkpoint(self) -> None:
        with self.explained():
            self.sql.execute("PRAGMA wal_checkpoint")

    def purge(self) -> None:
        """Leave no trace of what was deleted, in free pages or in the log."""
        with self.explained():
            self.sql.execute("VACUUM")
            self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def insert(self, into: str, rows: Sequence[Sequence[object]], ending: str = "") -> None:
        """Many rows to a statement. `executemany` gives up the interpreter after each, and waits to get it back."""
        done = 0
        for size in (256, 16, 1):  # few sizes, so that each is compiled once
            while len(rows) - done >= size:
                values = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * size)
                self.sql.execute(f"INSERT {into} VALUES {values} {ending}", [*chain(*rows[done : done + size])])
                done += size

    def keep_note(self, topic: str, key: str, body: object) -> None:
        self.sql.execute("REPLACE INTO notes VALUES (?, ?, ?)", (topic, key, msgspec.json.encode(body)))

    def delete(self, table: str, **among: Collection[object]) -> None:
        """The rows in which each named column has one of its values."""
        if all(among.values()):
            condition = " AND ".join(f"{column} {AMONG}" for column in among)
            self.sql.execute(f"DELETE FROM {table} WHERE {condition}", [*map(as_list, among.values())])

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use the store {self.path}: {error.strerror}") from error
        except msgspec.DecodeError as error:
            raise StoreError(f"cannot use the store {self.path}: {_EXPLANATIONS[sqlite3.SQLITE_CORRUPT]}") from error
        except sqlite3.Error as error:
            reason = _EXPLANATIONS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))
            raise StoreError(f"cannot use the store {self.path}: {reason}") from error

    @contextmanager
    def transaction(self, write: bool = False, flush: bool = False) -> Iterator[None]:
        """All or nothing; for a reader, one consistent moment. With `flush`, it survives a power cut."""
        with self.explained():
            if write and flush != self._flushing:
                self.sql.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                self._flushing = flush
            self.sql.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self.sql:
                yield

    def _prepare(self) -> None:
        if self._is_blank():
            self._use_wal()
            with self.transaction(write=True):
                if self._is_blank():  # another process may have got there first
                    for statement in _SCHEMA.split(";"):
                        self.sql.execute(statement)
        if self._pragma("application_id") != _APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database; move it aside")
        if (found := self._pragma("user_version")) != FORMAT:
            remedy = "upgrade sidemeter" if found > FORMAT else "move it aside, and the transcripts are read again"
            raise StoreError(f"{self.path} has format {found}, and this sidemeter reads {FORMAT}; {remedy}")
        self.sql.execute("SELECT max(id) FROM runs")  # a store in ruins is refused before anything is written to it
        self.sql.execute("PRAGMA synchronous = NORMAL")
        self.sql.execute("PRAGMA wal_autocheckpoint = 4000")
        self.sql.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")

    def _use_wal(self) -> None:
        """SQLite does not wait for the lock that this switch needs, and two first runs can meet here."""
        while True:
            try:
                self.sql.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            with self.transaction(write=True):
                pass

    def _is_blank(self) -> bool:
        return self.sql.execute("SELECT 1 FROM sqlite_master").fetchone() is None and not self._pragma("user_version")

    def _pragma(self, name: str) -> int:
        return int(self.sql.execute(f"PRAGMA {name}").fetchone()[0])
