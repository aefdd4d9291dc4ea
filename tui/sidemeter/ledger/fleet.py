"""A session and all that stands under it, as rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sidemeter.ledger import waiting
from sidemeter.ledger.activity import Status
from sidemeter.ledger.facts import Facts, Live
from sidemeter.ledger.family import Family
from sidemeter.ledger.rates import rate, sum_of_rates
from sidemeter.ledger.schedules import timetable
from sidemeter.ledger.snapshot import Row, Session, State
from sidemeter.ledger.tally import Tally, total
from sidemeter.ledger.waiting import Host
from sidemeter.request import UNATTRIBUTED
from sidemeter.units import HOUR

_NOTHING = Tally()
_SPENDING = ("working", "tool")


class _Quiet(NamedTuple):
    length: int
    is_idle: bool


def session(
    main: Facts, others: Sequence[Facts], moved_on: Sequence[Facts], recents: Mapping[str, Tally], live: Live, now: int
) -> Session:
    """`moved_on` are agents of other sessions that began in this one."""
    family = Family(main, others, live, now)
    everyone = list(family.threads.values())
    rows = _Rows(family, recents, live, now)
    main_row, *other_rows = map(rows.row, everyone)
    last_reported = max(each.thread.last_reported for each in everyone)
    unreported = [at for each in everyone for at in each.latest.unreported if at > last_reported > 0]
    counted = total(each.spent_in(family.main) for each in (*everyone, *moved_on))
    in_panes = [each.row.own for each in everyone if each.thread.session != family.main]
    return Session(
        main=main_row,
        rows=tuple(row for row in other_rows if row.kind != "schedule" or row.timetable),
        total=total([counted, *in_panes]),
        counted=counted,
        recent=total([recents[key] for key in family.threads if key in recents]),
        rate=_rate_of_session(main_row, other_rows),
        instances=family.instances,
        plugins=family.plugins,
        telemetry_lag=max(unreported) - min(unreported) if unreported else 0,
        unread=live.unread,
    )


def _rate_of_session(main: Row, others: Sequence[Row]) -> int | None:
    """Between its runs, a frequent loop stands in for the main thread."""
    loops = [row.rate for row in others if row.timetable and 0 < (row.timetable.period or 0) <= HOUR]
    own = sum_of_rates(loops) if main.rate is None else main.rate
    return sum_of_rates([own, *(row.rate for row in others if row.kind not in ("workflow", "schedule"))])


class _Rows:
    def __init__(self, family: Family, recents: Mapping[str, Tally], live: Live, now: int) -> None:
        self._family, self._recents, self._live, self._now = family, recents, live, now
        threads, statuses = family.threads, family.statuses
        self._hosts = {session: self._host(session) for session in {each.thread.session for each in threads.values()}}
        running = [key for key, status in statuses.items() if status.alive]
        self._prompts = waiting.prompts(
            family.main,
            waiting_for=live.instance.waiting_for if live.instance and statuses[family.main].alive else "",
            in_tools=[threads[key] for key in running if statuses[key].state == "tool"],
            hosts=self._hosts,
            busy_parents={family.parents.get(key, "") for key in running},
            decided=live.decided,
            now=now,
        )
        self._worked_at = {
            key: waiting.last_work(threads[key], statuses[key], self._hosts[threads[key].thread.session], now)
            for key in running
            if statuses[key].state in ("tool", "parked")
        }
        self._quiet = self._quiet_agents(running)

    def row(self, facts: Facts) -> Row:
        key, thread = facts.thread.key, facts.thread
        status = self._family.statuses.get(key, Status("no_signal", 0))
        plugin, quiet = self._family.plugins.get(thread.session), self._quiet.get(key)
        limit = thread.doing if status.state == "limited" else None
        row = replace(
            facts.row,
            live_name=self._live.live_names.get(key, "") if status.alive else "",
            project=self._live.project_names.get(thread.project, thread.project),
            parent=self._family.parents.get(key, ""),
            state=self._state(key, status),
            alive=status.alive,
            since=status.since,
            detail=self._prompts.open.get(key, status.detail),
            parked=status.state == "parked",
            busy=waiting.is_busy(self._worked_at.get(key), self._now),
            idle_for=quiet.length if quiet else None,
            resets=limit.resets if limit else None,
            continues=bool(limit and limit.continues),
            reported_cost=plugin.costs.get(key, 0) if plugin else 0,
            recent=self._recents.get(key, _NOTHING),
            rate=self._rate(key),
            label=plugin.labels.get(key, "") if plugin and status.alive else "",
        )
        if key == self._family.main:
            return self._as_session(row, facts)
        if row.kind == "workflow":
            return self._as_workflow(row)
        return self._as_schedule(row, facts) if row.kind == "schedule" else row

    def _state(self, key: str, status: Status) -> State:
        if key in self._prompts.open and status.state != "stopping":
            return "needs_you"
        if key in self._quiet and self._quiet[key].is_idle:
            return "idle"
        return "tool" if status.state == "parked" else status.state

    def _rate(self, key: str) -> int | None:
        facts, statuses = self._family.threads[key], self._family.statuses
        if facts.thread.is_remainder:  # it holds requests of threads that cannot be told apart
            is_spending = key.endswith(UNATTRIBUTED) and any(each.state in _SPENDING for each in statuses.values())
        else:
            is_spending = (
                key in statuses and statuses[key].state in _SPENDING and self._state(key, statuses[key]) in _SPENDING
            )
        return rate(facts.latest.payments, self._now) if is_spending else None

    def _as_session(self, row: Row, facts: Facts) -> Row:
        row, instance, thread = replace(row, kind="session"), self._live.instance, facts.thread
        if instance and instance.is_detached:
            is_at_work = any(status.state in _SPENDING for status in self._family.statuses.values())
            row = replace(row, is_unseen=is_at_work)
        has_title = thread.name or thread.chosen_name or thread.teammate
        if instance and instance.name != row.name and (thread.has_withheld_name or not has_title):
            return replace(row, live_name=instance.name)
        return row

    def _as_workflow(self, row: Row) -> Row:
        family = self._family
        agents = [each.row for key, each in family.threads.items() if row.key in family.ancestors(key)]
        started = min((agent.started for agent in agents), default=row.started)
        return replace(
            row,
            started=started,
            last_request=max((agent.last_request for agent in agents), default=0),
            below=total(agent.own for agent in agents),
            recent=total(self._recents.get(agent.key, _NOTHING) for agent in agents),
            rate=sum_of_rates(self._rate(agent.key) for agent in agents),
        )

    def _as_schedule(self, row: Row, facts: Facts) -> Row:
        host = self._family.threads.get(row.session)
        if facts.thread.schedule is None or host is None:
            return row
        runs = self._live.runs.get(row.key, ())
        in_a_turn = self._family.statuses[row.session].state in ("working", "tool")
        times = timetable(facts.thread.schedule, runs, host.row.cache, is_running=in_a_turn)
        hourly = times.daily_cost // 24 if times.daily_cost and row.alive else None
        return replace(row, timetable=times, below=total(run.spent for run in runs), rate=hourly)

    def _host(self, session: str) -> Host:
        threads = self._family.threads
        inside = [each for each in threads.values() if each.thread.session == session]
        sample = threads[session].thread.commands if session in threads else None
        claimed = {checksum for each in inside for checksum in waiting.checksums(each)}
        return Host(self._family.instances.get(session), sample, claimed)

    def _quiet_agents(self, running: Sequence[str]) -> dict[str, _Quiet]:
        """Each agent that waits with no request and no sign of work, while all below it are idle."""
        quiet = {key: found for key in running if (found := self._own_quiet(key))}
        for key, own in [(key, quiet.get(key)) for key in running]:
            for ancestor in self._family.ancestors(key):
                if own and own.is_idle and ancestor in quiet:
                    quiet[ancestor] = quiet[ancestor]._replace(length=min(quiet[ancestor].length, own.length))
                else:
                    quiet.pop(ancestor, None)
        return quiet

    def _own_quiet(self, key: str) -> _Quiet | None:
        facts, status, worked_at = self._family.threads[key], self._family.statuses[key], self._worked_at.get(key)
        is_held_up = key in self._prompts.open or key in self._prompts.in_doubt
        is_stale = self._live.unread or (self._live.instance and self._live.instance.suspended)
        if worked_at is None or is_held_up or is_stale or key == self._family.main:
            return None
        plugin = self._family.plugins.get(facts.thread.session)
        pauses = [*self._live.pauses, *(plugin.pauses if plugin else ())]
        length = waiting.time_awake(max(status.since, facts.row.last_request, worked_at), self._now, pauses)
        worked_lately = worked_at and waiting.time_awake(worked_at, self._now, pauses) < self._live.idle_after
        if waiting.is_busy(worked_at, self._now) or (worked_lately and status.state == "parked"):
            return None
        return _Quiet(length, is_idle=status.state == "parked" or length >= self._live.idle_after)
