"""The threads that stand under one session, and the status of each."""

from collections.abc import Sequence

from msgspec.structs import replace

from sidemeter.ledger.activity import (
    A_MESSAGE,
    ITS_AGENTS,
    SETTLING,
    Status,
    after_reset,
    agent_status,
    in_team,
    session_status,
    with_stop,
)
from sidemeter.ledger.facts import Facts, Live
from sidemeter.ledger.schedules import schedule_status
from sidemeter.running import Instance, PluginStatus


class Family:
    """A teammate in a pane is a session of its own, which is folded in here with its agents.

    Its lead knows it only by its address, a thread with no requests, which gives way once that session is found.
    """

    def __init__(self, main: Facts, others: Sequence[Facts], live: Live, now: int) -> None:
        self.main, self._live, self._now = main.thread.key, live, now
        self._roster = live.instance.roster if live.instance else None
        self._addresses = {each.thread.key: each for each in others if each.thread.conversation}
        self.threads = {self.main: main}
        in_panes = {each.thread.key for each in others if each.thread.is_main}
        for each in others:
            if each.thread.is_main:
                self.threads[each.thread.key] = self._with_task(each)
            elif each.thread.conversation not in in_panes:
                self.threads[each.thread.key] = each
        self.parents = {key: self._parent_of(each) for key, each in self.threads.items() if key != self.main}
        self.instances = self._find_instances()
        self.plugins: dict[str, PluginStatus] = {
            key: live.plugins[key]
            for key, instance in self.instances.items()
            if key in live.plugins and live.plugins[key].at >= instance.started
        }
        self.statuses: dict[str, Status] = {}
        self._settle()

    def ancestors(self, key: str) -> list[str]:
        found = [key]
        while (parent := self.parents.get(found[-1])) and parent not in found:
            found.append(parent)
        return found[1:]

    def _with_task(self, teammate: Facts) -> Facts:
        address = self._addresses.get(teammate.thread.address)
        if address is None or not address.thread.name:
            return teammate
        aliases = (*teammate.row.aliases, address.thread.name)
        return teammate._replace(row=replace(teammate.row, name=address.thread.title, aliases=aliases))

    def _parent_of(self, facts: Facts) -> str:
        thread = facts.thread
        for candidate in (thread.parent, thread.session):
            if candidate in self.threads and candidate != thread.key:
                return candidate
        return self.main

    def _find_instances(self) -> dict[str, Instance]:
        instances = {self.main: self._live.instance} if self._live.instance else {}
        for member in self._roster.members if self._roster else ():
            address = self._addresses.get(member.address)
            if address and member.pid and address.thread.conversation_at >= member.joined - SETTLING:
                session = address.thread.conversation
                instances[session] = Instance(session, member.joined, checked=True, tmux=member.pane, pid=member.pid)
        return instances

    def _settle(self) -> None:
        """Processes come first, and then workflows, since nothing outlives what it runs in."""
        kinds = {key: each.row.kind for key, each in self.threads.items()}
        processes = [key for key, each in self.threads.items() if each.thread.is_main]
        workflows = [key for key, kind in kinds.items() if kind == "workflow"]
        for key in dict.fromkeys([*processes, *workflows, *kinds]):
            if kinds[key] != "remainder":
                thread = self.threads[key].thread
                status = after_reset(self._status(self.threads[key]), thread, self._now)
                self.statuses[key] = with_stop(status, thread, self._now)
        self._wait_for_children()

    def _status(self, facts: Facts) -> Status:
        thread = facts.thread
        if thread.is_main:
            return self._process_status(facts)
        host = self.statuses.get(thread.session, self.statuses[self.main])
        if thread.role == "schedule":
            runs = self._live.runs.get(thread.key, ())
            return schedule_status(facts, runs, host, self.plugins.get(thread.session), self._now)
        own = facts.status
        if thread.role == "teammate":
            own = in_team(own, thread, self._roster)
        elif thread.role == "workflow" and own.state == "no_signal":
            own = self._by_its_agents(thread.key)
        parent = self.parents[thread.key]
        run = self.statuses.get(parent) if self.threads[parent].row.kind == "workflow" else None
        if run and own.alive and not run.alive and own.since <= run.since + SETTLING:
            return Status("stopped" if run.state == "stopped" else "ended", run.since)
        return agent_status(own, host, self.instances.get(thread.session), thread.key, self._now)

    def _process_status(self, facts: Facts) -> Status:
        key, thread = facts.thread.key, facts.thread
        inside = [each for each in self.threads.values() if each.thread.session == key]
        last_sign = max(max(each.row.last_request, each.status.since) for each in inside)
        status = session_status(facts.status, self.instances.get(key), last_sign, self._now)
        if key == self.main:
            return status
        if key not in self.instances and (left_at := self._left_team_at(facts)):
            return Status("stopped", left_at)
        if address := self._addresses.get(thread.address):
            is_replaced = address.thread.conversation != key
            status = Status("ended", status.since) if is_replaced else status
        return Status("parked", status.since, True, A_MESSAGE) if status.state == "waiting" else status

    def _left_team_at(self, teammate: Facts) -> int:
        """When its lead dropped it, by the roster or by the plugin's list; zero if it has not."""
        status = in_team(teammate.status, teammate.thread, self._roster)
        address = self._addresses.get(teammate.thread.address)
        if status.state != "stopped" and address and teammate.status.since <= address.status.since + SETTLING:
            status = address.status
        return status.since if status.state == "stopped" else 0

    def _by_its_agents(self, workflow: str) -> Status:
        """For a run whose launch was not seen."""
        agents = [self.threads[key].status for key, parent in self.parents.items() if parent == workflow]
        since = max((status.since for status in agents), default=0)
        return Status("working", since, True) if any(status.alive for status in agents) else Status("no_signal", since)

    def _wait_for_children(self) -> None:
        """An agent that ended its turn with a child still running will be woken by it."""
        for key in [key for key, status in self.statuses.items() if status.alive]:
            for ancestor in self.ancestors(key):
                status = self.statuses.get(ancestor)
                if status and self.threads[ancestor].row.is_agent and status.state in ("finished", "parked"):
                    self.statuses[ancestor] = Status("parked", status.since, True, ITS_AGENTS)
