"""What a thread is doing now, from evidence that can be late, partial or contradictory."""

from typing import NamedTuple

from sidemeter.events import Activity, Client
from sidemeter.ledger.snapshot import ALIVE, Condition
from sidemeter.ledger.threads import Thread
from sidemeter.units import MINUTE, SECOND

_SETTLING = 2 * SECOND
"""Claude Code's last writes for a thread trail its verdict by less than this."""
_PRESUMED_ALIVE = 2 * MINUTE
"""With no process to check, how long a session counts as running after its last sign of life."""
_STOP_ABANDONED = 30 * SECOND


class Status(NamedTuple):
    condition: Condition
    since: int
    detail: str = ""


def own_status(thread: Thread, last_request: int) -> Status:
    """By the thread's own evidence, leaving aside whether its session still runs."""
    doing, verdict = thread.doing, thread.verdict
    if last_request > (doing.at + _SETTLING if doing else 0):
        doing = Activity(thread.key, last_request, "working")  # telemetry is ahead of the transcript, or alone
    if verdict and verdict.state == "working":
        # "Still running" adds nothing to a transcript that says what it is running.
        overruled = doing and (doing.state in ("working", "tool") or doing.at >= verdict.at)
    else:
        overruled = doing and (not verdict or doing.at > verdict.at + _SETTLING)
    known = doing if overruled else verdict
    return Status(known.state, known.at, known.detail) if known else Status("silent", thread.last_at)


def session_status(own: Status, client: Client | None, last_sign: int, now: int) -> Status:
    """The main thread's status. Only a live process or fresh activity makes a session look alive."""
    if client and client.checked:
        if client.waiting_for:
            return Status("waiting", own.since, client.waiting_for)
        return own if own.condition in ALIVE else Status("waiting", max(own.since, client.started))
    if own.condition == "ended" and last_sign <= own.since + _SETTLING:
        return own
    if now - last_sign > _PRESUMED_ALIVE:
        return Status("silent", last_sign)
    return own if own.condition in ALIVE else Status("waiting", own.since)


def agent_status(own: Status, session: Status, client: Client | None) -> Status:
    """An agent runs inside its session's process, and cannot outlive it."""
    if own.condition not in ALIVE:
        return own
    if session.condition not in ALIVE:
        return Status(session.condition, own.since)
    return Status("ended", own.since) if client and client.started > own.since + _SETTLING else own


def with_stop(status: Status, thread: Thread, now: int) -> Status:
    stop = thread.stop
    if stop and stop.step == "stopping" and status.condition in ALIVE and now - stop.at < _STOP_ABANDONED:
        return Status("stopping", stop.at)
    if stop and stop.step == "stopped" and status.since <= stop.at + _SETTLING:
        return Status("stopped", stop.at)
    return status
