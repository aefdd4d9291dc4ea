"""What is known of each thread and session, gathered for working out their rows."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from sidemeter.events import Call
from sidemeter.ledger.activity import Status, own_status
from sidemeter.ledger.latest import Latest
from sidemeter.ledger.snapshot import Row, RowKind
from sidemeter.ledger.tally import Tally, total
from sidemeter.ledger.threads import Thread
from sidemeter.running import Instance, Pause, PluginStatus


class Facts(NamedTuple):
    """What the store holds on one thread, worked into all that does not depend on the time."""

    thread: Thread
    row: Row
    status: Status
    by_session: Mapping[str, Tally]
    """An agent that ran across /clear has spent in two."""
    latest: Latest

    @property
    def sessions(self) -> set[str]:
        return {self.thread.session, *filter(None, self.by_session)}

    @property
    def calls(self) -> tuple[Call, ...]:
        return self.thread.doing.calls if self.thread.doing else ()

    @property
    def background(self) -> tuple[int, ...]:
        return self.thread.doing.background if self.thread.doing else ()

    def spent_in(self, session: str) -> Tally:
        """What names no session, as a summary in a debug log may not, goes with the thread's own."""
        names = (session, "") if session == self.thread.session else (session,)
        return total([self.by_session[name] for name in names if name in self.by_session])


class Run(NamedTuple):
    """A turn that a schedule started."""

    at: int
    spent: Tally


class Live(NamedTuple):
    """What is known of a session beyond its threads."""

    instance: Instance | None
    plugins: Mapping[str, PluginStatus]
    """Every session's."""
    idle_after: int
    decided: Set[str] = frozenset()
    """The tool calls that telemetry says are past their permission check."""
    pauses: Sequence[Pause] = ()
    unread: str = ""
    live_names: Mapping[str, str] = {}
    runs: Mapping[str, Sequence[Run]] = {}
    """By schedule, oldest first."""
    project_names: Mapping[str, str] = {}


def facts(thread: Thread, by_session: Mapping[str, Tally], latest: Latest) -> Facts:
    own = total(by_session.values())
    cadence = latest.cadence._replace(calls=max(own.summaries, latest.cadence.calls))
    if not thread.is_agent:  # several agents' summaries are mixed here, so their spacing means nothing
        cadence = cadence._replace(interval=None, hourly=None)
    aliases = [thread.teammate, thread.address, thread.name, thread.task]
    if thread.schedule:
        aliases += [thread.schedule.job, "loop"]
    row = Row(
        key=thread.key,
        kind=_kind(thread),
        client=thread.client,
        session=thread.session,
        name=thread.title,
        aliases=tuple(filter(None, aliases)),
        stop_id=_stop_id(thread),
        project=thread.project,
        parent=thread.parent or thread.session,
        started=thread.first_at or thread.latest_news,
        last_request=latest.last_request,
        model=latest.model,
        own=own,
        cache=latest.cache,
        cadence=cadence,
        stop=thread.stop,
    )
    return Facts(thread, row, own_status(thread, latest.last_request), by_session, latest)


def _kind(thread: Thread) -> RowKind:
    if thread.is_remainder:
        return "remainder"
    return thread.role or ("session" if thread.is_main else "agent")


def _stop_id(thread: Thread) -> str:
    if thread.role == "workflow":
        return thread.task
    if thread.role == "schedule":
        return thread.schedule.job if thread.schedule else ""
    return thread.address if thread.is_main else thread.key
