"""What deserves to interrupt someone, judged from one snapshot."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sidemeter.config import Alerts
from sidemeter.events import Limit
from sidemeter.ledger.cache import describe_cause
from sidemeter.ledger.names import folder_names
from sidemeter.ledger.recent import RECENT
from sidemeter.ledger.snapshot import Alert, Row, Session, Snapshot
from sidemeter.request import Request
from sidemeter.units import DAY, DOLLAR, HOUR, MINUTE, clock_time, local, money, nanos, percent, plural, span, tokens

CLUSTER_WINDOW = 5 * MINUTE
_LEAST_SUMMARY_COST = DOLLAR // 2
_ONCE = 365 * DAY
_WINDOW_NAMES = {"five_hour": "5h", "seven_day": "week", "spend_limit": "spend"}


class Episode(NamedTuple):
    key: str
    alert: Alert
    hold: int = _ONCE
    """The episode is over once its condition has been absent for this long."""


def window_name(window: str) -> str:
    return _WINDOW_NAMES.get(window, window.replace("_", " "))


def limit_name(limit: Limit, among: Iterable[Limit]) -> str:
    """With its account's name, where there are several."""
    accounts = folder_names({each.account for each in among})
    return (
        f"{accounts[limit.account]} {window_name(limit.window)}".lstrip()
        if len(accounts) > 1
        else window_name(limit.window)
    )


def episodes(snapshot: Snapshot, settings: Alerts, watching_since: int) -> list[Episode]:
    """Every condition that holds now. None rests only on what happened before `watching_since`."""
    found = list(_misses(snapshot, settings, watching_since))
    active = [
        session
        for session in snapshot.sessions
        if any(row.last_request >= watching_since for row in (session.main, *session.rows))
    ]
    if active:
        found += _overall(snapshot, settings)
    for session in snapshot.sessions:
        if session in active:
            found += _of_session(session, settings, snapshot.now)
        for row in session.rows:
            found += _of_agent(row, settings, snapshot.now)
    return found


def _misses(snapshot: Snapshot, settings: Alerts, watching_since: int) -> Iterator[Episode]:
    since = max(watching_since, snapshot.now - CLUSTER_WINDOW)
    fresh = [miss for miss in snapshot.misses if miss.at >= since]
    costly = [miss for miss in fresh if 0 < nanos(settings.miss_usd) <= miss.miss_cost]
    for miss in costly:
        found = snapshot.find(miss.thread)
        message = miss_messages(miss, found[1].name if found else miss.thread[:8])[0]
        # A later source can change the request's key and time, but not its tokens.
        key = f"miss {miss.thread} {miss.read} {miss.write} {miss.input}"
        yield Episode(key, Alert("miss", snapshot.now, message, miss.thread, miss.miss_cost), 2 * CLUSTER_WINDOW)
    if 0 < settings.miss_cluster <= len(fresh) and len(costly) < len(fresh):
        extra = sum(miss.miss_cost for miss in fresh)
        message = f"{plural(len(fresh), 'cache miss')} in {span(CLUSTER_WINDOW)}, +{money(extra)}"
        yield Episode("cluster", Alert("miss_cluster", snapshot.now, message, cost=extra), CLUSTER_WINDOW)


def miss_messages(miss: Request, name: str) -> tuple[str, str, str]:
    """In full, and then shorter. The price comes first, so that the narrowest screen keeps it."""
    what = "summary missed the cache" if miss.kind == "summary" else "missed the cache"
    cause = "cause unknown" if miss.miss_cause == "unknown" else describe_cause(miss.miss_cause)[0]
    price = f"+{money(miss.miss_cost)}" if miss.miss_cost else "unpriced"
    return f"{price} {name}: {what} ({cause})", f"{price} {name}: {what}", f"{price} miss: {name}"


def _overall(snapshot: Snapshot, settings: Alerts) -> Iterator[Episode]:
    now, spent = snapshot.now, snapshot.today.cost
    # Over the whole window however young the session, so that the burst of a cold start is no alarm.
    if 0 < (most := nanos(settings.rate_usd_per_hour)) <= (hourly := snapshot.recent.cost * HOUR // RECENT):
        message = f"Spend rate past {money(most)} an hour: {money(snapshot.recent.cost)} in {span(RECENT)}"
        yield Episode("rate", Alert("rate", now, message, cost=hourly), RECENT)
    if 0 < (budget := nanos(settings.daily_budget_usd)) <= spent:
        message = f"Daily budget of {money(budget)} passed: {money(spent)} today"
        yield Episode(f"day {local(now).date()} {budget}", Alert("daily_budget", now, message, cost=spent))
    for limit in snapshot.limits:
        if 0 < settings.plan_percent <= limit.percent:
            resets = f", resets {clock_time(limit.resets, now)}" if limit.resets else ""
            message = f"{limit.percent:.0f}% of the {limit_name(limit, snapshot.limits)} plan limit used{resets}"
            hold = limit.resets - now if limit.resets else DAY
            yield Episode(f"limit {limit.window} {limit.account}", Alert("plan_limit", now, message), hold)


def _of_session(session: Session, settings: Alerts, now: int) -> Iterator[Episode]:
    key, name, recent = session.main.key, session.main.name, session.recent

    def episode(kind: str, message: str, hold: int, cost: int = 0) -> Episode:
        return Episode(f"{kind} {key}", Alert(kind, now, f"{message} ({name})", key, cost), hold)

    if 0 < (budget := nanos(settings.session_budget_usd)) <= session.total.cost:
        message = f"Session budget of {money(budget)} passed: {money(session.total.cost)}"
        yield episode("session_budget", message, _ONCE, session.total.cost)
    if recent.summary_cost >= _LEAST_SUMMARY_COST and 0 < settings.summary_percent <= 100 * (recent.summary_share or 0):
        message = f"Summaries are {percent(recent.summary_share)} of recent spend"
        yield episode("summary_share", message, 30 * MINUTE, recent.summary_cost)
    if settings.lifetime_fell and session.alive and session.main.cache and session.main.cache.fell:
        yield episode("lifetime_fell", "Cache lifetime fell from 1 h to 5 min", 60 * MINUTE)
    if session.alive and 0 < settings.silent_after <= session.telemetry_lag:
        yield episode("source_silent", "Telemetry has gone silent; carrying on from transcripts", 10 * MINUTE)


def _of_agent(row: Row, settings: Alerts, now: int) -> Iterator[Episode]:
    cache = row.cache
    if (
        cache
        and row.idle_for is not None
        and 0 < nanos(settings.expiry_usd) <= (cache.wake_cost or 0)
        and 0 < cache.expires - now <= settings.expiry_warning
    ):
        cost = cache.wake_cost or 0
        message = f"Cache about to expire: {row.name}, {tokens(cache.context)} tokens, {money(cost, True)} to wake"
        yield Episode(
            f"expiry {row.key}", Alert("expiry", now, message, row.key, cost), settings.expiry_warning + MINUTE
        )
    if row.stop and row.stop.step == "stopped" and row.alive:
        message = f"Stopped, but running again: {row.name}"
        yield Episode(f"resumed {row.key} {row.stop.at}", Alert("resumed", now, message, row.key))
