"""Builds snapshots from the store, reading again only the threads and the minutes that changed."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from sidemeter.events import Decision, Event, Tick
from sidemeter.ledger import fleet
from sidemeter.ledger.cadence import Summaries
from sidemeter.ledger.facts import Facts, Live, Run, facts
from sidemeter.ledger.judge import last_works
from sidemeter.ledger.latest import Latest, latest_of
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.rates import RATE_WINDOW, since_last_break, sum_of_rates
from sidemeter.ledger.recent import RECENT
from sidemeter.ledger.snapshot import Period, Session, Snapshot
from sidemeter.ledger.tally import STEP, Tally
from sidemeter.ledger.threads import Thread
from sidemeter.monitor.window import LONGEST, Window
from sidemeter.request import CLAUDE_CODE, UNATTRIBUTED
from sidemeter.running import Instance, Instances, Pause, PluginStatus
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import DAY, HOUR, MINUTE, SECOND

RANGES = (10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)

_ENDED_SHOWN_FOR = HOUR
_MOST_SESSIONS = 60
_MISSES_SHOWN = 30
_MOST_SPIKES = 1000
_MOST_KEPT = 200
"""Of a thread's latest requests of any one sort."""


class SessionFiles(Protocol):
    def unreadable_in(self, session: str, project: str, account: str) -> str: ...

    def live_name(self, session: str, agent: str) -> str: ...


