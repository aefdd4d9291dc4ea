"""Whether each plan limit will last until it resets, who used it, and how past windows went."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sidemeter.layout import Cell, Line, Role, bar, styled, wrapped
from sidemeter.ledger.limits import Outlook, is_same_window, limit_name, pace_span
from sidemeter.ledger.tally import Tally, grouped, total
from sidemeter.reports.cells import cost_text
from sidemeter.reports.limit_windows import Window, spending_in, used_elsewhere, windows
from sidemeter.reports.table import COUNT, LENGTH, MONEY, POINTS, SHARE, TEXT, TIME, Column, Table, as_lines, as_records
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import clock_time, local, percent, plural, span

_SESSIONS_LISTED, _AGENTS_LISTED = 8, 3
_WIDEST = 110
NO_READINGS = (
    "No plan limit has been reported for the present window. "
    "Readings come with a subscription, from Codex or from Claude Code's plugin (`sidemeter setup`)."
)
ESTIMATE = "~ Shares are estimates, by cost at list price. Use on other devices is not seen here."


class Share(NamedTuple):
    """A session's or an agent's part in a window."""

    key: str
    name: str
    session: str
    spent: Tally
    share: float | None
    points: float | None


class Standing(NamedTuple):
    window: Window
    name: str
    spending: Query
    spent: Tally
    now: int
    outlook: Outlook
    elsewhere: float = 0
    sessions: Sequence[Share] = ()
    agents: Sequence[Share] = ()

    @property
    def is_present(self) -> bool:
        return (self.window.last.resets or self.now) >= self.now


class Limits(NamedTuple):
    present: Table[Standing]
    past: Table[Standing]
    """Newest first."""


def _points(row: Share) -> Cell:
    return "–" if row.points is None else f"~{row.points:.{1 if row.points < 10 else 0}f}%"


def _start(row: Standing) -> str:
    """With its date, since a week begins and ends on the same weekday."""
    return local(row.window.start).strftime("%b %d %H:%M")


_Share = Column[Share]
_SHARE_KEY = _Share("key", "ID", TEXT, lambda row: row.key)
_OF_SHARES = (
    _Share("name", "USED BY", TEXT, lambda row: row.name, least=16),
    _Share("estimated_percent", "OF THE LIMIT", POINTS, lambda row: row.points, _points),
    _Share("estimated_share", "OF SPEND", SHARE, lambda row: row.share, lambda row: percent(row.share), drop=2),
    _Share("cost_usd", "COST $", MONEY, lambda row: row.spent.cost, lambda row: cost_text(row.spent), drop=1),
)
_SHARE_SESSION = _Share("session", "SESSION", TEXT, lambda row: row.session)

_Column = Column[Standing]
_NAME = _Column("name", "WINDOW", TEXT, lambda row: row.name, least=6)
_STARTED = _Column("started_at", "FROM", TIME, lambda row: row.window.start, _start, drop=1)
_RESETS = _Column("resets_at", "UNTIL", TIME, lambda row: row.window.last.resets)
_PEAK = _Column("peak_percent", "PEAK", POINTS, lambda row: row.window.peak)
_COST = _Column("cost_usd", "COST $", MONEY, lambda row: row.spent.cost, lambda row: cost_text(row.spent))
_HITS = _Column("hits", "HITS", COUNT, lambda row: len(row.window.hits))
_OF_ANY = (
    _Column("client", "CLIENT", TEXT, lambda row: row.window.last.client),
    _Column("account", "ACCOUNT", TEXT, lambda row: row.window.last.account),
    _Column("window", "ID", TEXT, lambda row: row.window.last.window),
    *(_NAME, _STARTED, _RESETS, _PEAK, _COST, _HITS),
)
_PERCENT = _Column("percent", "USED", POINTS, lambda row: row.outlook.limit.percent)
_FULL_AT = _Column("full_at", "FULL BY", TIME, lambda row: row.outlook.full_at)
_OF_PRESENT = (
    _PERCENT,
    _Column("read_at", "READ", TIME, lambda row: row.outlook.limit.seen_at),
    _Column("age_seconds", "AGE", LENGTH, lambda row: max(0, row.now - row.outlook.limit.seen_at)),
    _Column("percent_per_hour", "AN HOUR", POINTS, lambda row: row.outlook.pace),
    _Column("forecast", "FORECAST", TEXT, lambda row: row.outlook.verdict),
    _FULL_AT,
    _Column("percent_elsewhere", "ELSEWHERE", POINTS, lambda row: row.elsewhere),
)


def limits(reader: Reader, query: Query, now: int) -> Limits:
    """The query chooses the account, and which past windows are listed."""
    present, past = [], []
    with reader.database.transaction():
        (found, unplaced), outlooks = windows(reader, min(query.since, now)), reader.outlooks(now)
        if accounts := query.filters.get("account"):
            found = [window for window in found if window.last.account in accounts]
        models, readings = list(reader.prices().by_model), [window.last for window in found]
        for window in found:
            spending, name = spending_in(window, models), limit_name(window.last, readings)
            standing = Standing(window, name, spending, reader.sums.total(spending), now, _outlook(window, outlooks))
            if standing.is_present:
                present.append(with_users(reader, standing))
            elif window.start < query.until:
                past.append(standing)
    past.sort(key=lambda row: -row.window.start)
    notes = [f"Also {plural(len(unplaced), 'limit hit')} of which the window is not known."] if unplaced else []
    shown = (_NAME, _STARTED, _RESETS, _PEAK, _COST, _HITS)
    return Limits(
        Table(present, _key, (*_OF_ANY, *_OF_PRESENT), shown),
        Table(past, _key, _OF_ANY, shown, notes=notes),
    )


def _key(row: Standing) -> str:
    return f"{row.window.last.account} {row.window.last.window} {row.window.start}"


def _outlook(window: Window, outlooks: Sequence[Outlook]) -> Outlook:
    return next((each for each in outlooks if is_same_window(each.limit, window.last)), Outlook(window.last))


def with_users(reader: Reader, standing: Standing) -> Standing:
    sums = reader.sums.by(standing.spending, "session", "thread")
    titles = reader.threads.titles({key for keys, _ in sums for key in keys})
    elsewhere = used_elsewhere(reader, standing.window, standing.spending, standing.spent)
    points_here = max(0, standing.outlook.limit.percent - elsewhere)

    def shares(tallies: Mapping[tuple[str, str], Tally]) -> list[Share]:
        rows = []
        for (session, key), spent in tallies.items():
            share = spent.cost / standing.spent.cost if standing.spent.cost else None
            rows.append(Share(key, titles[key], session, spent, share, None if share is None else share * points_here))
        return sorted(rows, key=lambda row: (-row.spent.cost, row.key))

    return standing._replace(
        elsewhere=elsewhere,
        sessions=shares(grouped(sums, lambda key: (key[0], key[0]))),
        agents=shares(grouped(sums, lambda key: (key[0], key[1]))),
    )


def limits_document(found: Limits) -> dict[str, Any]:
    present = as_records(found.present)
    for record, row in zip(present, found.present.rows, strict=True):
        record["sessions"] = as_records(shares_table(row.sessions))
        record["agents"] = as_records(shares_table(row.agents))
    return {"limits": present, "past": as_records(found.past)}


def shares_table(rows: Sequence[Share]) -> Table[Share]:
    return Table(rows, _SHARE_KEY.value, (_SHARE_KEY, *_OF_SHARES, _SHARE_SESSION), _OF_SHARES)


def limits_lines(found: Limits, width: int, now: int) -> list[Line]:
    width, lines = min(width, _WIDEST), list[Line]()
    for row in found.present.rows:
        lines += [*standing_lines(row, width, now), *as_lines(shares_table(_nested(row)), width, now), []]
    lines += wrapped(ESTIMATE if lines else NO_READINGS, width, "dim")
    if found.past.rows:
        lines += [[], *wrapped("Past windows", width, "title")]
    return lines + as_lines(found.past, width, now)


def standing_lines(row: Standing, width: int, now: int) -> list[Line]:
    limit = row.outlook.limit
    resets = f", resets {clock_time(limit.resets, now)}" if limit.resets else ""
    heading = f"{row.name} limit: {limit.percent:.0f}% used as of {span(now - limit.seen_at)} ago{resets}"
    forecast, role = _forecast(row.outlook, now)
    gauge = bar(limit.percent / 100, min(40, width)).ljust(min(40, width), "·")
    lines = [*wrapped(heading, width, "title"), styled(gauge, role), *wrapped(forecast, width, role)]
    if row.elsewhere:
        text = f"It rose {row.elsewhere:.0f} points with next to no spend here: on another device, or in another app."
        lines += wrapped(text, width, "warn")
    return lines


def _forecast(outlook: Outlook, now: int) -> tuple[str, Role]:
    pace = f"At the recent pace of {outlook.pace or 0:.1f} points an hour"
    if outlook.verdict == "full":
        return "The limit is hit.", "bad"
    if outlook.full_at:
        early = f", {span(outlook.limit.resets - outlook.full_at)} before it resets" if outlook.limit.resets else ""
        return f"{pace}, it is full by {clock_time(outlook.full_at, now)}{early}.", "warn"
    if outlook.verdict == "lasts":
        return f"{pace}, it will last until it resets.", "good"
    lacking = "too few readings" if outlook.pace is None else "too small a rise to measure"
    return f"No forecast: {lacking} in the last {span(pace_span(outlook.limit.window))}.", "dim"


def _nested(standing: Standing) -> list[Share]:
    """The dearest sessions, each with its dearest threads, and then the rest as one row."""
    rows = []
    for session in standing.sessions[:_SESSIONS_LISTED]:
        threads = [each for each in standing.agents if each.session == session.key]
        rows.append(session)
        for thread in threads[:_AGENTS_LISTED] if len(threads) > 1 else ():
            rows.append(thread._replace(name="  " + ("main thread" if thread.key == session.key else thread.name)))
    if rest := standing.sessions[_SESSIONS_LISTED:]:
        share, points = sum(each.share or 0 for each in rest), sum(each.points or 0 for each in rest)
        rows.append(
            Share("", plural(len(rest), "other session"), "", total(each.spent for each in rest), share, points)
        )
    return rows
