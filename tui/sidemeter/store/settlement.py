"""One transaction's changes to the requests and their threads."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from msgspec import json

from sidemeter.events import UNATTRIBUTED, UNITEMISED, Request
from sidemeter.ledger.cache import judge
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.requests import TWIN_WINDOW, Entry, fingerprint, in_order, reconcile, time_of
from sidemeter.ledger.tally import Tally
from sidemeter.ledger.threads import Thread
from sidemeter.store.booking import Booking, Change
from sidemeter.store.reader import Reader
from sidemeter.store.requests import back_to_work
from sidemeter.store.runs import LOCAL_WITHOUT_ID, REPORTED, REPORTED_WITHOUT_ID, Rewrite, Runs
from sidemeter.units import DAY, FOREVER


class Written(NamedTuple):
    """What one transaction changed."""

    revision: int = 0
    """Zero if it changed no thread."""
    changes: Mapping[str, Change] = {}
    net: Tally = Tally()
    """The change to the grand total."""


class Settlement:
    def __init__(self, reader: Reader, prices: Prices, now: int) -> None:
        self._reader, self._prices = reader, prices
        self._database, self._requests = reader.database, reader.requests
        self._threads: dict[str, Thread] = {}
        self.booking = Booking(reader, now)

    @cached_property
    def _telemetry_since(self) -> int:
        return self._reader.note(int, "telemetry since") or FOREVER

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
        local = [sighting for sighting in sightings if sighting.source != "otlp"]
        reported = [sighting for sighting in sightings if sighting.source == "otlp"]
        if reported:
            self._reach_back(min([sighting.at for sighting in reported]))
        related = self._related(local, reported)
        self._replace(related, reconcile([*(seen for entry in related for seen in entry.seen), *sightings]))

    def reprice(self, thread: str) -> None:
        stored = self._requests.of(thread)
        self._replace(stored, stored)

    def finish(self) -> Written:
        changed = self.booking.finish()
        self.load([session + UNITEMISED for session in changed])
        for session, at in changed.items():
            self.thread(session + UNITEMISED).session = session
            self.thread(session + UNITEMISED).cover(at, at)
        if not self._threads:
            return Written()
        revision = self._reader.revision() + 1
        rows = [(t.key, t.session, t.first_at, t.last_at, revision, json.encode(t)) for t in self._threads.values()]
        self._database.insert("OR REPLACE INTO threads", rows)
        return Written(revision, dict(self.booking.changes), self.booking.net)

    def _reach_back(self, reported_at: int) -> None:
        """Request ids serve only to join telemetry, so history from well before any is spared their links."""
        since = reported_at // DAY * DAY - DAY
        if since < self._telemetry_since:
            rewrite = Rewrite(self._database, since)
            for run in self._requests.runs_ending(since, self._telemetry_since):
                rewrite.link(*run)
            rewrite.finish()
            self._database.keep_note("telemetry since", "", since)
            self._telemetry_since = since

    def _related(self, local: Sequence[Request], reported: Sequence[Request]) -> set[Entry]:
        """Every stored entry that these sightings could repeat, join or part."""
        ids = {sighting.key for sighting in (*local, *reported)}
        if (since := self._telemetry_since) < FOREVER:
            ids.update([each.request_id for each in local if each.at >= since and each.request_id])
        related = set(self._requests.named(ids))
        if further := {seen.request_id for entry in related for seen in entry.seen} - ids - {""}:
            related.update(self._requests.named(further))
        if nearby := set(self._nearby(local, reported)):
            wanted = set(map(fingerprint, chain(local, reported, *(entry.seen for entry in related))))
            related.update(entry for entry in nearby if not wanted.isdisjoint(map(fingerprint, entry.seen)))
        return related

    def _nearby(self, local: Sequence[Request], reported: Sequence[Request]) -> Iterator[Entry]:
        """Where either side has no request id, only time narrows the search."""
        for group, partner in ((local, REPORTED_WITHOUT_ID), (reported, LOCAL_WITHOUT_ID)):
            if group and self._requests.any_unpaired(partner):
                for since, until in _windows(group):
                    yield from self._requests.unpaired(partner, since, until)
        for since, until in _windows([sighting for sighting in local if not sighting.request_id]):
            yield from self._requests.unpaired(REPORTED, since, until)
        for since, until in _windows([sighting for sighting in reported if not sighting.request_id]):
            for key in self._reader.threads_active(since, until):
                yield from self._requests.of(key, since, until)

    def _replace(self, old: Collection[Entry], new: Sequence[Entry]) -> None:
        """Put `new` in place of `old`, and judge again whatever rests on either in its thread."""
        leaving, arriving = _by_thread(old), _by_thread(new)
        keys = sorted(leaving.keys() | arriving.keys())
        self.load(keys)
        rewrite = Rewrite(self._database, self._telemetry_since)
        for key in keys:
            runs, entries = self._rejudged(self._threads[key], leaving[key], arriving[key])
            rewrite.replace(runs, entries)
            if entries:
                self._cover(self._threads[key], entries)
            self.booking.exchange(key, *_difference([*chain(*runs.values())], entries))
        rewrite.finish()

    def _rejudged(self, thread: Thread, leaving: list[Entry], arriving: list[Entry]) -> tuple[Runs, list[Entry]]:
        """The runs that the change touches, and the entries to put in their place."""
        if not thread.last_at:
            return {}, judge([], sorted(arriving, key=in_order), self._prices)
        times = [entry.request.at for entry in (*leaving, *arriving)]
        since, gone = min(times), set(leaving)
        works = 0 if thread.key.endswith(UNATTRIBUTED) else 2
        earlier = back_to_work(self._requests.newest(thread.key, before=since), works)
        if works and not any(entry.carries_on for entry in earlier):
            since, earlier = 0, []  # summaries before the first request still lack their model
        if since > thread.last_at:
            return {}, judge(earlier, sorted(arriving, key=in_order), self._prices)
        # A judgement rests on the two working requests before it. Past two that stay as they were, so does the rest.
        for until in (max(times), FOREVER):
            runs, has_more = self._requests.around(thread.key, since, until, works)
            stored = [*chain(*runs.values())]
            split = bisect_left(stored, since, key=time_of)
            later = [entry for entry in stored[split:] if entry not in gone] if gone else stored[split:]
            entries = stored[:split] + judge(earlier, sorted(arriving + later, key=in_order), self._prices)
            if not has_more or back_to_work(reversed(entries), works) == back_to_work(reversed(stored), works):
                break
        return runs, entries

    def _cover(self, thread: Thread, entries: list[Entry]) -> None:
        first, last = entries[0].request, entries[-1].request
        thread.cover(first.at, last.at)
        thread.join(last.session, last.at)
        if last.at >= self._telemetry_since:
            reported = next((entry.request.at for entry in reversed(entries) if entry.is_reported), 0)
            thread.last_reported = max(thread.last_reported, reported)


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
