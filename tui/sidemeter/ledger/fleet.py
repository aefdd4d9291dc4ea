"""Sessions and their agents as the screen shows them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sidemeter.events import Client, PluginStatus
from sidemeter.ledger.activity import Status, agent_status, own_status, session_status, with_stop
from sidemeter.ledger.snapshot import ALIVE, Row, Session
from sidemeter.ledger.tally import PULSE, Tally, total
from sidemeter.ledger.threads import Thread
from sidemeter.ledger.trail import Trail
from sidemeter.units import HOUR, MINUTE

RECENT = 10 * MINUTE
"""The window of every rate and hit rate. A lifetime figure would hide a fresh miss."""
_CLOCK_SKEW = MINUTE
_LEAST_MEASURED = MINUTE
"""A rate from less than this would be an extrapolation from seconds."""


class Facts(NamedTuple):
    """What the store holds on one thread, worked into all that does not depend on the time."""

    thread: Thread
    row: Row
    status: Status
    by_session: Mapping[str, Tally]
    """An agent that ran across /clear has spent in two."""
    trail: Trail

    @property
    def sessions(self) -> set[str]:
        return {self.thread.session, *filter(None, self.by_session)}

    def spent_in(self, session: str) -> Tally:
        """What names no session, as a summary in a debug log may not, goes with the thread's own."""
        names = (session, "") if session == self.thread.session else (session,)
        return total([self.by_session[name] for name in names if name in self.by_session])


class Recent(NamedTuple):
    tally: Tally = Tally()
    pulse: tuple[int, ...] = (0,) * (RECENT // MINUTE)


_NOTHING = Recent()


def recent(pulses: Sequence[tuple[int, Tally]], now: int, before: Recent = _NOTHING) -> Recent:
    """`before` is added to. It must be from the same pulse as `now`."""
    inside = [(slot, tally) for slot, tally in pulses if now - RECENT < slot <= now - now % PULSE + _CLOCK_SKEW]
    costs = list(before.pulse)
    for slot, tally in inside:
        costs[-1 - max(0, now - slot) // MINUTE] += tally.cost
    return Recent(total([before.tally, *(tally for _, tally in inside)]), tuple(costs))


def rate(cost: int, started: int, now: int) -> int | None:
    """Cost an hour over the recent window, or over the life so far of something younger."""
    measured = min(RECENT, now - started)
    return cost * HOUR // measured if measured >= _LEAST_MEASURED else None


def facts(thread: Thread, by_session: Mapping[str, Tally], trail: Trail) -> Facts:
    own = total(by_session.values())
    cadence = trail.cadence._replace(calls=max(own.summaries, trail.cadence.calls))
    if not thread.is_agent:  # several agents' summaries are mixed here, so their spacing means nothing
        cadence = cadence._replace(interval=None, hourly=None)
    row = Row(
        key=thread.key,
        session=thread.session,
        name=thread.title,
        project=thread.project_name,
        parent=thread.parent or thread.session,
        is_agent=thread.is_agent,
        condition="none",
        since=0,
        detail="",
        idle_for=None,
        is_idle=False,
        started=thread.first_at or thread.latest_news,
        last_request=trail.last_request,
        model=trail.model,
        own=own,
        recent=Tally(),
        rate=None,
        pulse=(),
        cache=trail.cache,
        cadence=cadence,
        stop=thread.stop,
    )
    return Facts(thread, row, own_status(thread, trail.last_request), by_session, trail)


def session(
    main: Facts,
    others: Sequence[Facts],
    moved_on: Sequence[Facts],
    recents: Mapping[str, Recent],
    client: Client | None,
    plugin: PluginStatus | None,
    idle_after: int,
    now: int,
) -> Session:
    """`moved_on` are agents of other sessions that began in this one."""
    everyone = [main, *others]
    last_sign = max(max(each.row.last_request, each.status.since) for each in everyone)
    main_status = session_status(main.status, client, last_sign, now)
    statuses = {
        each.thread.key: with_stop(agent_status(each.status, main_status, client), each.thread, now)
        for each in others
        if each.row.is_agent
    }
    parents = {each.thread.key: each.row.parent if each.row.parent in statuses else main.thread.key for each in others}
    _wait_for_children(statuses, parents)
    statuses[main.thread.key] = with_stop(main_status, main.thread, now)
    quiet = _quiet_times(everyone, statuses, parents, idle_after, now)

    rows = []
    for each in everyone:
        key, row = each.thread.key, each.row
        status, lately = statuses.get(key, Status("none", 0)), recents.get(key, _NOTHING)
        idle_for = quiet.get(key)
        rows.append(
            replace(
                row,
                parent=parents.get(key, ""),
                condition=status.condition,
                since=status.since,
                detail=status.detail,
                idle_for=idle_for,
                is_idle=idle_for is not None and (status.condition == "parked" or idle_for >= idle_after),
                recent=lately.tally,
                rate=rate(lately.tally.cost, row.started, now),
                pulse=lately.pulse,
                label=plugin.labels.get(key, "") if plugin and status.condition in ALIVE else "",
            )
        )
    if client and client.name and not (main.thread.name or main.thread.chosen_name):
        rows[0] = replace(rows[0], name=client.name)
    lately_spent = total(row.recent for row in rows)
    last_reported = max(each.thread.last_reported for each in everyone)
    unreported = [at for each in everyone for at in each.trail.unreported if at > last_reported > 0]
    return Session(
        main=rows[0],
        rows=tuple(rows[1:]),
        total=total(each.spent_in(main.thread.key) for each in (*everyone, *moved_on)),
        recent=lately_spent,
        rate=rate(lately_spent.cost, min(row.started or now for row in rows), now),
        pulse=tuple(map(sum, zip(*(row.pulse for row in rows), strict=True))),
        client=client,
        has_plugin=bool(plugin and client and plugin.at >= client.started),
        telemetry_lag=max(unreported) - min(unreported) if unreported else 0,
    )


def _ancestors(key: str, parents: Mapping[str, str]) -> list[str]:
    found = [key]
    while (parent := parents.get(found[-1])) and parent not in found:
        found.append(parent)
    return found[1:]


def _wait_for_children(statuses: dict[str, Status], parents: Mapping[str, str]) -> None:
    """An agent that ended its turn with a child still running will be woken by it."""
    for key in [key for key, status in statuses.items() if status.condition in ALIVE]:
        for ancestor in _ancestors(key, parents):
            if (status := statuses.get(ancestor)) and status.condition in ("finished", "parked"):
                statuses[ancestor] = Status("parked", status.since, "its agents")


def _quiet_times(
    everyone: Sequence[Facts], statuses: Mapping[str, Status], parents: Mapping[str, str], idle_after: int, now: int
) -> dict[str, int]:
    """How long each parked or blocked agent, with all below it, has made no request.

    This rests on evidence of waiting. An agent that no source reports on is never in it.
    """
    agents = {each.thread.key: each.row for each in everyone if each.row.is_agent}
    alive = {key: statuses[key] for key in agents if statuses[key].condition in ALIVE}
    quiet = {
        key: max(0, now - max(status.since, agents[key].last_request))
        for key, status in alive.items()
        if status.condition in ("parked", "tool")
    }
    for key, status in alive.items():
        resting = key in quiet and (status.condition == "parked" or quiet[key] >= idle_after)
        for ancestor in _ancestors(key, parents):
            if resting and ancestor in quiet:
                quiet[ancestor] = min(quiet[ancestor], quiet[key])
            else:
                quiet.pop(ancestor, None)
    return quiet