class Viewer:
    def __init__(self, reader: Reader, idle_after: int, files: SessionFiles | None = None) -> None:
        self.reader, self._idle_after, self._files = reader, idle_after, files
        self.pauses: Sequence[Pause] = ()
        self.store_problem = ""
        """While the store takes no writes, nothing in it is fresh."""
        self.instances: dict[str, Instance] = {}
        self.plugins: dict[str, PluginStatus] = {}
        self._prices = Prices({})
        self._window = Window(reader)
        self._project_names: dict[str, str] = {}
        self._facts: dict[str, Facts] = {}
        self._members: dict[str, dict[str, Facts]] = {}
        """By session: its threads, and any agent that spent in it before /clear moved it on."""
        self._recents: dict[str, Tally] = {}
        self._sessions: dict[str, Session] = {}
        self._leads: dict[str, str] = {}
        """The session that each teammate in a pane stands under."""
        self._runs: dict[str, dict[str, list[Run]]] = {}
        """By session and schedule."""
        self._live_names: dict[str, str] = {}
        self._overall: Snapshot | None = None
        self._revision = self._second = self._step = self._length = -1

    def observe(self, event: Event) -> None:
        """Take in what only this process knows."""
        if isinstance(event, Instances):
            self.instances = {instance.session: instance for instance in event.running}
            self._step = self._second = -1
        elif isinstance(event, PluginStatus):
            known = self.plugins.get(event.session)
            self.plugins[event.session] = event
            if known is None or replace(known, at=event.at, costs=event.costs) != event:
                self._outdate(event.session)

    def snapshot(self, now: int, length: int = RANGES[0]) -> Snapshot:
        """`length` is the time range of the panes."""
        with self.reader.database.transaction():
            revision = self.reader.threads.revision()
            moved_on = (now // STEP, length) != (self._step, self._length)
            overall = self._overall
            if overall is None or moved_on or revision != self._revision:
                self._window.refresh(now, length)
                self._refresh_threads(now, length, moved_on)
                overall = self._overall = self._sum_up(now, length, moved_on)
            if now // SECOND != self._second:
                self._sessions.clear()
            self._find_leads()
            shown = [key for key in self._members if key not in self._leads]
            for key in shown:
                if key not in self._sessions:
                    self._sessions[key] = self._session(key, now)
        self._revision, self._second, self._step, self._length = revision, now // SECOND, now // STEP, length
        sessions = tuple(self._sessions[key] for key in shown)
        return overall._replace(now=now, sessions=sessions, rate=sum_of_rates(each.rate for each in sessions))

    def _refresh_threads(self, now: int, length: int, moved_on: bool) -> None:
        since = now - max(length, _ENDED_SHOWN_FOR)
        revised = self.reader.threads.revised(self._revision, self._members, since) if self._members else {}
        if moved_on or not self._members or any(map(self._changes_sessions, revised.values())):
            # One that moved to a newly shown session has gone unwatched since.
            revised |= self.reader.threads.in_sessions(self._choose_sessions(since))
        if any(thread.project and thread.project not in self._project_names for thread in revised.values()):
            self._project_names = self.reader.project_names()
            self._sessions.clear()
        if moved_on:
            self._prices = Prices({})  # another process may have changed them
        for key, thread in revised.items():
            self._forget(key)
            if thread.session in self._members:
                self._keep(self._read_facts(thread))
        if moved_on:
            self._recents = {}
            self._sessions.clear()
        for key in self._window.threads() if moved_on else revised:
            self._recents[key] = self._window.recent(key, now)

    def _changes_sessions(self, thread: Thread) -> bool:
        if thread.conversation and thread.conversation not in self._members:
            return True
        known = self._facts.get(thread.key)
        if known:
            return known.thread.session != thread.session
        return bool(thread.last_at) and thread.session not in self._members

    def _choose_sessions(self, since: int) -> set[str]:
        """Returns those that were not shown before."""
        shown = {*self.instances, *self.reader.newest_sessions(since, _MOST_SESSIONS)}
        rosters = [instance.roster for instance in self.instances.values() if instance.roster]
        addresses = self.reader.threads.get(member.address for roster in rosters for member in roster.members)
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
        self._runs.pop(session, None)
        self._sessions.pop(self._leads.get(session, session), None)

    def _find_leads(self) -> None:
        """By the teammate's address; or, where older clients record no launch, by the team's name."""
        mains = [self._facts[key].thread for key in self._members if key in self._facts]
        by_team = {thread.team: thread.key for thread in mains if thread.team and not thread.teammate}
        leads = {}
        for thread in mains:
            address = self._facts.get(thread.address)
            is_teammate = thread.teammate and thread.key not in self.instances  # its session can be resumed alone
            if is_teammate and (lead := address.thread.session if address else by_team.get(thread.team)):
                leads[thread.key] = lead
        if leads != self._leads:
            self._leads = leads
            self._sessions.clear()

    def _read_facts(self, thread: Thread) -> Facts:
        spent = {
            session: tally
            for (session,), tally in self.reader.sums.by(Query().narrowed(thread=[thread.key]), "session")
        }
        return facts(thread, spent, self._latest(thread) if thread.last_at else Latest())

    def _latest(self, thread: Thread) -> Latest:
        requests, key, since = self.reader.requests, thread.key, thread.last_at - RECENT
        # Mixed conversations have no last working request to read back to.
        tail = last_works(islice(requests.newest(key), 1 if key.endswith(UNATTRIBUTED) else _MOST_KEPT), 1)
        if tail and tail[0].model not in self._prices.by_model:
            self._prices = self.reader.prices()
        summaries = Summaries() if thread.is_main else requests.summaries(key, since, _MOST_KEPT)
        ticks = self.reader.marks(Tick, key, since) if thread.is_agent else []
        unreported = requests.work_times(key, max(since, thread.last_reported), _MOST_KEPT)
        payments = since_last_break(requests.payments(key, thread.last_at - RATE_WINDOW, _MOST_KEPT))
        return latest_of(tail, summaries, ticks, unreported, self._prices)._replace(payments=payments)

    def _session(self, key: str, now: int) -> Session:
        hosts = [key, *(teammate for teammate, lead in self._leads.items() if lead == key)]
        members = {name: each for host in hosts for name, each in self._members[host].items()}
        own = {name: each for name, each in members.items() if each.thread.session in hosts}
        moved_on = [each for name, each in members.items() if name not in own]
        instance = self.instances.get(key)
        client = instance.client if instance else next((each.thread.client for each in own.values()), CLAUDE_CODE)
        main = own.pop(key, None) or facts(Thread(key, key, client=client), {}, Latest())
        others = [each for _, each in sorted(own.items()) if not each.thread.is_remainder or any(each.row.own)]
        live = Live(
            instance,
            self.plugins,
            self._idle_after,
            decided=self._decided([main, *others]) if instance and instance.waiting_for else set(),
            pauses=self.pauses,
            unread=self._unread(hosts, main.thread),
            live_names=self._names_of(others) if instance else {},
            project_names=self._project_names,
            runs={name: runs for host in hosts for name, runs in self._runs_in(host).items()},
        )
        return fleet.session(main, others, moved_on, self._recents, live, now)

    def _decided(self, threads: Sequence[Facts]) -> set[str]:
        calls = [(each.thread.session, call.at) for each in threads if each.status.alive for call in each.calls]
        since = min((at for _, at in calls), default=0) - MINUTE
        return {mark.call for session in dict(calls) for mark in self.reader.marks(Decision, session, since)}

    def _unread(self, sessions: Sequence[str], main: Thread) -> str:
        files = self._files
        problems = [files.unreadable_in(session, main.project, main.account) for session in sessions] if files else []
        return self.store_problem or max(problems, default="")

    def _names_of(self, threads: Iterable[Facts]) -> dict[str, str]:
        for each in threads:
            thread = each.thread
            lacks_name = thread.is_agent and (thread.has_withheld_name or not (thread.name or thread.teammate))
            if self._files and lacks_name and each.status.alive and not self._live_names.get(thread.key):
                self._live_names[thread.key] = self._files.live_name(thread.session, thread.key)
        return self._live_names

    def _runs_in(self, session: str) -> dict[str, list[Run]]:
        if session not in self._runs:
            schedules = [key for key, each in self._members[session].items() if each.thread.schedule]
            self._runs[session] = {key: self.reader.runs(key, session) for key in schedules}
        return self._runs[session]

    def _sum_up(self, now: int, length: int, moved_on: bool) -> Snapshot:
        # A long period's graph hardly moves between one step and the next.
        is_graph_kept = length > LONGEST and not moved_on
        return Snapshot(
            now=now,
            today=self.reader.today(now),
            recent=self._window.overall(now),
            rate=None,
            limits=tuple(self.reader.outlooks(now)),
            sessions=(),
            period=self._overall.period if self._overall and is_graph_kept else self._period(now, length),
            misses=tuple(self.reader.misses(Query(now - RECENT), most=_MISSES_SHOWN)),
        )

    def _period(self, now: int, length: int) -> Period:
        period = self._window.period(now, length)
        misses = tuple(self.reader.misses(Query(period.since), most=_MOST_SPIKES))
        known = self._overall.period.names if self._overall else {}
        threads = period.splits["agent"].keys()
        names = {key: self._facts[key].row.name if key in self._facts else known.get(key, "") for key in threads}
        if unnamed := [key for key, name in names.items() if not name]:
            names |= self.reader.threads.titles(unnamed)
        return period._replace(misses=misses, names=names)
