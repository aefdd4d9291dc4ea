"""One transaction's changes to the requests, and to every sum that depends on them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal

from msgspec import json, msgpack

from sidemeter.events import UNATTRIBUTED, UNITEMISED, Request
from sidemeter.ledger import unitemised
from sidemeter.ledger.cache import judge
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.requests import TWIN_WINDOW, Entry, reconcile
from sidemeter.ledger.tally import PULSE, SLOT, Bucket, Tally, grouped, negated, tallies, total
from sidemeter.ledger.threads import Thread
from sidemeter.store.database import (
    EVERYONE,
    MISSED,
    ONLY_LOCAL_WITHOUT_ID,
    ONLY_REPORTED,
    ONLY_REPORTED_WITHOUT_ID,
    checksum,
)
from sidemeter.store.reader import Reader, Sums, Table, in_order
from sidemeter.units import FOREVER, HOUR

PULSES_KEPT = 2 * HOUR

News = Literal["none", "spend", "miss"]
"""The most urgent thing that a write changed."""

_pack = msgpack.Encoder().encode
_OR_ADD = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in Tally._fields)
_IS_EMPTY = " AND ".join([*(f"{name} = ?" for name in Bucket._fields), *(f"{name} = 0" for name in Tally._fields)])


class Settlement:
    def __init__(self, reader: Reader, prices: Prices, now: int) -> None:
        self._reader, self._prices, self._now = reader, prices, now
        self._sql = reader.database.sql
        self._threads: dict[str, Thread] = {}
        self.news: News = "none"
        self.sessions: set[str] = set()
        """Those whose unitemised part may have changed."""

    def thread(self, key: str) -> Thread:
        """The thread, to be changed in place and saved by `finish`."""
        if key not in self._threads:
            self._threads[key] = self._reader.threads([key]).get(key) or Thread(key)
        return self._threads[key]

    def add(self, sightings: Sequence[Request]) -> None:
        related = self._related(sightings)
        entries = reconcile([*(seen for entry in related.values() for seen in entry.seen), *sightings])
        self._replace(related, entries)

    def reprice(self, thread: str) -> None:
        stored = self._reader.entries_of(thread)
        self._replace(stored, list(stored.values()))

    def finish(self) -> None:
        balanced = {""}
        while session := next(iter(self.sessions - balanced), None):
            balanced.add(session)
            self._balance(session)
        revision = self._reader.revision() + 1
        self._sql.executemany(
            "REPLACE INTO threads VALUES (?, ?, ?, ?, ?, ?)",
            [(t.key, t.session, t.first_at, t.last_at, revision, json.encode(t)) for t in self._threads.values()],
        )

    def _related(self, sightings: Sequence[Request]) -> dict[int, Entry]:
        """Every stored entry that these sightings could repeat, join or part."""
        local = [sighting for sighting in sightings if sighting.source != "otlp"]
        reported = [sighting for sighting in sightings if sighting.source == "otlp"]
        related = self._reader.entries_with("local_key", [sighting.key for sighting in local])
        ids = [sighting.request_id for sighting in local if sighting.request_id]
        ids += [sighting.key for sighting in reported]
        ids += [seen.request_id for entry in related.values() for seen in entry.seen if seen.request_id]
        related |= self._reader.entries_with("request_id", ids)
        return related | self._possible_twins(local, reported)

    def _possible_twins(self, local: Sequence[Request], reported: Sequence[Request]) -> dict[int, Entry]:
        """Where either side has no request id, only time narrows the search."""
        found: dict[int, Entry] = {}
        for group, partner in ((local, ONLY_REPORTED_WITHOUT_ID), (reported, ONLY_LOCAL_WITHOUT_ID)):
            if group and self._reader.has_flagged(partner):
                for since, until in _windows(group):
                    found |= self._reader.entries_flagged(partner, since, until)
        for since, until in _windows(sighting for sighting in local if not sighting.request_id):
            found |= self._reader.entries_flagged(ONLY_REPORTED, since, until)
        for since, until in _windows(sighting for sighting in reported if not sighting.request_id):
            for key in self._reader.threads_active(since, until):
                found |= self._reader.entries_of(key, since, until)
        return found

    def _replace(self, old: dict[int, Entry], new: Sequence[Entry]) -> None:
        """Put `new` in place of `old`, and judge again whatever follows either in its thread."""
        by_thread = defaultdict(list)
        for entry in new:
            by_thread[entry.request.thread].append(entry)
        earliest = {key: min([entry.request.at for entry in entries]) for key, entries in by_thread.items()}
        for entry in old.values():
            earliest[entry.request.thread] = min(entry.request.at, earliest.get(entry.request.thread, FOREVER))

        old, judged = dict(old), []
        for key, since in earliest.items():
            thread, entries, earlier = self.thread(key), by_thread[key], []
            if thread.last_at and not key.endswith(UNATTRIBUTED):
                earlier = self._reader.back_to_work(key, 2, before=since, but=old)
                if not any(entry.lifetime and entry.request.kind != "summary" for entry in earlier):
                    since, earlier = 0, []  # summaries before the first request still lack their model
                later = {row: entry for row, entry in self._reader.entries_of(key, since).items() if row not in old}
                old |= later
                entries += later.values()
            if entries := judge(earlier, sorted(entries, key=in_order), self._prices):
                thread.cover(entries[0].request.at, entries[-1].request.at)
                thread.join(entries[-1].request.session, entries[-1].request.at)
                reported = (e.request.at for e in reversed(entries) if e.seen[-1].source == "otlp")
                thread.last_reported = max(thread.last_reported, next(reported, 0))
                judged += entries

        if old:
            unchanged = set(old.values()).intersection(judged)
            old = {row: entry for row, entry in old.items() if entry not in unchanged}
            judged = [entry for entry in judged if entry not in unchanged]
        self._sql.executemany("DELETE FROM requests WHERE id = ?", [(row,) for row in old])
        self._insert("requests (local_key, request_id, thread, at, flags, body)", list(map(_row, judged)))
        self._book_entries(list(old.values()), judged)

    def _book_entries(self, old: Sequence[Entry], new: Sequence[Entry]) -> None:
        """Recent requests are summed finely, for the graphs, and those sums are summed again for the totals."""
        horizon = (self._now - PULSES_KEPT) // PULSE * PULSE

        def changes(slot: int, recent: bool) -> Sums:
            added, removed = ([e for e in entries if (e.request.at >= horizon) == recent] for entries in (new, old))
            return [*tallies(added, slot), *((bucket, negated(tally)) for bucket, tally in tallies(removed, slot))]

        pulses = changes(PULSE, recent=True)
        totals = changes(SLOT, recent=False) + [(b._replace(slot=b.slot // SLOT * SLOT), t) for b, t in pulses]
        self._book("pulses", pulses)
        self._book("totals", totals)
        self.sessions.update(bucket.session for bucket, _ in totals)

    def _book(self, table: Table, changes: Sums) -> None:
        everyone = grouped(changes, lambda b: Bucket(EVERYONE, b.slot, "", b.kind, b.model, b.origin))
        if (change := total(everyone.values())).misses > 0:
            self.news = "miss"
        elif (change.cost or change.requests) and self.news == "none":
            self.news = "spend"
        changes = [*changes, *everyone.items()]
        self._insert(table, [bucket + tally for bucket, tally in changes], _OR_ADD)
        shrunk = [bucket for bucket, tally in changes if tally.requests <= 0]
        self._sql.executemany(f"DELETE FROM {table} WHERE {_IS_EMPTY}", shrunk)

    def _insert(self, table: str, rows: Sequence[Sequence[object]], ending: str = "") -> None:
        """Many rows to a statement. `executemany` gives up the interpreter after each, and waits to get it back."""
        done = 0
        for size in (256, 16, 1):  # few sizes, so that each is compiled once
            while len(rows) - done >= size:
                values = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * size)
                self._sql.execute(f"INSERT INTO {table} VALUES {values} {ending}", [*chain(*rows[done : done + size])])
                done += size

    def _balance(self, session: str) -> None:
        """Book whatever makes the session's sum agree with Claude Code's own total."""
        family = self._reader.session_totals(session)
        if not family:
            return
        self.sessions.update(each.session for each in family)
        wanted = before = 0
        for own in unitemised.counts([each for each in family if each.session == session]):
            spent, itemised = own.cost, self._reader.itemised(session, own.until)
            if relatives := [each for each in family if each.started == own.started and each.session != session]:
                spent -= unitemised.inherited(own, relatives, self._reader.first_request(session) or own.at + 1)
            wanted, before = wanted + unitemised.shortfall(spent, itemised - before), itemised

        key = session + UNITEMISED
        booked = [(bucket.slot, tally.cost) for bucket, tally in self._reader.slots("totals", key)]
        if changes := unitemised.adjustments(booked, wanted, own.at // SLOT * SLOT):
            self._book(
                "totals",
                [(Bucket(key, slot, session, "unitemised", "", ""), Tally(cost=cost)) for slot, cost in changes],
            )
            self.thread(key).session = session
            self.thread(key).cover(own.at, own.at)


def _windows(sightings: Iterable[Request]) -> list[tuple[int, int]]:
    """The fewest periods that hold every moment within reach of one of `sightings`."""
    windows: list[tuple[int, int]] = []
    for at in sorted({sighting.at for sighting in sightings}):
        since = windows.pop()[0] if windows and at - TWIN_WINDOW <= windows[-1][1] else at - TWIN_WINDOW
        windows.append((since, at + TWIN_WINDOW + 1))
    return windows


def _row(entry: Entry) -> tuple[int | None, int | None, str, int, int, bytes]:
    request, flags = entry.request, MISSED if entry.miss else 0
    key, body = checksum(request.key), _pack(entry)
    if request.source == "otlp":
        flags |= ONLY_REPORTED if request.request_id else ONLY_REPORTED | ONLY_REPORTED_WITHOUT_ID
        return None, key, request.thread, request.at, flags, body
    if not request.request_id:
        return key, None, request.thread, request.at, flags | ONLY_LOCAL_WITHOUT_ID, body
    return key, checksum(request.request_id), request.thread, request.at, flags, body
