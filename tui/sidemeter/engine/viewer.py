"""Builds snapshots from the store, reading again as little as it can."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec.structs import replace

from sidemeter.events import UNATTRIBUTED, Client, Clients, Decision, Event, Pause, PluginStatus, Run, Tick
from sidemeter.ledger import fleet
from sidemeter.ledger.facts import Facts, Live, Runs, facts
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.recent import RECENT, Recent, rate, recent
from sidemeter.ledger.schedules import runs_of
from sidemeter.ledger.snapshot import Period, Session, Snapshot
from sidemeter.ledger.tally import PULSE, SLOT, Tally, grouped, total
from sidemeter.ledger.threads import Thread
from sidemeter.ledger.trail import MOST_KEPT, Trail
from sidemeter.store.booking import Change
from sidemeter.store.database import EVERYONE
from sidemeter.store.reader import Reader, Table
from sidemeter.store.requests import back_to_work
from sidemeter.store.settlement import Written
from sidemeter.units import DAY, FOREVER, HOUR, MINUTE, SECOND, day_of

RANGES = (10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)

_ENDED_SHOWN_FOR = HOUR
_MOST_SESSIONS = 60
_MISSES_SHOWN = 30
_WRITES_REMEMBERED, _MOST_SUMS_HELD = 128, 200


class SessionFiles(Protocol):
    def unreadable_in(self, session: str, project: str) -> str: ...

    def live_name(self, session: str, agent: str) -> str: ...


class Viewer:
    """Where it was told of every write since the last snapshot, it adds their changes to what it has.

    Otherwise, as after another process's write, it reads the threads that changed afresh.
    """

    def __init__(self, reader: Reader, idle_after: int, files: SessionFiles | None = None) -> None:
        self.reader, self._idle_after, self._files = reader, idle_after, files
        self.pauses: Sequence[Pause] = ()
        self.store_problem = ""
        """While the store takes no writes, nothing in it is fresh."""
        self.clients: dict[str, Client] = {}
        self.plugins: dict[str, PluginStatus] = {}
        self._prices = Prices({})
        self._writes: deque[Written] = deque(maxlen=_WRITES_REMEMBERED)
        self._facts: dict[str, Facts] = {}
        self._members: dict[str, dict[str, Facts]] = {}
        """By session: its threads, and any agent that spent in it before /clear moved it on."""
        self._recents: dict[str, Recent] = {}
        self._sessions: dict[str, Session] = {}
        self._leads: dict[str, str] = {}
        """The session that each teammate in a pane stands under."""
        self._runs: dict[str, tuple[object, dict[str, Runs]]] = {}
        """By session, with what they were worked out from."""
        self._live_names: dict[str, str] = {}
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
            if known is None or replace(known, at=event.at, costs=event.costs) != event:
                self._outdate(event.session)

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
            self._find_leads()
            shown = [key for key in self._members if key not in self._leads]
            for key in shown:
                if key not in self._sessions:
                    self._sessions[key] = self._session(key, now)
        self._revision, self._second, self._pulse, self._length = revision, now // SECOND, now // PULSE, length
        sessions = tuple(self._sessions[key] for key in shown)
        spending = (row for session in sessions for row in (session.main, *session.rows) if row.recent.requests)
        hourly = rate(overall.recent.cost, min((row.started for row in spending), default=0), now)
        return overall._replace(now=now, sessions=sessions, rate=hourly)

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
        if thread.conversation and thread.conversation not in self._members:
            return True
        known = self._facts.get(thread.key)
        return known.thread.session != thread.session if known else thread.session not in self._members

    def _choose_sessions(self, since: int) -> set[str]:
        """Returns those that were not shown before."""
        shown = {*self.clients, *self.reader.newest_sessions(since, _MOST_SESSIONS)}
        rosters = [client.roster for client in self.clients.values() if client.roster]
        addresses = self.reader.threads(member.address for roster in rosters for member in roster.members)
        shown |= {address.conversation for address in addresses.values() if address.conversation}
        added = shown - self._members.keys()
        if shown != self._members.keys():
            kept = [each for each in self._facts.values() if each.thread.session in shown]
            self._facts, self._members = {}, {key: {} for key in sorted(shown)}
            for each in kept:
                self._keep(each)
        self.plugins = {key: status for key, status in self.plugins.items() if key in shown or status.at > since}
        self._runs = {key: runs for key, runs in self._runs.items() if key in shown}
        self._live_names = {key: name for key, name in self._live_names.items() if key in self._facts}
        return added

    def _keep(self, each: Facts) -> None:
        self._facts[each.thread.key] = each
        for session in each.sessions & self._members.keys():
            self._members[session][each.thread.key] = each
            self._outdate(session)

    def _forget(self, key: str) -> Facts | None:
        if known := self._facts.pop(key, None):
            for session in known.sessions & self._members.keys():
                del self._members[session][key]
                self._outdate(session)
        return known

    def _outdate(self, session: str) -> None:
        self._sessions.pop(self._leads.get(session, session), None)

    def _find_leads(self) -> None:
        """By the teammate's address; or, where older clients record no launch, by the team's name."""
        mains = [self._facts[key].thread for key in self._members if key in self._facts]
        by_team = {thread.team: thread.key for thread in mains if thread.team and not thread.teammate}
        leads = {}
        for thread in mains:
            address = self._facts.get(thread.address)
            is_teammate = thread.teammate and thread.key not in self.clients  # its session can be resumed alone
            if is_teammate and (lead := address.thread.session if address else by_team.get(thread.team)):
                leads[thread.key] = lead
        if leads != self._leads:
            self._leads = leads
            self._sessions.clear()

    def _read_facts(self, thread: Thread) -> Facts:
        spent = grouped(self.reader.lifetime(thread.key), lambda bucket: bucket.session)
        return facts(thread, spent, self._renewed(Trail(), thread, 0))

    def _with_changes(self, known: Facts, thread: Thread, changes: list[Change], now: int) -> Facts:
        if not changes:
            return facts(thread, known.by_session, known.trail)
        spent = dict(known.by_session)
        for bucket, tally in (row for change in changes for row in change.totals):
            spent[bucket.session] = total([spent[bucket.session], tally] if bucket.session in spent else [tally])
        if lately := self._recents.get(thread.key):
            pulses = [(bucket.slot, tally) for change in changes for bucket, tally in change.pulses]
            self._recents[thread.key] = recent(pulses, now, lately)
        return facts(thread, spent, self._renewed(known.trail, thread, min(change.since for change in changes)))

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
        hosts = [key, *(teammate for teammate, lead in self._leads.items() if lead == key)]
        members = {name: each for host in hosts for name, each in self._members[host].items()}
        own = {name: each for name, each in members.items() if each.thread.session in hosts}
        moved_on = [each for name, each in members.items() if name not in own]
        main = own.pop(key, None) or facts(Thread(key, key), {}, Trail())
        others = [each for _, each in sorted(own.items()) if not each.thread.is_remainder or any(each.row.own)]
        client = self.clients.get(key)
        live = Live(
            client,
            self.plugins,
            self._idle_after,
            decided=self._decided([main, *others]) if client and client.waiting_for else set(),
            pauses=self.pauses,
            unread=self._unread(hosts, main.thread.project),
            live_names=self._names_of(others) if client else {},
            runs={name: runs for host in hosts for name, runs in self._runs_in(host).items()},
        )
        return fleet.session(main, others, moved_on, self._recents, live, now)

    def _decided(self, threads: Sequence[Facts]) -> set[str]:
        calls = [(each.thread.session, call.at) for each in threads if each.status.alive for call in each.calls]
        since = min((at for _, at in calls), default=0) - MINUTE
        return {mark.call for session in dict(calls) for mark in self.reader.marks(Decision, session, since)}

    def _unread(self, sessions: Sequence[str], project: str) -> str:
        problems = [self._files.unreadable_in(session, project) for session in sessions] if self._files else []
        return self.store_problem or max(problems, default="")

    def _names_of(self, threads: Iterable[Facts]) -> dict[str, str]:
        for each in threads:
            thread = each.thread
            lacks_name = thread.is_agent and (thread.has_withheld_name or not (thread.name or thread.teammate))
            if self._files and lacks_name and each.status.alive and not self._live_names.get(thread.key):
                self._live_names[thread.key] = self._files.live_name(thread.session, thread.key)
        return self._live_names

    def _runs_in(self, session: str) -> dict[str, Runs]:
        members = list(self._members[session].values())
        schedules = [each.thread.key for each in members if each.thread.schedule]
        if not schedules:
            return {}
        inputs = (schedules, [each.row.own for each in members], [each.thread.last_at for each in members])
        if session not in self._runs or self._runs[session][0] != inputs:
            fires = {key: [run.at for run in self.reader.marks(Run, key)] for key in schedules}
            since = min((at for times in fires.values() for at in times), default=FOREVER)
            agents = [each for each in members if each.thread.is_agent]
            self._runs[session] = inputs, runs_of(fires, self.reader.requests.of(session, since), agents)
        return self._runs[session][1]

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
