"""What deserves to interrupt someone, judged from one snapshot."""

from collections.abc import Iterator
from typing import NamedTuple

from sidemeter.config import Alerts
from sidemeter.ledger.cache import describe_cause
from sidemeter.ledger.recent import RECENT
from sidemeter.ledger.requests import Entry
from sidemeter.ledger.snapshot import Alert, Row, Session, Snapshot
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
    fresh = [(entry, entry.miss) for entry in snapshot.misses if entry.miss and entry.request.at >= since]
    costly = [(entry, miss) for entry, miss in fresh if 0 < nanos(settings.miss_usd) <= miss.extra]
    for entry, miss in costly:
        request, found = entry.request, snapshot.find(entry.request.thread)
        message = miss_messages(entry, found[1].name if found else request.thread[:8])[0]
        # A later source can change the request's key and time, but not its tokens.
        key = f"miss {request.thread} {request.usage.read} {request.usage.write} {request.usage.input}"
        yield Episode(key, Alert("miss", snapshot.now, message, request.thread, miss.extra), 2 * CLUSTER_WINDOW)
    if 0 < settings.miss_cluster <= len(fresh) and len(costly) < len(fresh):
        extra = sum(miss.extra for _, miss in fresh)
        message = f"{plural(len(fresh), 'cache miss')} in {span(CLUSTER_WINDOW)}, +{money(extra)}"
        yield Episode("cluster", Alert("miss_cluster", snapshot.now, message, cost=extra), CLUSTER_WINDOW)


def miss_messages(entry: Entry, name: str) -> tuple[str, str, str]:
    """In full, and then shorter. The price comes first, so that the narrowest screen keeps it."""
    assert entry.miss
    what = "summary missed the cache" if entry.request.kind == "summary" else "missed the cache"
    cause = "cause unknown" if entry.miss.cause == "unknown" else describe_cause(entry.miss.cause)[0]
    price = f"+{money(entry.miss.extra)}" if entry.miss.extra else "unpriced"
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
            message = f"{limit.percent:.0f}% of the {window_name(limit.window)} plan limit used{resets}"
            hold = limit.resets - now if limit.resets else DAY
            yield Episode(f"limit {limit.window}", Alert("plan_limit", now, message), hold)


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
