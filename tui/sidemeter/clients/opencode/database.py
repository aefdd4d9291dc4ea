"""OpenCode's database, opened so that nothing can be written and no table of credentials can be read."""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sidemeter.store.database import AMONG, as_list
from sidemeter.units import FOREVER

_TABLES = ("session", "message", "part", "session_message", "json_each", "sqlite_master")
_LOCK_WAIT_S = 0.2


class Session(NamedTuple):
    id: str
    parent_id: str | None
    directory: str
    title: str
    time_created: int
    time_updated: int


@contextmanager
def opened(path: str) -> Iterator[sqlite3.Connection]:
    """One consistent moment of it. What goes wrong is an OSError, as with any other file."""
    # With no log beside it nothing has it open, and an ordinary reader would leave one there.
    mode = "mode=ro" if os.path.exists(f"{os.path.realpath(path)}-wal") else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?{mode}", timeout=_LOCK_WAIT_S, uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            database.set_authorizer(_authorise)
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise OSError(errno.EBUSY, "another program has it locked") from error
        raise OSError(errno.EINVAL, f"it is not an OpenCode database that this sidemeter knows ({error})") from error


def _authorise(action: int, table: str | None, *_: object) -> int:
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and table not in _TABLES else sqlite3.SQLITE_OK


def sessions(database: sqlite3.Connection, ids: Iterable[str], updated_since: int) -> dict[str, Session]:
    """Those with these ids or updated since a time, and all their ancestors."""
    query = f"""SELECT id || '', parent_id || '', ifnull(directory || '', ''), ifnull(title || '', ''),
        ifnull(CAST(time_created AS INTEGER), 0), ifnull(CAST(time_updated AS INTEGER), 0) AS updated
        FROM session WHERE id {AMONG} OR updated >= ?"""
    found: dict[str, Session] = {}
    while rows := [row for row in database.execute(query, (as_list(ids), updated_since)) if row[0] not in found]:
        found |= {row[0]: Session(*row) for row in rows}
        ids, updated_since = {each.parent_id or each.id for each in found.values()} - found.keys(), FOREVER
    return found


def root_of(session: Session, known: dict[str, Session]) -> Session:
    for _ in known:  # which bounds a loop of parents
        if session.parent_id not in known:
            break
        session = known[session.parent_id or ""]
    return session
