"""The table of threads."""

from collections.abc import Iterable

from sidemeter.ledger.threads import Thread, full_title
from sidemeter.request import UNITEMISED
from sidemeter.store.database import AMONG, Database, as_list
from sidemeter.store.rows import THREAD
from sidemeter.units import FOREVER


class Threads:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.sql.execute

    def get(self, keys: Iterable[str]) -> dict[str, Thread]:
        return self._select(f"key {AMONG}", as_list(keys))

    def described(self, keys: Iterable[str]) -> dict[str, Thread]:
        """Without what they are doing, which no report needs. A key that is not stored is taken for a session."""
        found = {key: Thread(key, key) for key in keys}
        return found | self._select(f"key {AMONG}", as_list(found), columns=THREAD.plain_listed)

    def titles(self, keys: Iterable[str]) -> dict[str, str]:
        """A teammate in a pane has its task under its address, and a remainder is named after its session."""
        threads = self.described(keys)
        others = {thread.address if thread.is_main else thread.session for thread in threads.values()}
        known = self.described(others - threads.keys() - {""}) | threads
        return {key: full_title(thread, known) for key, thread in threads.items()}

    def spans(self, sessions: Iterable[str]) -> dict[str, tuple[int, int]]:
        """The times of each session's first request, and of the last of any of its threads."""
        # `first_at` may be that of a request which turned out to be the parent's of a fork.
        query = f"""SELECT session, coalesce((SELECT min(at) FROM requests WHERE thread = threads.session),
            min(first_at)), max(last_at)
            FROM threads WHERE session {AMONG} AND first_at > 0 AND key != session || '{UNITEMISED}' GROUP BY session"""
        return {session: (first, last) for session, first, last in self._run(query, (as_list(sessions),))}

    def in_sessions(self, sessions: Iterable[str]) -> dict[str, Thread]:
        return self._select(f"session {AMONG}", as_list(sessions))

    def below(self, keys: Iterable[str]) -> dict[str, Thread]:
        """Those that have one of these for their session or their parent."""
        listed = as_list(keys)
        return self._select(f"session {AMONG}", listed) | self._select(f"parent != '' AND parent {AMONG}", listed)

    def active(self, since: int = 0, until: int = FOREVER) -> dict[str, Thread]:
        return self._select("last_at >= ? AND first_at < ?", since, until)

    def revised(self, after: int, sessions: Iterable[str], since: int) -> dict[str, Thread]:
        """Those that are in `sessions` or were active since a time, so that an import of history adds none."""
        return self._select(f"revision > ? AND (+last_at >= ? OR +session {AMONG})", after, since, as_list(sessions))

    def revision(self) -> int:
        return int(self._run("SELECT coalesce(max(revision), 0) FROM threads").fetchone()[0])

    def save(self, threads: Iterable[Thread]) -> None:
        self._database.insert(f"OR REPLACE INTO threads ({THREAD.listed})", [THREAD.row(thread) for thread in threads])

    def _select(self, condition: str, *values: object, columns: str = THREAD.listed) -> dict[str, Thread]:
        rows = self._run(f"SELECT {columns} FROM threads WHERE {condition}", values)
        return {row[0]: THREAD.struct(row) for row in rows}
