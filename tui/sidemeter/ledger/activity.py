"""What a thread is doing now, from evidence that can be late, partial or contradictory."""

from typing import Literal, NamedTuple

from sidemeter.events import Activity
from sidemeter.ledger.snapshot import State
from sidemeter.ledger.threads import Thread
from sidemeter.running import Instance, Roster
from sidemeter.units import MINUTE, SECOND

SETTLING = 2 * SECOND
"""A client's last writes for a thread trail its verdict by less than this."""
OWN_WORK, ITS_AGENTS, A_MESSAGE = "its own background work", "its agents", "a message"
"""What a parked agent waits on."""

_PRESUMED_ALIVE = 2 * MINUTE
"""With no process to check, how long a session counts as running after its last sign of life."""
_NOTICED_WITHIN = 7 * SECOND
"""A new thread is seen to be held by then."""
_STOP_ABANDONED = 30 * SECOND
_RUNNING = ("working", "tool", "waiting", "parked")
_IN_TROUBLE = ("limited", "failed")


class Status(NamedTuple):
    """Before anything is known of prompts or idleness, which turn `parked` and `tool` into a row's state."""

    state: State | Literal["parked"]
    since: int
    alive: bool = False
    detail: str = ""


def own_status(thread: Thread, last_request: int) -> Status:
    """By the thread's own evidence, leaving aside whether its session still runs."""
    known = _best_evidence(thread, last_request)
    if known is None:
        return Status("no_signal", thread.last_at)
    detail = known.detail
    if known.state == "parked":
        detail = A_MESSAGE if thread.role == "teammate" else OWN_WORK
    return Status(known.state, known.at, known.state in _RUNNING, detail)


def _best_evidence(thread: Thread, last_request: int) -> Activity | None:
    doing, verdict = thread.doing, thread.verdict
    if last_request > (doing.at + SETTLING if doing else 0):
        doing = Activity(thread.key, last_request, "working")  # telemetry is ahead of the transcript, or alone
    if thread.finished_at and (doing is None or (doing.state in _RUNNING and doing.at <= thread.finished_at)):
        doing = Activity(thread.key, thread.finished_at, "finished")
    if doing is None or verdict is None:
        return doing or verdict
    if verdict.state == "working":
        # "Still running" adds nothing to a transcript that says what it is running.
        return doing if doing.state in ("working", "tool") or doing.at >= verdict.at else verdict
    if doing.state in _IN_TROUBLE and verdict.state in ("failed", "finished", "parked"):
        return doing  # only the transcript says why
    if doing.state == "finished" and verdict.state == "parked" and last_request <= verdict.at + SETTLING:
        return verdict  # its own files cannot tell the two apart
    if doing.state == "stopped" and verdict.state == "failed":
        return doing  # a workflow's journal calls a stopped agent failed
    return doing if doing.at > verdict.at + SETTLING else verdict


def session_status(own: Status, instance: Instance | None, last_sign: int, now: int) -> Status:
    """A main thread's status. Only a live process or fresh activity makes a session look alive."""
    if not (instance and instance.checked):
        if own.state == "ended" and last_sign <= own.since + SETTLING:
            return own
        if now - last_sign > _PRESUMED_ALIVE:
            return Status("no_signal", last_sign)
    if instance and instance.started > own.since + SETTLING:
        return Status("waiting", instance.started, True)  # that was its last process
    if own.alive or own.state in _IN_TROUBLE:
        return own._replace(alive=True)
    return Status("waiting", own.since, True)


def agent_status(own: Status, host: Status, instance: Instance | None, key: str, now: int) -> Status:
    """An agent or a workflow runs inside its session's process, and cannot outlive it."""
    if not own.alive:
        return own
    if not host.alive:
        return Status(host.state, own.since)
    is_unheld = instance and instance.threads is not None and key not in instance.threads
    if is_unheld and now - own.since > _NOTICED_WITHIN:
        return Status("ended", own.since)
    return Status("ended", own.since) if instance and instance.started > own.since + SETTLING else own


def in_team(own: Status, thread: Thread, roster: Roster | None) -> Status:
    """A teammate in its lead's process. One that ends its turn is not finished: it waits for a message."""
    if roster is None or own.state == "stopped":
        return own
    if any(member.address == thread.address for member in roster.members):
        if own.state == "finished":
            return Status("parked", own.since, True, A_MESSAGE)
        return own._replace(alive=own.alive or own.state in _IN_TROUBLE)
    # A roster from before its last sign of life may only be out of date.
    has_left = 0 < thread.first_at < roster.at and own.since <= roster.at + SETTLING
    return Status("stopped", max(own.since, roster.at)) if has_left and own.state not in _IN_TROUBLE else own


def after_reset(status: Status, thread: Thread, now: int) -> Status:
    """A limit that has lifted no longer holds a thread."""
    resets = thread.doing.resets if thread.doing else None
    if status.state != "limited" or resets is None or now < resets:
        return status
    if thread.is_main:
        return Status("waiting", resets, status.alive)
    return Status("failed", status.since, status.alive, "a plan limit")


def with_stop(status: Status, thread: Thread, now: int) -> Status:
    stop = thread.stop
    if stop and stop.step == "stopping" and status.alive and now - stop.at < _STOP_ABANDONED:
        return Status("stopping", stop.at, True)
    if stop and stop.step == "stopped" and status.since <= stop.at + SETTLING:
        return Status("stopped", stop.at)
    return status
