"""What each tool's results cost to carry, and the dearest single results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from sidemeter.layout import Cell, Line, styled, wrapped
from sidemeter.ledger.names import server_of, short_id, tool_name
from sidemeter.reports.table import COUNT, MONEY, TEXT, TIME, TOKENS, Column, Table, as_lines, as_records, records
from sidemeter.store.database import Progress
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.store.tool_costs import SingleResult, ToolCosts, ToolSums
from sidemeter.units import amount, money

_RESULTS_LISTED = 10
_METHOD = (
    "~ Estimated from the growth of each context. A result is written to the cache once, "
    "and read again by each later request until a compaction or its thread's end."
)


class ToolRow(NamedTuple):
    key: str
    name: str
    server: str
    sums: ToolSums


class ResultRow(NamedTuple):
    result: SingleResult
    session_name: str
    thread_name: str


class Tools(NamedTuple):
    tools: Table[ToolRow]
    """Those of one MCP server stand together."""
    servers: Table[ToolRow]
    results: Table[ResultRow]


def _estimate(cost: int, unpriced: int) -> Cell:
    return "unpriced" if unpriced and not cost else amount(cost, estimated=bool(cost)) + "+?" * bool(unpriced)


_Tool = Column[ToolRow]
_NAME = _Tool("name", "TOOL", TEXT, lambda row: row.name, least=16)
_FIGURES = (
    _Tool(
        "cost_usd", "COST $", MONEY, lambda row: row.sums.cost, lambda row: _estimate(row.sums.cost, row.sums.unpriced)
    ),
    _Tool("calls", "CALLS", COUNT, lambda row: row.sums.calls),
    _Tool("failures", "FAILED", COUNT, lambda row: row.sums.failures, drop=2),
    _Tool("tokens", "TOKENS", TOKENS, lambda row: row.sums.tokens, drop=1),
    _Tool("write_cost_usd", "WRITING $", MONEY, lambda row: row.sums.write_cost, drop=4),
    _Tool("reread_cost_usd", "RE-READING $", MONEY, lambda row: row.sums.read_cost, drop=3),
)
_UNPRICED = _Tool("unpriced_calls", "UNPRICED", COUNT, lambda row: row.sums.unpriced)
_KEY = _Tool("key", "ID", TEXT, lambda row: row.key)
_FIELDS = (_KEY, _NAME, _Tool("server", "SERVER", TEXT, lambda row: row.server or None), *_FIGURES, _UNPRICED)

_Result = Column[ResultRow]
_CALL = _Result("key", "CALL", TEXT, lambda row: row.result.id)
_THREAD = _Result("agent", "AGENT ID", TEXT, lambda row: row.result.thread)
_OF_RESULTS = (
    _Result("at", "TIME", TIME, lambda row: row.result.at, drop=3),
    _Result("tool", "TOOL", TEXT, lambda row: row.result.name, lambda row: tool_name(row.result.name), least=12),
    _Result(
        "cost_usd",
        "COST $",
        MONEY,
        lambda row: row.result.cost,
        lambda row: _estimate(row.result.cost, row.result.unpriced),
    ),
    _Result("tokens", "TOKENS", TOKENS, lambda row: row.result.tokens),
    _Result("rereads", "RE-READ", COUNT, lambda row: row.result.rereads, drop=4),
    _Result("session", "SESSION", TEXT, lambda row: row.result.session, lambda row: row.session_name, drop=1, least=16),
    _Result(
        "turn", "TURN", TEXT, lambda row: row.result.turn, lambda row: styled(short_id(row.result.turn), "dim"), drop=2
    ),
    _Result(
        "name",
        "AGENT",
        TEXT,
        lambda row: row.thread_name,
        lambda row: "main thread" if row.result.thread == row.result.session else row.thread_name,
        drop=5,
        least=12,
    ),
)


def tools(reader: Reader, query: Query, progress: Progress = lambda _: None) -> Tools:
    costs = ToolCosts(reader)
    costs.refresh(query, progress)
    with reader.database.transaction():
        by_tool, dearest = costs.by_tool(query), results(reader, costs.dearest(query, _RESULTS_LISTED))
    rows = [ToolRow(key, tool_name(key), server_of(key), sums) for key, sums in by_tool.items()]
    servers = _servers(rows)

    def place(row: ToolRow) -> tuple[int, str, int, str]:
        group = servers.get(row.server, row)
        return -group.sums.cost, group.key, -row.sums.cost, row.key

    whole = ToolRow("", "Total", "", _total(by_tool.values()))
    return Tools(
        Table(sorted(rows, key=place), _KEY.value, _FIELDS, (_NAME, *_FIGURES), whole, [_METHOD]),
        Table(sorted(servers.values(), key=place), _KEY.value, (_KEY, *_FIGURES, _UNPRICED), (_NAME, *_FIGURES)),
        dearest,
    )


def results(reader: Reader, found: Sequence[SingleResult]) -> Table[ResultRow]:
    titles = reader.threads.titles({key for each in found for key in (each.session, each.thread)})
    rows = [ResultRow(each, titles[each.session], titles[each.thread]) for each in found]
    return Table(rows, _CALL.value, (_CALL, *_OF_RESULTS, _THREAD), _OF_RESULTS)


def tools_document(found: Tools) -> dict[str, Any]:
    [whole] = records((*_FIGURES, _UNPRICED), [found.tools.total] if found.tools.total else [])
    parts = {
        "rows": as_records(found.tools),
        "servers": as_records(found.servers),
        "results": as_records(found.results),
    }
    return {"estimated": True, "total": whole, **parts}


def tools_lines(found: Tools, period: str, width: int, now: int) -> list[Line]:
    if not (found.tools.rows and found.tools.total):
        return wrapped(f"No tool calls {period}. They are read from transcripts.", width, "dim")
    nested = _under_servers(found.tools.rows, {row.key: row for row in found.servers.rows})
    whole = found.tools.total.sums
    cost = (
        "an unknown sum" if whole.unpriced and not whole.cost else money(whole.cost, True) + "+?" * bool(whole.unpriced)
    )
    lines = wrapped(f"Tool results cost {cost} to carry {period}", width, "title")
    lines += as_lines(replace(found.tools, rows=nested), width, now)
    if found.results.rows:
        lines += [[], *wrapped("The dearest single results", width, "title"), *as_lines(found.results, width, now)]
    return lines


def _servers(rows: Sequence[ToolRow]) -> dict[str, ToolRow]:
    names = {row.server for row in rows} - {""}
    return {
        name: ToolRow(name, f"{name} (MCP)", name, _total(row.sums for row in rows if row.server == name))
        for name in names
    }


def _under_servers(rows: Sequence[ToolRow], servers: Mapping[str, ToolRow]) -> list[ToolRow]:
    nested: list[ToolRow] = []
    for row in rows:
        if row.server and not (nested and nested[-1].server == row.server):
            nested.append(servers[row.server])
        nested.append(row._replace(name="  " + row.name.removeprefix(f"{row.server}: ")) if row.server else row)
    return nested


def _total(sums: Iterable[ToolSums]) -> ToolSums:
    return ToolSums(*map(sum, zip(*sums, strict=True)))
