"""Questions about single requests."""

from collections.abc import Iterable, Iterator
from itertools import chain

from sidemeter.ledger.requests import Entry, in_order
from sidemeter.ledger.tally import SLOT
from sidemeter.store.database import Database
from sidemeter.store.runs import (
    LAST_RUN,
    LINK_TABLES,
    RUN_BITS,
    Runs,
    ascending,
    checksums,
    decode_backward,
    decode_entry,
    decode_run,
    unpaired,
)
from sidemeter.units import FOREVER

_LINKED_RUNS = " UNION ALL ".join(
    f"""SELECT link & {LAST_RUN} FROM json_each(?1) CROSS JOIN {table}
    ON link BETWEEN value << {RUN_BITS} AND (value << {RUN_BITS}) + {LAST_RUN} WHERE EXISTS (SELECT 1 FROM {table})"""
    for table in LINK_TABLES
)
_IN_ORDER = "ORDER BY last_at"
_OVERLAPS = f"last_at >= ?1 AND last_at < ?2 + {SLOT} AND first_at < ?2"


class Requests:
    def __init__(self, database: Database) -> None:
        self._run = database.sql.execute

    def named(self, ids: set[str]) -> list[Entry]:
        """Those whose key or request id is one of `ids`."""
        found = self._entries(f"SELECT body FROM runs WHERE id IN ({_LINKED_RUNS})", ascending(checksums(ids)))
        return [entry for entry in found if entry.request.key in ids or entry.request.request_id in ids]

    def any_unpaired(self, how: int) -> bool:
        return self._run(f"SELECT 1 FROM runs WHERE {_holding(how)}").fetchone() is not None

    def unpaired(self, how: int, since: int, until: int) -> list[Entry]:
        query = f"SELECT body FROM runs WHERE {_holding(how)} AND {_OVERLAPS}"
        found = self._entries(query, since, until)
        return [entry for entry in found if since <= entry.request.at < until and unpaired([entry]) & how]

    def of(self, thread: str, since: int = 0, until: int = FOREVER) -> list[Entry]:
        found = self._entries(
            f"SELECT body FROM runs WHERE thread = ?3 AND {_OVERLAPS} {_IN_ORDER}", since, until, thread
        )
        return [entry for entry in found if since <= entry.request.at < until]

    def newest(self, thread: str, before: int = FOREVER) -> Iterator[Entry]:
        """Newest first. Read only as far as the caller iterates."""
        query = f"SELECT body FROM runs WHERE thread = ?3 AND {_OVERLAPS} {_IN_ORDER} DESC"
        for (body,) in self._run(query, (0, before, thread)):
            for entry in decode_backward(body):
                if entry.request.at < before:
                    yield entry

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
        return sorted((decode_entry(body) for (body,) in self._run(query, (since, until, most))), key=in_order)

    def around(self, thread: str, since: int, until: int, works: int) -> tuple[Runs, bool]:
        """The runs from one time through another, and on for so many working requests; and whether more follow."""
        runs: Runs = {}
        query = f"SELECT id, first_at, body FROM runs WHERE thread = ? AND last_at >= ? {_IN_ORDER}"
        for key, first_at, body in self._run(query, (thread, since)):
            if first_at > until and works <= 0:
                return runs, True
            runs[key] = decode_run(body)
            works -= sum(entry.request.at > until and entry.carries_on for entry in runs[key])
        return runs, False

    def runs_ending(self, since: int, until: int) -> Iterator[tuple[int, list[Entry]]]:
        rows = self._run("SELECT id, body FROM runs WHERE last_at >= ? AND last_at < ?", (since, until))
        return ((run, decode_run(body)) for run, body in rows)

    def _entries(self, query: str, *values: object) -> Iterator[Entry]:
        """A run at a time, since most callers keep few of its entries."""
        return chain.from_iterable(decode_run(body) for (body,) in self._run(query, values))


def back_to_work(newest: Iterable[Entry], works: int, since: int = FOREVER, most: int = 0) -> list[Entry]:
    """Oldest first: as far back as so many working requests, and on to a time while there are fewer than `most`."""
    found: list[Entry] = []
    for entry in newest:
        if works <= 0 and (entry.request.at < since or len(found) >= most):
            break
        found.append(entry)
        works -= entry.carries_on
    return found[::-1]


def _holding(how: int) -> str:
    """As a list of values, which the index can serve and a bit test cannot."""
    return f"unpaired > 0 AND unpaired IN ({', '.join(str(bits) for bits in range(8) if bits & how)})"
