"""Every cache miss with its cause, and the extra cost by cause."""

from typing import Any, NamedTuple

from sidemeter.layout import Cell, Column, Line, styled, table, wrapped
from sidemeter.ledger.cache import describe_cause
from sidemeter.ledger.requests import Miss
from sidemeter.store.reader import Reader
from sidemeter.units import amount, clock_time, iso_time, money, plural, span, tokens, usd

_MOST_LISTED = 500


class NamedMiss(NamedTuple):
    at: int
    thread: str
    name: str
    kind: str
    miss: Miss


def misses(reader: Reader, since: int, until: int) -> list[NamedMiss]:
    """Newest first."""
    with reader.database.transaction():
        entries = reader.requests.misses(since, until)
        threads = reader.threads({entry.request.thread for entry in entries})
    return [
        NamedMiss(request.at, request.thread, threads[request.thread].title, request.kind, miss)
        for request, miss in ((entry.request, entry.miss) for entry in reversed(entries))
        if miss
    ]


def _by_cause(found: list[NamedMiss]) -> list[tuple[str, int, int]]:
    extras: dict[str, list[int]] = {}
    for each in found:
        extras.setdefault(each.miss.cause, []).append(each.miss.extra)
    return sorted(((cause, len(costs), sum(costs)) for cause, costs in extras.items()), key=lambda row: -row[2])


def misses_document(found: list[NamedMiss]) -> dict[str, Any]:
    return {
        "causes": [
            {"cause": cause, "cache_misses": count, "miss_cost_usd": usd(extra), "remedy": describe_cause(cause)[1]}
            for cause, count, extra in _by_cause(found)
        ],
        "misses": [
            {
                "at": iso_time(each.at),
                "key": each.thread,
                "name": each.name,
                "source": each.kind,
                "cause": each.miss.cause,
                "lost_tokens": each.miss.lost,
                "miss_cost_usd": usd(each.miss.extra),
            }
            for each in found
        ],
    }


def misses_lines(found: list[NamedMiss], period: str, now: int, width: int) -> list[Line]:
    if not found:
        return wrapped(f"No cache misses {period}.", width, "good")
    extra = sum(each.miss.extra for each in found)
    lines = wrapped(f"{plural(len(found), 'cache miss')} {period}, {money(extra)} extra", width, "title")
    causes = _by_cause(found)
    columns = [Column("CAUSE", left=True, least=12), Column("MISSES"), Column("EXTRA $")]
    rows = [[describe_cause(cause)[0], f"{count:,}", amount(cost)] for cause, count, cost in causes]
    heading, *totals = table(columns, rows, width)
    lines.append(heading)
    for line, (cause, _, _) in zip(totals, causes, strict=True):
        lines += [line, *wrapped(describe_cause(cause)[1], width, "dim", lead="  ")]
    columns = [
        Column("TIME", left=True),
        Column("AGENT", left=True, least=12),
        Column("EXTRA $"),
        Column("CAUSE", left=True, drop=1),
        Column("LOST", drop=2),
        Column("AFTER", drop=3),
        Column("REQUEST", left=True, drop=4),
    ]
    listed: list[list[Cell]] = [
        [
            styled(clock_time(each.at, now), "dim"),
            each.name,
            styled(f"+{amount(each.miss.extra)}", "bad"),
            describe_cause(each.miss.cause)[0],
            tokens(each.miss.lost),
            span(each.miss.gap),
            "summary" if each.kind == "summary" else "work",
        ]
        for each in found[:_MOST_LISTED]
    ]
    more = [styled(f"and {len(found) - _MOST_LISTED:,} earlier", "dim")] if len(found) > _MOST_LISTED else []
    return [*lines, [], *table(columns, listed, width), *more]
