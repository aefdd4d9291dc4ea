"""Single requests: as a list, one in full, and a thread's as a timeline."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from sidemeter.layout import Cell, Line, Role, bar, columns_chart, ends, facts, styled, wrapped
from sidemeter.ledger.causes import cause_name
from sidemeter.ledger.names import short_model, tool_name
from sidemeter.reports.cells import extra_text
from sidemeter.reports.misses import Miss, kept_share, lifetime_of, tools_before, what_changed
from sidemeter.reports.table import MONEY, SHARE, TEXT, TIME, TOKENS, Column, Table
from sidemeter.request import Request
from sidemeter.store.reader import Reader, Step
from sidemeter.store.tool_costs import ToolCosts
from sidemeter.units import DOLLAR, clock_time, local, money, percent, plural, short_money, span, tokens

_KINDS = {"main": "work", "agent": "work", "compaction": "compact"}
_SOURCES = {"otlp": "telemetry", "debug": "debug log", "total": "Claude Code's own total"}
_PRICED = ("reported", "estimated")
_SCALE_WIDTH = 8


def _kind(request: Request) -> Cell:
    return styled(_KINDS.get(request.kind, request.kind), "summary" if request.kind == "summary" else "text")


def _cost(request: Request) -> str:
    if request.basis not in _PRICED:
        return request.basis
    return f"{'~' if request.basis == 'estimated' else ''}{request.cost / DOLLAR:.3f}"


def _miss(request: Request) -> Cell:
    return styled(f"{extra_text(request)} {cause_name(request.miss_cause)}", "bad") if request.miss_cause else ""


_Column = Column[Request]
_COLUMNS = (
    _Column("source", "KIND", TEXT, lambda each: each.kind, _kind, drop=2),
    _Column("cost_usd", "COST $", MONEY, lambda each: each.cost, _cost),
    _Column("prompt_tokens", "SENT", TOKENS, lambda each: each.prompt, drop=3),
    _Column("hit_rate", "CACHED", SHARE, lambda each: each.read / each.prompt if each.prompt else None, drop=4),
    _Column("miss_cost_usd", "MISS", TEXT, lambda each: -each.miss_cost, _miss, least=6),
    _Column("cache_write_tokens", "WRITTEN", TOKENS, lambda each: each.write, drop=5),
    _Column("output_tokens", "OUTPUT", TOKENS, lambda each: each.output, drop=6),
    _Column("model", "MODEL", TEXT, lambda each: short_model(each.model) + " fast" * each.fast, drop=7),
)


def requests_table(requests: Sequence[Request]) -> Table[Request]:
    """They are in order of time."""
    is_one_day = not requests or local(requests[0].at).date() == local(requests[-1].at).date()
    form = "%H:%M:%S" if is_one_day else "%b %d %H:%M:%S"
    time = _Column("at", "TIME", TIME, lambda each: each.at, lambda each: styled(local(each.at).strftime(form), "dim"))
    return Table(requests, lambda request: request.key, (time, *_COLUMNS), (time, *_COLUMNS))


def miss_lines(miss: Miss, width: int, now: int) -> list[Line]:
    request, kept = miss.request, kept_share(miss)
    extra = "An unpriced miss" if request.basis == "unpriced" else f"+{money(request.miss_cost)}"
    survived = f" {percent(kept)} survived, {tokens(request.miss_tokens)} tokens lost"
    room = max(0, min(20, width - len(survived)))
    lasts = "its lifetime is not known" if (lifetime := lifetime_of(miss)) is None else f"lasts {span(lifetime)}"
    evidence = [
        ("When", clock_time(request.at, now)),
        ("Cache", f"last used {span(request.miss_gap)} before; {lasts}"),
        ("Tools before", tools_before(miss) or "none"),
        ("Changed", what_changed(miss)),
        ("Also missed", f"{plural(miss.others, 'other thread')}, within a minute" if miss.others else ""),
        ("Request", request.request_id),
    ]
    return [
        *wrapped(f"{extra}: {cause_name(request.miss_cause)}", width, "bad"),
        *wrapped(miss.name + " (a progress summary)" * (request.kind == "summary"), width, "strong"),
        *wrapped(miss.remedy, width),
        [],
        [(bar(kept, room), "good"), ("·" * (room - len(bar(kept, room))), "bad"), (survived, "text")],
        *facts(evidence, width),
    ]


def request_lines(reader: Reader, request: Request, width: int, now: int) -> list[Line]:
    with reader.database.transaction():
        name, calls = reader.threads.titles([request.thread])[request.thread], ToolCosts(reader).made_by(request)
    called = [
        tool_name(call.name) + (f" ({call.outcome})" if call.outcome in ("error", "denied") else "") for call in calls
    ]
    sources = [_SOURCES.get(each.source, each.source) for each in request.observations or (request,)]
    cost = money(request.cost, request.basis == "estimated") if request.basis in _PRICED else request.basis.title()
    known = [
        ("Agent", name),
        ("Model", short_model(request.model) + ", fast mode" * request.fast + f", {request.tier}" * bool(request.tier)),
        ("From cache", f"{request.read:,} tokens"),
        ("Into cache", f"{request.write:,} tokens"),
        ("Not cached", f"{request.input:,} tokens"),
        ("Output", f"{request.output:,} tokens"),
        ("Called", ", ".join(called)),
        ("Known from", " and ".join(sources)),
        ("Request", request.request_id),
    ]
    heading = f"{cost} at {clock_time(request.at, now)}, {_KINDS.get(request.kind, request.kind)}"
    return [*wrapped(heading, width, "title"), *facts(known, width)]


def timeline_lines(steps: Sequence[Step], width: int, height: int, now: int) -> list[Line]:
    """The size of the context above the cost of each request. Each of the two graphs is `height` lines high."""
    room = width - _SCALE_WIDTH
    if len(steps) < 2 or room < 2:
        return []
    edges = [column * len(steps) // room for column in range(room + 1)]
    columns = [steps[start : max(end, start + 1)] for start, end in pairwise(edges)]
    sizes, costs = [0], [max(step.cost for step in column) for column in columns]
    for column in columns:
        sizes.append(max(step.context for step in column) or sizes[-1])
    roles: list[Role] = ["bad" if any(step.missed for step in column) else "good" for column in columns]
    context = [styled(row, "accent") for row in columns_chart(sizes[1:], max(sizes), height)]
    cost = [_coloured(row, roles) for row in columns_chart(costs, max(costs), height)]
    first, last = (styled(clock_time(step.at, now), "dim") for step in (steps[0], steps[-1]))
    return [
        *_with_scale(context, tokens(max(sizes)), "context"),
        *_with_scale(cost, short_money(max(costs)), "cost"),
        ends([(" " * _SCALE_WIDTH, "dim"), *first], last, width),
    ]


def _coloured(row: str, roles: Sequence[Role]) -> Line:
    runs = groupby(zip(row, roles, strict=True), key=lambda cell: cell[1])
    return [("".join(mark for mark, _ in cells), role) for role, cells in runs]


def _with_scale(rows: Sequence[Line], top: str, name: str) -> list[Line]:
    labels = [top, *[""] * (len(rows) - 2), name]
    return [[(f"{label:>{_SCALE_WIDTH - 1}} ", "dim"), *row] for label, row in zip(labels, rows, strict=True)]
