"""Why a thread makes no requests: it needs its user, its command is at work, or it is idle.

Each rests on evidence. Silence is not idleness, nor is stale news, nor time spent asleep.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from sidemeter.events import Call, Command, Commands
from sidemeter.ledger.activity import OWN_WORK, Status
from sidemeter.ledger.facts import Facts
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.running import Instance, Pause
from sidemeter.units import SECOND

SAMPLED_EVERY = 5 * SECOND
"""How often a monitor looks at the commands of a session in which something waits."""
_SAMPLE_GOOD_FOR = 3 * SAMPLED_EVERY
_DECISION_DUE_IN = SECOND
_PERMISSION = "permission prompt"


class Prompts(NamedTuple):
    open: Mapping[str, str]
    """What each thread that needs its user is asking."""
    in_doubt: Set[str]
    """Threads that an open prompt may belong to."""


class Host(NamedTuple):
    """A process that threads run in."""

    instance: Instance | None
    sample: Commands | None
    claimed: Set[int]
    """The checksums of the commands that any of its threads is known to have started."""

    def runs(self, call: Call) -> bool:
        running = self.sample.running if self.sample else ()
        return any(each.checksum == call.command != 0 and each.started > call.at - 2 * SECOND for each in running)

    def commands_of(self, thread: Facts, status: Status) -> list[Command]:
        """Where none is known to be its own, any that is nobody else's may be."""
        running = self.sample.running if self.sample else ()
        own = checksums(thread)
        found = [command for command in running if command.checksum in own]
        is_accounted_for = all(map(self.runs, thread.calls)) if thread.calls else bool(found)
        if is_accounted_for or not waits_on_a_tool(status):
            return found
        return found + [command for command in running if command.checksum not in self.claimed]


def checksums(thread: Facts) -> set[int]:
    return {*thread.background, *(call.command for call in thread.calls)} - {0}


def waits_on_a_tool(status: Status) -> bool:
    return status.state == "tool" or status.detail == OWN_WORK


def prompts(
    main: str,
    waiting_for: str,
    in_tools: Sequence[Facts],
    hosts: Mapping[str, Host],
    busy_parents: Set[str],
    decided: Set[str],
    now: int,
) -> Prompts:
    """A client may say that a session waits for its user, and not on whose behalf."""
    asking = {each.thread.key: "a question" for each in in_tools if any(c.awaits == "user" for c in each.calls)}
    instance = hosts[main].instance
    if instance and instance.asking is None:
        return Prompts(asking, {each.thread.key for each in in_tools if not _is_under_way(each, hosts[main])})
    if instance and instance.asking:
        asking |= {each.thread.key: _PERMISSION for each in in_tools if each.thread.key in instance.asking}
    if not waiting_for:
        return Prompts(asking, set())

    def undecided(thread: Facts) -> list[Call]:
        host, has_child = hosts[thread.thread.session], thread.thread.key in busy_parents
        launched = {call.id for call in thread.calls if has_child and call.awaits == "agent"}
        return [call for call in thread.calls if not (call.id in decided or call.id in launched or host.runs(call))]

    suspects = [each for each in in_tools if each.thread.key not in asking and undecided(each)]
    if waiting_for == _PERMISSION:
        overdue = [each for each in suspects if now - each.status.since >= _DECISION_DUE_IN]
        # Had the call been allowed, the telemetry that brought its request would have said so.
        certain = [each for each in overdue if each.latest.last_was_reported and undecided(each) == list(each.calls)]
        if not certain and len(suspects) == 1:
            certain = overdue
        asking |= {each.thread.key: waiting_for for each in certain}
    if asking:
        return Prompts(asking, {each.thread.key for each in suspects})
    return Prompts({main: waiting_for}, {each.thread.key for each in in_tools})


def _is_under_way(thread: Facts, host: Host) -> bool:
    return all(call.awaits == "agent" or host.runs(call) for call in thread.calls)


def processes_to_sample(snapshot: Snapshot, waited: int) -> dict[str, int]:
    """By session, the pid of each process in which something has waited at least so long."""
    pids = {}
    for session in snapshot.sessions:
        for row in (session.main, *session.rows):
            instance = session.instances.get(row.session)
            is_waiting = row.state in ("tool", "idle", "needs_you") and snapshot.now - row.since >= waited
            if is_waiting and instance and instance.pid:
                pids[row.session] = instance.pid
    return pids


def last_work(thread: Facts, status: Status, host: Host, now: int) -> int | None:
    """When its commands last showed signs of work: zero for never, and None where they have yet to be looked at."""
    can_be_seen = bool(host.instance and host.instance.pid)
    if not (can_be_seen and (waits_on_a_tool(status) or thread.background)):
        return 0
    if host.sample is None or host.sample.at < max(status.since, now - _SAMPLE_GOOD_FOR):
        return None
    return max((command.worked_at for command in host.commands_of(thread, status)), default=0)


def is_busy(worked_at: int | None, now: int) -> bool:
    return bool(worked_at and now - worked_at < _SAMPLE_GOOD_FOR)


def time_awake(since: int, now: int, pauses: Iterable[Pause]) -> int:
    """Pauses may overlap, since the client and the monitor each notice the same sleep."""
    awake = 0
    for began, ended in sorted(pauses):
        if ended > since and began < now:
            awake += max(0, began - since)
            since = ended
    return awake + max(0, now - since)
