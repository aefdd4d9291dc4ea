"""Whether a loop or wake-up is still set, when it runs, and what its runs cost."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice, takewhile

from sidemeter.events import Schedule
from sidemeter.ledger.activity import SETTLING, Status
from sidemeter.ledger.facts import Facts, Run
from sidemeter.ledger.snapshot import Cache, Timetable
from sidemeter.running import PluginStatus
from sidemeter.units import DAY, FOREVER, MINUTE, local, millis

_RUNS_AVERAGED = 10
_LATEST_START = 31 * MINUTE
"""Claude Code delays a job by up to half an hour."""
_A_MONDAY = datetime(2024, 1, 1)
_WEEK = 7 * DAY


def schedule_status(facts: Facts, runs: Sequence[Run], host: Status, plugin: PluginStatus | None, now: int) -> Status:
    schedule, ending = facts.thread.schedule, facts.thread.doing
    if schedule is None:
        return Status("no_signal", facts.thread.latest_news)
    last_run = runs[-1].at if runs else 0
    if ending and ending.at >= schedule.at:
        return Status("stopped" if ending.state == "stopped" else "finished", ending.at)
    if not host.alive:
        return Status("no_signal" if host.state == "no_signal" else "ended", schedule.at)
    was_listed_since = bool(plugin and plugin.listed_at > schedule.at)
    is_gone = bool(plugin and was_listed_since and facts.thread.key not in plugin.schedules)
    has_fired = not schedule.recurring and last_run > schedule.at
    if has_fired and host.state in ("working", "tool") and not (is_gone and plugin and plugin.listed_at > last_run):
        return Status("working", last_run, True)  # a self-paced loop sets its next wake-up as its run ends
    if has_fired or is_gone:
        return Status("finished", max(last_run, schedule.at))
    due = next_run(schedule, runs)
    if not (plugin and plugin.listed_at) and due and host.state == "waiting" and now > due + _LATEST_START:
        return Status("no_signal", due)  # the transcript does not record every way of cancelling one
    return Status("scheduled", schedule.at, True)


def timetable(schedule: Schedule, runs: Sequence[Run], cache: Cache | None, is_running: bool) -> Timetable:
    """`cache` is the main thread's. The run that `is_running` has not yet cost all that it will."""
    due = next_run(schedule, runs)
    complete = [run.spent.cost for run in (runs[:-1] if is_running else runs) if run.spent.requests]
    run_cost = None
    if latest := complete[-_RUNS_AVERAGED:]:
        run_cost = sum(latest) // len(latest)
    elif cache and due:
        run_cost = cache.cost_at(due)
    period = _period(schedule.cron) if schedule.recurring else _pace(runs, due)
    return Timetable(period, due, len(runs), run_cost)


def next_run(schedule: Schedule, runs: Sequence[Run]) -> int | None:
    """As Claude Code last said; or, once that has run, by the job's own timetable."""
    last_run = runs[-1].at if runs else 0
    if schedule.next_run and schedule.next_run > last_run + SETTLING:
        return schedule.next_run
    following = _fires(schedule.cron, local(max(last_run, schedule.at)), 1) if schedule.recurring else []
    return following[0] if following else None


def _pace(runs: Sequence[Run], due: int | None) -> int | None:
    """A self-paced loop has no period but the one that it keeps."""
    latest = [run.at for run in runs[-_RUNS_AVERAGED:]]
    return _mean_gap([*latest, due] if due else latest)


@lru_cache(maxsize=64)
def _period(cron: str) -> int | None:
    """Over a whole week, so that nights and weekends off count; or over a dozen runs of a rarer job."""
    week_ends = millis(_A_MONDAY) + _WEEK
    repeats_weekly = cron.split()[2:4] == ["*", "*"]
    if repeats_weekly and (fires := _fires(cron, _A_MONDAY, _WEEK // MINUTE, week_ends)):
        return _WEEK // len(fires)
    return _mean_gap(_fires(cron, _A_MONDAY, 13))


def _mean_gap(times: Sequence[int]) -> int | None:
    if len(times) < 2 or times[-1] <= times[0]:
        return None
    return (times[-1] - times[0]) // (len(times) - 1)


def _fires(cron: str, after: datetime, most: int, until: int = FOREVER) -> list[int]:
    from cronsim import CronSim, CronSimError  # few sessions have a schedule

    try:
        return list(takewhile(lambda at: at <= until, map(millis, islice(CronSim(cron, after), most))))
    except CronSimError:
        return []
