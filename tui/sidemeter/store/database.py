"""Opening the store, its format, and turning SQLite's failures into messages."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import msgspec

from sidemeter.errors import StoreError

FORMAT = 4
AMONG = "IN (SELECT value FROM json_each(?))"
IN_MEMORY = Path(":memory:")

Progress = Callable[[float], None]

_OLDEST_SQLITE = (3, 34)
_RELEASED_FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"sdmt")
_LOCK_WAIT_S = 5
_MIGRATION_WAIT_S = 600
_PAGE_BYTES = 8192
"""Larger pages make an import quicker, and each small commit larger."""
_BULK_CACHE_KIB = 48 * 1024

_EXPLANATIONS = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk refused a read or write; it may be full",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check its permissions and its folder's",
    sqlite3.SQLITE_BUSY: "another program has it locked",
    sqlite3.SQLITE_CORRUPT: "it is corrupt; move it aside, and sidemeter reads the transcripts again",
    sqlite3.SQLITE_NOTADB: "it is corrupt or not a database; move it aside, and sidemeter reads the transcripts again",
}


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def as_list(values: Iterable[object]) -> str:
    """The value for an `AMONG`."""
    return as_json(list(values))


class Database:
    """One connection. Any number of processes may hold one, and each may write."""

    def __init__(self, path: Path, lock_wait_s: float = _LOCK_WAIT_S, migrating: Progress | None = None) -> None:
        """`migrating` is told how far the migration of an older store has got."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            needed = ".".join(map(str, _OLDEST_SQLITE))
            raise StoreError(f"the store needs SQLite {needed} or later, and this Python has {sqlite3.sqlite_version}")
        self.path, self._flushing = path, False
        with self.explained():
            if path != IN_MEMORY and not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)  # SQLite gives its side files the same mode
            self.sql = sqlite3.connect(path, timeout=lock_wait_s, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(migrating or (lambda _: None))
            except BaseException:
                self.sql.close()
                raise

    def close(self) -> None:
        self.sql.close()

    def expect_bulk(self) -> None:
        """Hold a large transaction in memory, and leave `checkpoint` to a process that can wait for the disk."""
        self.sql.execute(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
        self.sql.execute("PRAGMA temp_store = MEMORY")
        self.sql.execute("PRAGMA wal_autocheckpoint = 64000")
        self.sql.execute("PRAGMA journal_size_limit = -1")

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
        for size in (64, 8, 1):  # few sizes, so that each is compiled once
            while len(rows) - done >= size:
                values = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * size)
                self.sql.execute(f"INSERT {into} VALUES {values} {ending}", [*chain(*rows[done : done + size])])
                done += size

    def set_property(self, topic: str, key: str, value: object) -> None:
        self.sql.execute("REPLACE INTO properties VALUES (?, ?, ?)", (topic, key, as_json(value)))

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

    def _prepare(self, migrating: Progress) -> None:
        self.sql.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone leaves the data in the drive's cache
        if self._is_blank():
            self.sql.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            self._use_wal()
            with self.transaction(write=True):
                if self._is_blank():  # another process may have got there first
                    self._create_tables()
        if self._pragma("application_id") != _APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database; move it aside")
        if self._pragma("user_version") == _RELEASED_FORMAT:
            self._migrate(migrating)
        if (found := self._pragma("user_version")) != FORMAT:
            remedy = "upgrade sidemeter" if found > FORMAT else "move it aside, and the transcripts are read again"
            raise StoreError(f"{self.path} has format {found}, and this sidemeter reads {FORMAT}; {remedy}")
        self.sql.execute("SELECT max(id) FROM requests")  # a store in ruins is refused before anything is written to it
        self.sql.execute("PRAGMA synchronous = NORMAL")
        self.sql.execute("PRAGMA wal_autocheckpoint = 2000")
        self.sql.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")

    def _create_tables(self) -> None:
        """A statement at a time, since `executescript` would commit."""
        statement = ""
        for line in Path(__file__).with_name("schema.sql").read_text("utf-8").splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self.sql.execute(statement)
                statement = ""
        self.sql.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.sql.execute(f"PRAGMA user_version = {FORMAT}")

    def _migrate(self, progress: Progress) -> None:
        """In one transaction, so that a crash or a full disk leaves the old store whole."""
        from sidemeter.store import migration

        usual = {name: self._pragma(name) for name in ("busy_timeout", "cache_size")}
        self.sql.execute(f"PRAGMA busy_timeout = {_MIGRATION_WAIT_S * 1000}")  # another process may be at it
        self.sql.execute(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
        with self.transaction(write=True, flush=True):
            is_still_due = self._pragma("user_version") == _RELEASED_FORMAT
            if is_still_due:
                migration.set_aside(self)
                self._create_tables()
                migration.copy(self, progress)
        for name, value in usual.items():
            self.sql.execute(f"PRAGMA {name} = {value}")
        if is_still_due:
            with suppress(StoreError):  # it needs room for a copy, and the store is whole without it
                self.purge()
        self._flushing = False
        self.sql.execute("PRAGMA shrink_memory")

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
