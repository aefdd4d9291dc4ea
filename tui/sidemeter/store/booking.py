"""One transaction's changes to the sums."""

from bisect import bisect_left
from collections import defaultdict

from msgspec import Struct

from sidemeter.events import UNITEMISED
from sidemeter.ledger import unitemised
from sidemeter.ledger.requests import Entry, time_of
from sidemeter.ledger.tally import PULSE, SLOT, Bucket, Tally, grouped, negated, tallies, total
from sidemeter.store.database import EVERYONE
from sidemeter.store.reader import Reader, Sums, Table
from sidemeter.units import FOREVER, HOUR

PULSES_KEPT = 2 * HOUR

_OR_ADD = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in Tally._fields)
_IS_EMPTY = " AND ".join([*(f"{name} = ?" for name in Bucket._fields), *(f"{name} = 0" for name in Tally._fields)])


class Change(Struct):
    """To one thread's requests, ticks or sums."""

    since: int = FOREVER
    totals: Sums = []
    pulses: Sums = []


class Booking:
    def __init__(self, reader: Reader, now: int) -> None:
        self._reader, self._pulses_since = reader, (now - PULSES_KEPT) // PULSE * PULSE
        self.changes: defaultdict[str, Change] = defaultdict(Change)
        self.net = Tally()
        self.sessions: set[str] = set()
        """Those whose unitemised part may have changed."""

    def note_change(self, thread: str, at: int) -> None:
        self.changes[thread].since = min(at, self.changes[thread].since)

    def exchange(self, thread: str, gone: list[Entry], come: list[Entry]) -> None:
        """Each is oldest first. Recent requests are summed finely, for the graphs, and again for the totals."""
        if not (gone or come):
            return
        self.note_change(thread, min(map(time_of, (*gone[:1], *come[:1]))))
        was, now = (bisect_left(entries, self._pulses_since, key=time_of) for entries in (gone, come))
        pulses = _net_sums(gone[was:], come[now:], PULSE)
        totals = _net_sums(gone[:was], come[:now], SLOT)
        totals += grouped(pulses, lambda b: Bucket(thread, b.slot // SLOT * SLOT, *b[2:])).items()
        self.changes[thread].pulses += pulses
        self.changes[thread].totals += totals

    def finish(self) -> dict[str, int]:
        """Write the sums. Returns each session whose unitemised part changed, with the time of its total."""
        totals = [row for change in self.changes.values() for row in change.totals]
        self._book("totals", totals)
        self._book("pulses", [row for change in self.changes.values() for row in change.pulses])
        self.sessions.update([bucket.session for bucket, _ in totals])

        balanced, changed = {""}, {}
        while unbalanced := self.sessions - balanced:
            balanced |= unbalanced
            for session in self._reader.sessions_with_totals(unbalanced):
                at, sums = self._balance(session)
                if sums:
                    changed[session], self.changes[session + UNITEMISED].totals = at, sums
        self._book("totals", [row for session in changed for row in self.changes[session + UNITEMISED].totals])
        return changed

    def _book(self, table: Table, changes: Sums) -> None:
        if not changes:
            return
        everyone = grouped(changes, lambda b: Bucket(EVERYONE, b.slot, "", b.kind, b.model, b.origin))
        if table == "totals":
            self.net = total([self.net, *everyone.values()])
        changes, database = [*changes, *everyone.items()], self._reader.database
        database.insert(f"INTO {table}", [bucket + tally for bucket, tally in changes], _OR_ADD)
        if shrunk := [bucket for bucket, tally in changes if min(tally) < 0]:
            database.sql.executemany(f"DELETE FROM {table} WHERE {_IS_EMPTY}", shrunk)

    def _balance(self, session: str) -> tuple[int, Sums]:
        """The time of Claude Code's own total, and whatever makes the session's sum agree with it."""
        reader, family = self._reader, self._reader.session_totals(session)
        self.sessions.update(each.session for each in family)
        wanted = before = 0
        for own in unitemised.counts([each for each in family if each.session == session]):
            spent, itemised = own.cost, reader.itemised(session, own.until)
            if relatives := [each for each in family if each.started == own.started and each.session != session]:
                spent -= unitemised.inherited(own, relatives, reader.requests.first_at(session) or own.at + 1)
            wanted, before = wanted + unitemised.shortfall(spent, itemised - before), itemised

        key = session + UNITEMISED
        booked = [(bucket.slot, tally.cost) for bucket, tally in reader.slots("totals", key)]
        changes = unitemised.adjustments(booked, wanted, own.at // SLOT * SLOT)
        return own.at, [(Bucket(key, slot, session, "unitemised", "", ""), Tally(cost=cost)) for slot, cost in changes]


def _net_sums(gone: list[Entry], come: list[Entry], slot: int) -> Sums:
    sums = tallies(come, slot) if come else []
    if not gone:
        return sums
    sums += [(bucket, negated(tally)) for bucket, tally in tallies(gone, slot)]
    return [row for row in grouped(sums, lambda bucket: bucket).items() if any(row[1])]
