"""What deserves to interrupt someone, judged from one snapshot."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidemeter.config import Alerts
from sidemeter.ledger.causes import cause_name
from sidemeter.ledger.limits import limit_name
from sidemeter.ledger.names import short_id
from sidemeter.ledger.recent import RECENT
from sidemeter.ledger.snapshot import Alert, Session, Snapshot
from sidemeter.request import SHORT_LIFETIME, Request
from sidemeter.units import (
    DAY,
    DOLLAR,
    HOUR,
    MINUTE,
    clock_time,
    countdown,
    local,
    money,
    nanos,
    percent,
    plural,
    span,
    tokens,
)

CLUSTER_WINDOW = 5 * MINUTE
_LEAST_SUMMARY_COST = DOLLAR // 2
_LONGER_WARNING = 5
_ONCE = 365 * DAY
_LARGE_MISS = 100_000
"""Tokens. It stands in for the threshold in dollars where a model has no price."""


class Episode(NamedTuple):
    key: str
    alert: Alert
    hold: int = _ONCE
    """The episode is over once its condition has been absent for this long."""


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
    if settings.plan_percent:
        found += _plan_limits(snapshot, settings, watching_since, is_active=bool(active))
    for session in snapshot.sessions:
        if session in active:
            found += _of_session(session, settings, snapshot.now)
        found += _expiries(session, settings, snapshot.now)
        found += _revivals(session, snapshot.now)
        if session.main.is_unseen:
            message = f"Still spending after its terminal quit: {session.main.name}"
            alert = Alert("detached", snapshot.now, message, session.main.key)
            found.append(Episode(f"detached {session.main.key}", alert, RECENT))
    return found


def still_standing(alerts: Sequence[Alert], snapshot: Snapshot, settings: Alerts) -> tuple[Alert, ...]:
    """A warning that a cache will expire counts down, and is withdrawn once that is moot."""
    if not any(alert.kind == "expiry" for alert in alerts):
        return tuple(alerts)
    expiries = (each.alert for session in snapshot.sessions for each in _expiries(session, settings, snapshot.now))
    messages = {alert.thread: alert.message for alert in expiries}
    standing = []
    for alert in alerts:
        if alert.kind != "expiry":
            standing.append(alert)
        elif alert.thread in messages:
            standing.append(alert._replace(message=messages.pop(alert.thread)))
    return tuple(standing)


def _misses(snapshot: Snapshot, settings: Alerts, watching_since: int) -> Iterator[Episode]:
    since = max(watching_since, snapshot.now - CLUSTER_WINDOW)
    fresh = [miss for miss in snapshot.misses if miss.at >= since]
    costly = [miss for miss in fresh if _is_costly(miss, nanos(settings.miss_usd))]
    for miss in costly:
        found = snapshot.find(miss.thread)
        message = miss_messages(miss, found[1].name if found else short_id(miss.thread))[0]
        # A later source can change the request's key and time, but not its tokens.
        key = f"miss {miss.thread} {miss.read} {miss.write} {miss.input}"
        yield Episode(key, Alert("miss", snapshot.now, message, miss.thread, miss.miss_cost), 2 * CLUSTER_WINDOW)
    if 0 < settings.miss_cluster <= len(fresh) and len(costly) < len(fresh):
        extra = sum(miss.miss_cost for miss in fresh)
        message = f"{plural(len(fresh), 'cache miss')} in {span(CLUSTER_WINDOW)}, +{money(extra)}"
        yield Episode("cluster", Alert("miss_cluster", snapshot.now, message, cost=extra), CLUSTER_WINDOW)


def _is_costly(miss: Request, least: int) -> bool:
    if miss.basis == "unpriced":
        return least > 0 and miss.miss_tokens >= _LARGE_MISS
    return 0 < least <= miss.miss_cost


def miss_messages(miss: Request, name: str) -> tuple[str, str, str]:
    """In full, and then shorter. The price comes first, so that the narrowest screen keeps it."""
    what = "summary missed the cache" if miss.kind == "summary" else "missed the cache"
    cause = cause_name(miss.miss_cause)
    price = f"+{money(miss.miss_cost)}" if miss.basis != "unpriced" else f"{tokens(miss.miss_tokens)} unpriced"
    return f"{price} {name}: {what} ({cause})", f"{price} miss, {cause}: {name}", f"{price} miss: {name}"


def _overall(snapshot: Snapshot, settings: Alerts) -> Iterator[Episode]:
    now, spent = snapshot.now, snapshot.today.cost
    # Over the whole window however young the session, so that the burst of a cold start is no alarm.
    if 0 < (most := nanos(settings.rate_usd_per_hour)) <= (hourly := snapshot.recent.cost * HOUR // RECENT):
        message = f"Spend rate past {money(most)} an hour: {money(snapshot.recent.cost)} in {span(RECENT)}"
        yield Episode("rate", Alert("rate", now, message, cost=hourly), RECENT)
    if 0 < (budget := nanos(settings.daily_budget_usd)) <= spent:
        message = f"Daily budget of {money(budget)} passed: {money(spent)} today"
        yield Episode(f"day {local(now).date()} {budget}", Alert("daily_budget", now, message, cost=spent))


def _plan_limits(snapshot: Snapshot, settings: Alerts, watching_since: int, is_active: bool) -> Iterator[Episode]:
    """Each is raised once in a window."""
    now, limits = snapshot.now, [outlook.limit for outlook in snapshot.limits]

    def episode(kind: str, which: str, message: str, resets: int | None) -> Episode:
        until = f", resets {clock_time(resets, now)}" if resets else ""
        return Episode(f"{kind} {which}", Alert(kind, now, message + until), resets - now if resets else DAY)

    for outlook in snapshot.limits:
        limit = outlook.limit
        name, which = limit_name(limit, limits), f"{limit.window} {limit.account}"
        if outlook.verdict == "full":
            if limit.at >= watching_since:
                yield episode("limit_hit", which, f"The {name} plan limit is hit", limit.resets)
        elif is_active:
            if settings.plan_percent <= limit.percent:
                yield episode("plan_limit", which, f"{limit.percent:.0f}% of the {name} plan limit used", limit.resets)
            if outlook.full_at:
                message = f"At this pace the {name} plan limit is full by {clock_time(outlook.full_at, now)}"
                yield episode("limit_forecast", which, message, limit.resets)
    for row in snapshot.rows():
        is_unnamed = not (row.detail and row.resets)  # otherwise it is among the readings above
        if row.state == "limited" and is_unnamed and row.since >= watching_since:
            yield Episode("limit_hit", Alert("limit_hit", now, "A plan limit is hit"), HOUR)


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


def _expiries(session: Session, settings: Alerts, now: int) -> Iterator[Episode]:
    """Of idle agents, and of a main thread that nothing but its user will wake in time."""
    for row in (session.main, *session.rows):
        cache = row.cache
        if not (cache and cache.expires and 0 < nanos(settings.expiry_usd) <= (cost := cache.wake_cost or 0)):
            continue
        # Someone who has been away for most of an hour needs longer to come back.
        warning = settings.expiry_warning * (_LONGER_WARNING if cache.lifetime > SHORT_LIFETIME else 1)
        is_main = row is session.main
        if 0 < cache.expires - now <= warning and (
            _awaits_its_user(session, cache.expires) if is_main else row.idle_for is not None
        ):
            message = f"Cold in {countdown(cache.expires - now)}, then {money(cost, True)} to wake: {row.name}"
            advice = ". Answer or /compact before then" if is_main else f", {tokens(cache.context)} tokens"
            yield Episode(f"expiry {row.key}", Alert("expiry", now, message + advice, row.key, cost), warning + MINUTE)


def _awaits_its_user(session: Session, until: int) -> bool:
    if not (session.main.alive and session.main.state in ("waiting", "needs_you")):
        return False
    runs = [row.timetable.next_run for row in session.rows if row.alive and row.timetable]
    has_agents_at_work = any(row.is_agent and row.state in ("working", "tool") for row in session.rows)
    is_woken = has_agents_at_work or any(run and run < until for run in runs)
    return session.main.state == "needs_you" or not is_woken


def _revivals(session: Session, now: int) -> Iterator[Episode]:
    for row in session.rows:
        if row.stop and row.stop.step == "stopped" and row.alive:
            message = f"Stopped, but running again: {row.name}"
            yield Episode(f"resumed {row.key} {row.stop.at}", Alert("resumed", now, message, row.key))
