"""One transaction's changes to the requests, and to every sum that depends on them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from msgspec import Struct, json

from sidemeter.events import UNATTRIBUTED, UNITEMISED, Request
from sidemeter.ledger import unitemised
from sidemeter.ledger.cache import judge
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.requests import TWIN_WINDOW, Entry, reconcile
from sidemeter.ledger.tally import PULSE, SLOT, Bucket, Tally, grouped, negated, tallies, total
from sidemeter.ledger.threads import Thread
from sidemeter.store.database import EVERYONE
from sidemeter.store.reader import Reader, Sums, Table
from sidemeter.store.requests import Runs, Unpaired, back_to_work, in_order
from sidemeter.units import FOREVER, HOUR

PULSES_KEPT = 2 * HOUR

News = Literal["none", "spend", "miss"]
"""The most urgent thing that a write changed."""

_OR_ADD = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in Tally._fields)
_IS_EMPTY = " AND ".join([*(f"{name} = ?" for name in Bucket._fields), *(f"{name} = 0" for name in Tally._fields)])


class Change(Struct):
    """To one thread's requests, ticks or sums."""

    since: int = FOREVER
    totals: Sums = []
    pulses: Sums = []


class Written(NamedTuple):
    """What one transaction changed."""

    revision: int = 0
    """Zero if it changed no thread."""
    changes: Mapping[str, Change] = {}
    news: News = "none"


