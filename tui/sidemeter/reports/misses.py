"""Every cache miss with its cause and its remedy, and the extra cost by cause."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from sidemeter.clients.registry import CLIENTS
from sidemeter.layout import Line, styled, wrapped
from sidemeter.ledger.causes import cause_name, changes
from sidemeter.ledger.names import short_id, tool_name
from sidemeter.ledger.remedies import Circumstances
from sidemeter.reports.cells import extra_text
from sidemeter.reports.table import (
    COUNT,
    LENGTH,
    MONEY,
    NAMES,
    SHARE,
    TEXT,
    TIME,
    TOKENS,
    Column,
    Table,
    as_lines,
    as_records,
)
from sidemeter.request import UNKNOWN_LIFETIME, Request
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.store.tool_costs import ToolCosts
from sidemeter.units import MINUTE, amount, money, plural

_MOST_LISTED = 200
_WIDEST_PROSE = 110
_MAY_BE_SHARED = ("unknown", "server_side", "tools_changed", "system_changed", "options_changed")
"""The causes that can strike several threads at once."""


class Miss(NamedTuple):
    request: Request
    name: str
    tools: Sequence[str]
    """Those called just before it."""
    others: int
    remedy: str


class Cause(NamedTuple):
    cause: str
    misses: int
    extra: int
    unpriced: int
    remedy: str
    """Of several, the one for most of the money."""


def kept_share(miss: Miss) -> float:
    kept = miss.request.context.read
    return kept / (kept + miss.request.miss_tokens)


def lifetime_of(miss: Miss) -> int | None:
    return None if miss.request.lapsed_lifetime == UNKNOWN_LIFETIME else miss.request.lapsed_lifetime


def tools_before(miss: Miss) -> str:
    counts = Counter(map(tool_name, miss.tools))
    return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in counts.items())


def what_changed(miss: Miss) -> str:
    return changes(miss.request.miss_parent, miss.request) if miss.request.miss_parent else ""


def _extra(row: Cause) -> str:
    return "unpriced" if row.unpriced == row.misses else amount(row.extra) + "+?" * bool(row.unpriced)


_Column = Column[Miss]
_TIME = _Column("at", "TIME", TIME, lambda miss: miss.request.at)
_NAME = _Column("name", "AGENT", TEXT, lambda miss: miss.name, least=12)
_SOURCE = _Column(
    "source",
    "KIND",
    TEXT,
    lambda miss: miss.request.kind,
    lambda miss: "summary" if miss.request.kind == "summary" else "work",
    drop=8,
)
_CAUSE = _Column(
    "cause",
    "CAUSE",
    TEXT,
    lambda miss: miss.request.miss_cause,
    lambda miss: cause_name(miss.request.miss_cause),
    drop=2,
)
_LOST = _Column("lost_tokens", "LOST", TOKENS, lambda miss: miss.request.miss_tokens, drop=6)
_KEPT = _Column("survived_share", "KEPT", SHARE, kept_share, drop=3)
_EXTRA = _Column(
    "miss_cost_usd",
    "EXTRA $",
    MONEY,
    lambda miss: None if miss.request.basis == "unpriced" else miss.request.miss_cost,
    lambda miss: styled(extra_text(miss.request), "bad"),
)
_GAP = _Column("unused_seconds", "UNUSED", LENGTH, lambda miss: miss.request.miss_gap, drop=4)
_TOOLS = _Column("tools_before", "TOOLS BEFORE", NAMES, lambda miss: miss.tools, tools_before, drop=5, least=12)
_TURN = _Column(
    "turn",
    "TURN",
    TEXT,
    lambda miss: miss.request.turn,
    lambda miss: styled(short_id(miss.request.turn), "dim"),
    drop=7,
)
_REQUEST = _Column("request", "REQUEST", TEXT, lambda miss: miss.request.request_id or miss.request.key, drop=10)
_CHANGES = _Column("changes", "CHANGED", TEXT, what_changed, drop=9)
_REMEDY = _Column("remedy", "FIX", TEXT, lambda miss: miss.remedy, drop=1)
_FIELDS = (
    _TIME,
    _Column("key", "ID", TEXT, lambda miss: miss.request.thread),
    *(_NAME, _SOURCE, _CAUSE, _LOST, _EXTRA, _REQUEST),
    _Column("session", "SESSION", TEXT, lambda miss: miss.request.session),
    _TURN,
    _Column("model", "MODEL", TEXT, lambda miss: miss.request.model),
    _Column("survived_tokens", "SURVIVED", TOKENS, lambda miss: miss.request.context.read),
    *(_KEPT, _GAP),
    _Column("lifetime_seconds", "LIFETIME", LENGTH, lifetime_of),
    *(_TOOLS, _CHANGES),
    _Column("client_cause", "CLIENT SAYS", TEXT, lambda miss: miss.request.client_cause or None),
    _Column("others_missed", "OTHERS", COUNT, lambda miss: miss.others),
    _REMEDY,
    _Column("client", "CLIENT", TEXT, lambda miss: miss.request.client),
)

_OF_CAUSES = (
    Column[Cause]("cause", "CAUSE", TEXT, lambda row: row.cause, lambda row: cause_name(row.cause), least=12),
    Column[Cause]("cache_misses", "MISSES", COUNT, lambda row: row.misses),
    Column[Cause]("miss_cost_usd", "EXTRA $", MONEY, lambda row: row.extra, _extra),
)
_MORE_OF_CAUSES = (
    Column[Cause]("unpriced_misses", "UNPRICED", COUNT, lambda row: row.unpriced),
    Column[Cause]("remedy", "REMEDY", TEXT, lambda row: row.remedy),
)


def misses(reader: Reader, query: Query) -> Table[Miss]:
    """Newest first."""
    with reader.database.transaction():
        requests, calls = reader.misses(query), ToolCosts(reader)
        titles = reader.threads.titles({request.thread for request in requests})
        others_near = partial(
            _others_near, reader.miss_times(_MAY_BE_SHARED, query.since - MINUTE, query.until + MINUTE)
        )
        rows = []
        for request in reversed(requests):
            first_prompt = reader.requests.first_prompt(request.thread) if request.miss_cause == "unknown" else 0
            known = Circumstances(calls.names_before(request), others_near(request), first_prompt)
            remedy = CLIENTS[request.client].remedy(request, known)
            rows.append(Miss(request, titles[request.thread], known.tools, known.others, remedy))
    shown = (_TIME, _NAME, _EXTRA, _CAUSE, _REMEDY, _KEPT, _LOST, _GAP, _TOOLS, _TURN, _SOURCE, _CHANGES, _REQUEST)
    return Table(rows, lambda miss: miss.request.key, _FIELDS, shown)


def _others_near(times: Sequence[tuple[int, str, str]], miss: Request) -> int:
    start, end = bisect_left(times, (miss.at - MINUTE,)), bisect_left(times, (miss.at + MINUTE + 1,))
    return len({thread for _, thread, client in times[start:end] if client == miss.client} - {miss.thread})


def by_cause(found: Table[Miss]) -> Table[Cause]:
    rows = []
    for cause, group in _dearest_first(found.rows, _CAUSE.value).items():
        unpriced = sum(miss.request.basis == "unpriced" for miss in group)
        rows.append(Cause(cause, len(group), _cost(group), unpriced, next(iter(_dearest_first(group, _REMEDY.value)))))
    return Table(rows, lambda row: row.cause, fields=(*_OF_CAUSES, *_MORE_OF_CAUSES), shown=_OF_CAUSES)


def _dearest_first(rows: Iterable[Miss], key: Callable[[Miss], str]) -> dict[str, list[Miss]]:
    groups: dict[str, list[Miss]] = {}
    for miss in rows:
        groups.setdefault(key(miss), []).append(miss)
    return dict(sorted(groups.items(), key=lambda group: -_cost(group[1])))


def _cost(rows: Iterable[Miss]) -> int:
    return sum(miss.request.miss_cost for miss in rows)


def misses_document(found: Table[Miss]) -> dict[str, Any]:
    return {"causes": as_records(by_cause(found)), "misses": as_records(found)}


def misses_lines(found: Table[Miss], period: str, width: int, now: int) -> list[Line]:
    """Each remedy is written out once, under its cause, with a number that the list of misses refers to."""
    if not found.rows:
        return wrapped(f"No cache misses {period}.", width, "good")
    causes, groups = by_cause(found), _dearest_first(found.rows, _CAUSE.value)
    extra = money(_cost(found.rows)) + "+?" * any(row.unpriced for row in causes.rows)
    heading, *totals = as_lines(causes, width, now)
    lines = [*wrapped(f"{plural(len(found.rows), 'cache miss')} {period}, {extra} extra", width, "title"), heading]
    numbers: dict[tuple[str, str], int] = {}
    for line, (cause, group) in zip(totals, groups.items(), strict=True):
        lines.append(line)
        for text, helped in _dearest_first(group, _REMEDY.value).items():
            number = numbers[cause, text] = len(numbers) + 1
            share = f" ({plural(len(helped), 'miss')}, {money(_cost(helped))})" if len(helped) < len(group) else ""
            lines += wrapped(text + share, min(width, _WIDEST_PROSE), "dim", lead=f"{number:>3} ")
    return [*lines, [], *as_lines(_listed(found, numbers), width, now)]


def _listed(found: Table[Miss], numbers: Mapping[tuple[str, str], int]) -> Table[Miss]:
    rows, earlier = found.rows[:_MOST_LISTED], len(found.rows) - _MOST_LISTED
    numbered = replace(_REMEDY, type=COUNT, value=lambda miss: numbers[miss.request.miss_cause, miss.remedy])
    shown = [numbered if column is _REMEDY else column for column in found.shown]
    if not any(map(_CHANGES.value, rows)):
        shown.remove(_CHANGES)
    return replace(
        found, rows=rows, shown=shown, notes=[f"and {earlier:,} earlier, which --json lists"] if earlier > 0 else []
    )
