"""Every cache miss with its cause, and the extra cost by cause."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from sidemeter.layout import Line, styled, wrapped
from sidemeter.ledger.cache import describe_cause
from sidemeter.reports.table import COUNT, LENGTH, MONEY, TEXT, TIME, TOKENS, Column, Table, as_lines, as_records
from sidemeter.request import Request
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import amount, money, plural

_MOST_LISTED = 500


class Miss(NamedTuple):
    request: Request
    name: str


class Cause(NamedTuple):
    cause: str
    misses: int
    extra: int


_TIME = Column[Miss]("at", "TIME", TIME, lambda miss: miss.request.at)
_THREAD = Column[Miss]("key", "ID", TEXT, lambda miss: miss.request.thread)
_NAME = Column[Miss]("name", "AGENT", TEXT, lambda miss: miss.name, least=12)
_SOURCE = Column[Miss](
    "source",
    "REQUEST",
    TEXT,
    lambda miss: miss.request.kind,
    lambda miss: "summary" if miss.request.kind == "summary" else "work",
    drop=4,
)
_CAUSE = Column[Miss](
    "cause",
    "CAUSE",
    TEXT,
    lambda miss: miss.request.miss_cause,
    lambda miss: describe_cause(miss.request.miss_cause)[0],
    drop=1,
)
_LOST = Column[Miss]("lost_tokens", "LOST", TOKENS, lambda miss: miss.request.miss_tokens, drop=2)
_EXTRA = Column[Miss](
    "miss_cost_usd",
    "EXTRA $",
    MONEY,
    lambda miss: miss.request.miss_cost,
    lambda miss: styled(f"+{amount(miss.request.miss_cost)}", "bad"),
)
_GAP = Column[Miss]("unused_seconds", "AFTER", LENGTH, lambda miss: miss.request.miss_gap, drop=3)

_OF_CAUSES = (
    Column[Cause]("cause", "CAUSE", TEXT, lambda row: row.cause, lambda row: describe_cause(row.cause)[0], least=12),
    Column[Cause]("cache_misses", "MISSES", COUNT, lambda row: row.misses),
    Column[Cause]("miss_cost_usd", "EXTRA $", MONEY, lambda row: row.extra),
)
_REMEDY = Column[Cause]("remedy", "REMEDY", TEXT, lambda row: describe_cause(row.cause)[1])


def misses(reader: Reader, query: Query) -> Table[Miss]:
    """Newest first."""
    with reader.database.transaction():
        requests = reader.misses(query)
        titles = reader.threads.titles({request.thread for request in requests})
    return Table(
        [Miss(request, titles[request.thread]) for request in reversed(requests)],
        key=lambda miss: miss.request.key,
        fields=(_TIME, _THREAD, _NAME, _SOURCE, _CAUSE, _LOST, _EXTRA),
        shown=(_TIME, _NAME, _EXTRA, _CAUSE, _LOST, _GAP, _SOURCE),
    )


def by_cause(found: Table[Miss]) -> Table[Cause]:
    extras: dict[str, list[int]] = {}
    for request, _ in found.rows:
        extras.setdefault(request.miss_cause, []).append(request.miss_cost)
    rows = sorted((Cause(cause, len(costs), sum(costs)) for cause, costs in extras.items()), key=lambda row: -row.extra)
    return Table(rows, lambda row: row.cause, fields=(*_OF_CAUSES, _REMEDY), shown=_OF_CAUSES)


def misses_document(found: Table[Miss]) -> dict[str, Any]:
    return {"causes": as_records(by_cause(found)), "misses": as_records(found)}


def misses_lines(found: Table[Miss], period: str, width: int, now: int) -> list[Line]:
    if not found.rows:
        return wrapped(f"No cache misses {period}.", width, "good")
    causes = by_cause(found)
    extra = sum(row.extra for row in causes.rows)
    heading, *totals = as_lines(causes, width, now)
    lines = [
        *wrapped(f"{plural(len(found.rows), 'cache miss')} {period}, {money(extra)} extra", width, "title"),
        heading,
    ]
    for line, row in zip(totals, causes.rows, strict=True):
        lines += [line, *wrapped(_REMEDY.value(row), width, "dim", lead="  ")]
    earlier = len(found.rows) - _MOST_LISTED
    notes = [f"and {earlier:,} earlier"] if earlier > 0 else []
    return [*lines, [], *as_lines(replace(found, rows=found.rows[:_MOST_LISTED], notes=notes), width, now)]