class Settlement:
    def __init__(self, reader: Reader, prices: Prices, now: int) -> None:
        self._reader, self._prices, self._now = reader, prices, now
        self._database, self._requests = reader.database, reader.requests
        self._threads: dict[str, Thread] = {}
        self._changes: defaultdict[str, Change] = defaultdict(Change)
        self._news: News = "none"
        self.sessions: set[str] = set()
        """Those whose unitemised part may have changed."""

    def thread(self, key: str) -> Thread:
        """The thread, to be changed in place and saved by `finish`."""
        if key not in self._threads:
            self.load([key])
        return self._threads[key]

    def load(self, keys: Iterable[str]) -> None:
        """Fetch in one go the threads that are about to be changed."""
        if missing := set(keys) - self._threads.keys():
            stored = self._reader.threads(missing)
            self._threads |= {key: stored.get(key) or Thread(key) for key in missing}

    def add(self, sightings: Sequence[Request]) -> None:
        related = self._related(sightings)
        self._replace(related, reconcile([*(seen for entry in related for seen in entry.seen), *sightings]))

    def reprice(self, thread: str) -> None:
        stored = self._requests.of(thread)
        self._replace(stored, stored)

    def finish(self) -> Written:
        balanced = {""}
        while unbalanced := self.sessions - balanced:
            balanced |= unbalanced
            for session in self._reader.sessions_with_totals(unbalanced):
                self._balance(session)
        if not self._threads:
            return Written()
        revision = self._reader.revision() + 1
        rows = [(t.key, t.session, t.first_at, t.last_at, revision, json.encode(t)) for t in self._threads.values()]
        self._database.insert("OR REPLACE INTO threads", rows)
        return Written(revision, dict(self._changes), self._news)

    def note_change(self, thread: str, at: int) -> None:
        self._changes[thread].since = min(at, self._changes[thread].since)

    def _related(self, sightings: Sequence[Request]) -> set[Entry]:
        """Every stored entry that these sightings could repeat, join or part."""
        local = [sighting for sighting in sightings if sighting.source != "otlp"]
        reported = [sighting for sighting in sightings if sighting.source == "otlp"]
        ids = {sighting.key for sighting in sightings} | {sighting.request_id for sighting in local} - {""}
        related = set(self._requests.named(ids))
        if further := {seen.request_id for entry in related for seen in entry.seen} - ids - {""}:
            related.update(self._requests.named(further))
        return related.union(self._possible_twins(local, reported))

    def _possible_twins(self, local: Sequence[Request], reported: Sequence[Request]) -> Iterator[Entry]:
        """Where either side has no request id, only time narrows the search."""
        for group, partner in ((local, Unpaired.REPORTED_WITHOUT_ID), (reported, Unpaired.LOCAL_WITHOUT_ID)):
            if group and self._requests.any_unpaired(partner):
                for since, until in _windows(group):
                    yield from self._requests.unpaired(partner, since, until)
        for since, until in _windows([sighting for sighting in local if not sighting.request_id]):
            yield from self._requests.unpaired(Unpaired.REPORTED, since, until)
        for since, until in _windows([sighting for sighting in reported if not sighting.request_id]):
            for key in self._reader.threads_active(since, until):
                yield from self._requests.of(key, since, until)

    def _replace(self, old: Collection[Entry], new: Sequence[Entry]) -> None:
        """Put `new` in place of `old`, and judge again whatever follows either in its thread."""
        leaving, arriving = _by_thread(old), _by_thread(new)
        keys = sorted(leaving.keys() | arriving.keys())
        self.load(keys)
        tails = {key: self._rejudged(self._threads[key], leaving[key], arriving[key]) for key in keys}
        removed: list[Entry] = []
        added: list[Entry] = []
        for key, (runs, entries) in tails.items():
            gone, come = _difference([*chain(*runs.values())], entries)
            for entry in (*gone[:1], *come[:1]):
                self.note_change(key, entry.request.at)
            removed += gone
            added += come
        self._requests.replace(tails)
        self._book_entries(removed, added)

    def _rejudged(self, thread: Thread, leaving: list[Entry], arriving: list[Entry]) -> tuple[Runs, list[Entry]]:
        """The thread's tail as it is stored, and as it should be."""
        runs: Runs = {}
        kept: list[Entry] = []
        earlier: list[Entry] = []
        if thread.last_at:
            since = min([entry.request.at for entry in (*leaving, *arriving)])
            runs = self._requests.tail(thread.key, since) if since <= thread.last_at else {}
            kept = [entry for run in runs.values() for entry in run if entry.request.at < since]
            if not thread.key.endswith(UNATTRIBUTED):
                earlier = back_to_work(chain(reversed(kept), self._requests.newest(thread.key, since)), 2)
                if not any(entry.lifetime and entry.request.kind != "summary" for entry in earlier):
                    # Summaries before the first request still lack their model.
                    runs, kept, earlier = self._requests.tail(thread.key, 0), [], []
            later, gone = [*chain(*runs.values())][len(kept) :], set(leaving)
            arriving = arriving + ([entry for entry in later if entry not in gone] if gone else later)
        if entries := judge(earlier, sorted(arriving, key=in_order), self._prices):
            thread.cover(entries[0].request.at, entries[-1].request.at)
            thread.join(entries[-1].request.session, entries[-1].request.at)
            reported = [entry.request.at for entry in entries if entry.is_reported]
            thread.last_reported = max([thread.last_reported, *reported[-1:]])
        return runs, kept + entries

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
        if not changes:
            return
        for row in changes:
            getattr(self._changes[row[0].thread], table).append(row)
        everyone = grouped(changes, lambda b: Bucket(EVERYONE, b.slot, "", b.kind, b.model, b.origin))
        if (change := total(everyone.values())).misses > 0:
            self._news = "miss"
        elif (change.cost or change.requests) and self._news == "none":
            self._news = "spend"
        changes = [*changes, *everyone.items()]
        self._database.insert(f"INTO {table}", [bucket + tally for bucket, tally in changes], _OR_ADD)
        if shrunk := [bucket for bucket, tally in changes if tally.requests <= 0]:
            self._database.sql.executemany(f"DELETE FROM {table} WHERE {_IS_EMPTY}", shrunk)

    def _balance(self, session: str) -> None:
        """Book whatever makes the session's sum agree with Claude Code's own total."""
        family = self._reader.session_totals(session)
        self.sessions.update(each.session for each in family)
        wanted = before = 0
        for own in unitemised.counts([each for each in family if each.session == session]):
            spent, itemised = own.cost, self._reader.itemised(session, own.until)
            if relatives := [each for each in family if each.started == own.started and each.session != session]:
                spent -= unitemised.inherited(own, relatives, self._requests.first_at(session) or own.at + 1)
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


def _by_thread(entries: Iterable[Entry]) -> defaultdict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.request.thread].append(entry)
    return groups


def _difference(old: list[Entry], new: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """What only the old has, and what only the new has, each in its order."""
    same = set(old).intersection(new) if old else None
    return ([entry for entry in old if entry not in same], [e for e in new if e not in same]) if same else (old, new)
