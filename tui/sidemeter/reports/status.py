"""One line for tmux or Claude Code's status line. It holds no name, so nothing in it can be taken for a tmux format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sidemeter.ledger.limits import Outlook
from sidemeter.ledger.snapshot import Cache, Snapshot
from sidemeter.ledger.tally import Tally
from sidemeter.reports.cells import cost_text, limit_text
from sidemeter.reports.table import COUNT, FLAG, MONEY, POINTS, SHARE, TEXT, TIME, Column, records
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import clock_time, money, percent


class Status(NamedTuple):
    session: str | None
    spent: Tally
    """By the session, or by all of them today."""
    today: Tally
    recent: Tally
    rate: int | None
    cache: Cache | None
    """The session's, while it is running."""
    limits: Sequence[Outlook]
    is_collecting: bool


_Column = Column[Status]
_FIELDS = (
    _Column("session", "SESSION", TEXT, lambda row: row.session),
    _Column("cost_usd", "COST $", MONEY, lambda row: row.spent.cost),
    _Column("estimated_requests", "ESTIMATED", COUNT, lambda row: row.spent.estimated),
    _Column("unpriced_requests", "UNPRICED", COUNT, lambda row: row.spent.unpriced),
    _Column("pending_requests", "PENDING", COUNT, lambda row: row.spent.pending),
    _Column("lost_requests", "LOST", COUNT, lambda row: row.spent.lost),
    _Column("today_usd", "TODAY $", MONEY, lambda row: row.today.cost),
    _Column("usd_per_hour", "$/H", MONEY, lambda row: row.rate),
    _Column("hit_rate", "CACHE", SHARE, lambda row: row.recent.hit_rate),
    _Column("cache_misses", "MISSES", COUNT, lambda row: row.recent.misses),
    _Column("miss_cost_usd", "EXTRA $", MONEY, lambda row: row.recent.miss_cost),
    _Column("cold_at", "COLD AT", TIME, lambda row: row.cache and row.cache.expires),
    _Column("wake_cost_usd", "WAKE $", MONEY, lambda row: row.cache and row.cache.wake_cost),
    _Column("collecting", "COLLECTING", FLAG, lambda row: row.is_collecting),
)
_OF_LIMITS = (
    Column[Outlook]("client", "CLIENT", TEXT, lambda row: row.limit.client),
    Column[Outlook]("account", "ACCOUNT", TEXT, lambda row: row.limit.account),
    Column[Outlook]("window", "WINDOW", TEXT, lambda row: row.limit.window),
    Column[Outlook]("percent", "USED", POINTS, lambda row: row.limit.percent),
    Column[Outlook]("resets_at", "RESETS", TIME, lambda row: row.limit.resets),
    Column[Outlook]("full_at", "FULL BY", TIME, lambda row: row.full_at),
)


def status(reader: Reader, snapshot: Snapshot, session: str | None, is_collecting: bool) -> Status:
    today = snapshot.today
    overall = Status(None, today, today, snapshot.recent, snapshot.rate, None, snapshot.limits, is_collecting)
    if session is None:
        return overall
    found = snapshot.find(session)
    if found is None:
        with reader.database.transaction():
            spent = reader.sums.total(Query().narrowed(session=[session]))
        return overall._replace(session=session, spent=spent, recent=Tally(), rate=None)
    family, row = found
    # A teammate in a pane is a session that stands under its lead.
    spent, recent, rate = (
        (family.total, family.recent, family.rate) if row is family.main else (row.own, row.recent, row.rate)
    )
    return overall._replace(
        session=session, spent=spent, recent=recent, rate=rate, cache=row.cache if row.alive else None
    )


def status_document(found: Status) -> dict[str, Any]:
    return records(_FIELDS, [found])[0] | {"limits": records(_OF_LIMITS, found.limits)}


def status_line(found: Status, now: int) -> str:
    recent, cache = found.recent, found.cache
    parts = [f"{cost_text(found.spent, sign=True)} {'today' if found.session is None else 'session'}"]
    if found.rate is not None:
        parts.append(f"{money(found.rate, bool(recent.estimated))}/h")
    if recent.requests:
        parts.append(f"cache {percent(recent.hit_rate)}")
    if recent.misses:
        parts.append(f"▲{recent.misses} +{money(recent.miss_cost)}{'+?' * bool(recent.unpriced)}")
    if cache and cache.expires:  # a time of day, since a status line is not redrawn while it waits
        when = f"cold at {clock_time(cache.expires, now)}" if now < cache.expires else "cold"
        parts.append(when if cache.wake_cost is None else f"{when}, {money(cache.wake_cost, True)} to wake")
    parts += [limit_text(outlook, found.limits, now) for outlook in found.limits]
    if not found.is_collecting:
        parts.append("not collecting")
    return " · ".join(parts)
