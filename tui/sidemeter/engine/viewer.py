"""Builds snapshots from the store, reading again as little as it can."""

from collections import deque

from sidemeter.events import UNATTRIBUTED, Client, Clients, Event, PluginStatus, Tick
from sidemeter.ledger import fleet
from sidemeter.ledger.fleet import RECENT, Facts, Recent
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.snapshot import Period, Session, Snapshot
from sidemeter.ledger.tally import PULSE, SLOT, Tally, grouped, total
from sidemeter.ledger.threads import Thread
from sidemeter.ledger.trail import MOST_KEPT, Trail
from sidemeter.store.booking import Change
from sidemeter.store.database import EVERYONE
from sidemeter.store.reader import Reader, Table
from sidemeter.store.requests import back_to_work
from sidemeter.store.settlement import Written
from sidemeter.units import DAY, HOUR, MINUTE, SECOND, day_of

RANGES = (10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)

_ENDED_SHOWN_FOR = HOUR
_MOST_SESSIONS = 60
_MISSES_SHOWN = 30
_WRITES_REMEMBERED, _MOST_SUMS_HELD = 128, 200


class Viewer:
    """Where it was told of every write since the last snapshot, it adds their changes to what it has.

    Otherwise, as after another process's write, it reads the threads that changed afresh.
    """

    def __init__(self, reader: Reader, idle_after: int) -> None:
        self.reader, self._idle_after = reader, idle_after
        self.clients: dict[str, Client] = {}
        self.plugins: dict[str, PluginStatus] = {}
        self._prices = Prices({})
        self._writes: deque[Written] = deque(maxlen=_WRITES_REMEMBERED)
        self._facts: dict[str, Facts] = {}
        self._members: dict[str, dict[str, Facts]] = {}
        """By session: its threads, and any agent that spent in it before /clear moved it on."""
        self._recents: dict[str, Recent] = {}
        self._sessions: dict[str, Session] = {}
        self._overall: Snapshot | None = None
        self._graphs_behind = False
        self._revision = self._second = self._pulse = self._length = -1

    def observe(self, event: Event) -> None:
        """Take in what only this process knows."""
        if isinstance(event, Clients):
            self.clients = {client.session: client for client in event.running}
            self._pulse = self._second = -1
        elif isinstance(event, PluginStatus):
            known = self.plugins.get(event.session)
            self.plugins[event.session] = event
            if known is None or (known.labels, known.fault) != (event.labels, event.fault):
                self._sessions.pop(event.session, None)

    def hear_of(self, written: Written) -> None:
        """A large write is not worth holding: it is read back instead."""
        sums = sum(len(change.pulses) + len(change.totals) for change in written.changes.values())
        if written.revision and sums <= _MOST_SUMS_HELD:
            self._writes.append(written)

    def snapshot(self, now: int, length: int = RANGES[0]) -> Snapshot:
        """`length` is the time range of the panes."""
        with self.reader.database.transaction():
            revision = self.reader.revision()
            moved_on = (now // PULSE, length) != (self._pulse, self._length)
            writes = self._writes_up_to(revision)
            if moved_on or revision != self._revision:
                self._refresh_threads(now, length, moved_on, writes)
            overall = self._overall = self._refresh_overall(now, length, None if moved_on else writes)
        if now // SECOND != self._second:
            self._sessions.clear()
        self._revision, self._second, self._pulse, self._length = revision, now // SECOND, now // PULSE, length
        for key in self._members.keys() - self._sessions.keys():
            self._sessions[key] = self._session(key, now)
        sessions = tuple(self._sessions[key] for key in self._members)
        spending = (row for session in sessions for row in (session.main, *session.rows) if row.recent.requests)
        rate = fleet.rate(overall.recent.cost, min((row.started for row in spending), default=0), now)
        return overall._replace(now=now, sessions=sessions, rate=rate)

    def _writes_up_to(self, revision: int) -> list[Written] | None:
        """All since the last snapshot; or None, if any is not known here."""
        writes = [written for written in self._writes if self._revision < written.revision <= revision]
        self._writes.clear()
        return writes if len(writes) == revision - self._revision else None

    def _refresh_threads(self, now: int, length: int, moved_on: bool, writes: list[Written] | None) -> None:
        since = now - max(length, _ENDED_SHOWN_FOR)
        revised = self.reader.threads_revised(self._revision, self._members, since) if self._members else {}
        if moved_on or not self._members or any(map(self._changes_sessions, revised.values())):
            newly_shown = self.reader.threads_in(self._choose_sessions(since))
            for key in newly_shown:
                self._forget(key)  # if it moved here from a shown session, it has gone unwatched since
            revised |= newly_shown
        if moved_on:
            self._recents = {}
            self._sessions.clear()
        for key, thread in revised.items():
            known = self._forget(key)
            if thread.session not in self._members:
                continue
            if known and writes is not None:
                changes = [written.changes[key] for written in writes if key in written.changes]
                self._keep(self._with_changes(known, thread, changes, now))
            else:
                self._keep(self._read_facts(thread))
                self._recents.pop(key, None)
        for key in self._facts if moved_on else revised.keys() & self._facts.keys():
            if key not in self._recents and self._facts[key].thread.last_at > now - RECENT:
                self._recents[key] = self.reader.recent(key, now)

    def _changes_sessions(self, thread: Thread) -> bool:
        known = self._facts.get(thread.key)
        return known.thread.session != thread.session if known else thread.session not in self._members

    def _choose_sessions(self, since: int) -> set[str]:
        """Returns those that were not shown before."""
        shown = {*self.clients, *self.reader.newest_sessions(since, _MOST_SESSIONS)}
        added = shown - self._members.keys()
        if shown != self._members.keys():
            kept = [facts for facts in self._facts.values() if facts.thread.session in shown]
            self._facts, self._members = {}, {key: {} for key in sorted(shown)}
            for facts in kept:
                self._keep(facts)
        self.plugins = {key: status for key, status in self.plugins.items() if key in shown or status.at > since}
        return added

    def _keep(self, facts: Facts) -> None:
        self._facts[facts.thread.key] = facts
        for session in facts.sessions & self._members.keys():
            self._members[session][facts.thread.key] = facts
            self._sessions.pop(session, None)

    def _forget(self, key: str) -> Facts | None:
        if known := self._facts.pop(key, None):
            for session in known.sessions & self._members.keys():
                del self._members[session][key]
                self._sessions.pop(session, None)
        return known

    def _read_facts(self, thread: Thread) -> Facts:
        spent = grouped(self.reader.lifetime(thread.key), lambda bucket: bucket.session)
        return fleet.facts(thread, spent, self._renewed(Trail(), thread, 0))

    def _with_changes(self, known: Facts, thread: Thread, changes: list[Change], now: int) -> Facts:
        if not changes:
            return fleet.facts(thread, known.by_session, known.trail)
        spent = dict(known.by_session)
        for bucket, tally in (row for change in changes for row in change.totals):
            spent[bucket.session] = total([spent[bucket.session], tally] if bucket.session in spent else [tally])
        if lately := self._recents.get(thread.key):
            pulses = [(bucket.slot, tally) for change in changes for bucket, tally in change.pulses]
            self._recents[thread.key] = fleet.recent(pulses, now, lately)
        return fleet.facts(thread, spent, self._renewed(known.trail, thread, min(change.since for change in changes)))

    def _renewed(self, trail: Trail, thread: Thread, changed_since: int) -> Trail:
        oldest = thread.last_at - RECENT
        # Mixed conversations have no last working request to read back to, so all that is shown of them is read.
        since, works = (oldest, 0) if thread.key.endswith(UNATTRIBUTED) else (max(oldest, changed_since), 2)
        latest = back_to_work(self.reader.requests.newest(thread.key), works, since, MOST_KEPT)
        if any(entry.request.usage.model not in self._prices.by_model for entry in latest[-2:]):
            self._prices = self.reader.prices()
        ticks = self.reader.marks(Tick, thread.key, since) if thread.is_agent else []
        return trail.renewed(oldest, since, latest, ticks, self._prices)

    def _session(self, key: str, now: int) -> Session:
        members = self._members[key].values()
        own = {facts.thread.key: facts for facts in members if facts.thread.session == key}
        main = own.pop(key, None) or fleet.facts(Thread(key, key), {}, Trail())
        others = [facts for _, facts in sorted(own.items()) if facts.row.is_agent or any(facts.row.own)]
        moved_on = [facts for facts in members if facts.thread.session != key]
        client, plugin = self.clients.get(key), self.plugins.get(key)
        return fleet.session(main, others, moved_on, self._recents, client, plugin, self._idle_after, now)

    def _refresh_overall(self, now: int, length: int, writes: list[Written] | None) -> Snapshot:
        """Today's total follows every write. The graphs follow a miss at once, and the rest once a second."""
        overall = self._overall
        if overall is None or writes is None or any(written.net.misses for written in writes):
            return self._sum_up(now, length, self.reader.today(now))
        today = overall.today
        if sums := [row for written in writes for change in written.changes.values() for row in change.totals]:
            day = day_of(now)
            today = total([today, *(tally for bucket, tally in sums if bucket.slot in day)])
        self._graphs_behind |= bool(writes)
        if self._graphs_behind and (not writes or now // SECOND != overall.now // SECOND):
            return self._sum_up(now, length, today)
        return overall._replace(today=today)

    def _sum_up(self, now: int, length: int, today: Tally) -> Snapshot:
        self._graphs_behind = False
        reader, step = self.reader, PULSE if length <= HOUR else SLOT
        until = now // step * step + step
        table: Table = "pulses" if step == PULSE else "totals"
        sums = reader.lifetime(EVERYONE, until - length, until, table)
        by_kind, by_model = grouped(sums, lambda bucket: bucket.kind), grouped(sums, lambda bucket: bucket.model)
        by_slot = dict(reader.series(EVERYONE, until - length, until, table))
        period = Period(until - length, until, step, by_slot, by_kind, by_model, total(by_kind.values()))
        return Snapshot(
            now=now,
            today=today,
            recent=period.total if length == RECENT else reader.recent(EVERYONE, now).tally,
            rate=None,
            limits=tuple(reader.limits(now)),
            sessions=(),
            period=period,
            misses=tuple(reader.requests.misses(now - RECENT, most=_MISSES_SHOWN)),
        )
