"""Builds snapshots from the store, reading again only the threads that changed."""

from sidemeter.events import Client, Clients, Event, PluginStatus, Tick
from sidemeter.ledger import fleet
from sidemeter.ledger.fleet import RECENT, Facts, Recent
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.snapshot import Period, Session, Snapshot
from sidemeter.ledger.tally import PULSE, SLOT, grouped, total
from sidemeter.ledger.threads import Thread
from sidemeter.store.database import EVERYONE
from sidemeter.store.reader import Reader, Table
from sidemeter.units import DAY, HOUR, MINUTE, SECOND

RANGES = (10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)

_ENDED_SHOWN_FOR = HOUR
_MOST_SESSIONS = 60
_LATEST_REQUESTS = 200
_MISSES_SHOWN = 30


class Viewer:
    def __init__(self, reader: Reader, idle_after: int) -> None:
        self.reader, self._idle_after = reader, idle_after
        self.clients: dict[str, Client] = {}
        self.plugins: dict[str, PluginStatus] = {}
        self._prices = Prices({})
        self._facts: dict[str, dict[str, Facts]] = {}
        """By session, then thread."""
        self._recents: dict[str, Recent] = {}
        self._sessions: dict[str, Session] = {}
        self._overall: Snapshot | None = None
        self._revision = self._second = self._pulse = self._length = -1

    def observe(self, event: Event) -> None:
        """Take in what only this process knows."""
        if isinstance(event, Clients):
            self.clients = {client.session: client for client in event.running}
            self._pulse = self._second = -1
        elif isinstance(event, PluginStatus):
            self.plugins[event.session] = event
            self._sessions.pop(event.session, None)

    def snapshot(self, now: int, length: int = RANGES[0]) -> Snapshot:
        """`length` is the time range of the panes."""
        with self.reader.database.transaction():
            revision = self.reader.revision()
            moved_on = (now // PULSE, length) != (self._pulse, self._length)
            if self._overall is None or moved_on or revision != self._revision:
                self._refresh_threads(now, length, moved_on)
                self._overall = self._sum_up(now, length)
        if now // SECOND != self._second:
            self._sessions.clear()
        self._revision, self._second, self._pulse, self._length = revision, now // SECOND, now // PULSE, length
        for key in self._facts.keys() - self._sessions.keys():
            self._sessions[key] = self._session(key, now)
        sessions = tuple(self._sessions[key] for key in self._facts)
        spending = (row for session in sessions for row in (session.main, *session.rows) if row.recent.requests)
        rate = fleet.rate(self._overall.recent.cost, min((row.started for row in spending), default=0), now)
        return self._overall._replace(now=now, sessions=sessions, rate=rate)

    def _refresh_threads(self, now: int, length: int, moved_on: bool) -> None:
        since = now - max(length, _ENDED_SHOWN_FOR)
        revised = self.reader.threads_revised(self._revision, self._facts, since) if self._facts else {}
        if moved_on or not self._facts or any(thread.session not in self._facts for thread in revised.values()):
            shown = {*self.clients, *self.reader.newest_sessions(since, _MOST_SESSIONS)}
            revised |= self.reader.threads_in(shown - self._facts.keys())
            self._facts = {key: self._facts.get(key, {}) for key in sorted(shown)}
            self.plugins = {key: status for key, status in self.plugins.items() if key in shown or status.at > since}
        for key, thread in revised.items():
            for session, threads in self._facts.items():  # an agent can move to the session that /clear starts
                if threads.pop(key, None) or session == thread.session:
                    self._sessions.pop(session, None)
            if thread.session in self._facts:
                self._facts[thread.session][key] = self._read_facts(thread)
        if moved_on:
            self._recents = {}
            self._sessions.clear()
            revised = {key: facts.thread for threads in self._facts.values() for key, facts in threads.items()}
        for key, thread in revised.items():
            if thread.last_at > now - RECENT:
                self._recents[key] = self.reader.recent(key, now)

    def _read_facts(self, thread: Thread) -> Facts:
        latest = self.reader.latest_entries(thread.key, _LATEST_REQUESTS, thread.last_at - RECENT)
        if any(entry.request.usage.model not in self._prices.by_model for entry in latest[-2:]):
            self._prices = self.reader.prices()
        spent = grouped(self.reader.lifetime(thread.key), lambda bucket: bucket.session or thread.session)
        ticks = self.reader.marks(Tick, thread.key, thread.last_at - RECENT) if thread.is_agent else []
        return fleet.facts(thread, spent, latest, ticks, self._prices)

    def _session(self, key: str, now: int) -> Session:
        threads = self._facts[key]
        main = threads.get(key) or fleet.facts(Thread(key, key), {}, [], [], self._prices)
        others = [
            facts for facts in threads.values() if facts is not main and (facts.row.is_agent or any(facts.row.own))
        ]
        elsewhere = (facts for other, each in self._facts.items() if other != key for facts in each.values())
        moved_on = [facts for facts in elsewhere if key in facts.by_session]
        client, plugin = self.clients.get(key), self.plugins.get(key)
        return fleet.session(main, others, moved_on, self._recents, client, plugin, self._idle_after, now)

    def _sum_up(self, now: int, length: int) -> Snapshot:
        reader, step = self.reader, PULSE if length <= HOUR else SLOT
        until = now // step * step + step
        table: Table = "pulses" if step == PULSE else "totals"
        sums = reader.lifetime(EVERYONE, until - length, until, table)
        by_kind, by_model = grouped(sums, lambda bucket: bucket.kind), grouped(sums, lambda bucket: bucket.model)
        by_slot = dict(reader.series(EVERYONE, until - length, until, table))
        period = Period(until - length, until, step, by_slot, by_kind, by_model, total(by_kind.values()))
        return Snapshot(
            now=now,
            today=reader.today(now),
            recent=period.total if length == RECENT else reader.recent(EVERYONE, now).tally,
            rate=None,
            limits=tuple(reader.limits(now)),
            sessions=(),
            period=period,
            misses=tuple(reader.newest_misses(now - RECENT, _MISSES_SHOWN)),
        )
