"""Why a day, a session or a turn cost what it did."""

from datetime import timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from sidemeter.layout import Line, bar, styled, wrapped
from sidemeter.ledger.breakdown import Purpose, Spent, by_purpose, usual_day
from sidemeter.ledger.causes import cause_name
from sidemeter.ledger.names import tool_name
from sidemeter.ledger.tally import Tally, grouped, total
from sidemeter.reports import spend_columns
from sidemeter.reports.cells import cost_text
from sidemeter.reports.spend import shortfall, spend
from sidemeter.reports.spend_columns import SpendRow
from sidemeter.reports.table import MONEY, SHARE, TEXT, Column, Table, as_lines, as_records
from sidemeter.request import Request
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.store.tool_costs import SingleResult, ToolCosts
from sidemeter.units import amount, clock_time, day_of, local, money, percent, plural, start_of, tokens, usd

_DAYS_COMPARED = 30
_CONTRIBUTORS = 3
_MOST_SEARCHED = 2000
_LEAST_RESULT_SHARE = 0.01
_WIDEST = 110
_NAMES: dict[Purpose, str] = {
    "misses": "cache misses",
    "rereading": "re-reading",
    "new_input": "new input",
    "output": "output",
    "summaries": "summaries",
    "unitemised": "unitemised",
}
_SHARED_OUT = ("rereading", "new_input", "output")


class PartRow(NamedTuple):
    purpose: Purpose
    cost: int | None
    share: float | None


class Why(NamedTuple):
    spent: Tally
    parts: Table[PartRow]
    usual_day: int | None
    days: int
    """From the first with any of the spend to the last."""
    dearest_miss: Request | None
    dearest_result: SingleResult | None
    warnings: list[str]

    @property
    def times_usual(self) -> float | None:
        return round(self.spent.cost / self.usual_day, 2) if self.usual_day else None


class Contributors(NamedTuple):
    by: str
    table: Table[SpendRow]


def _cost(row: PartRow) -> str:
    return "unknown" if row.cost is None else amount(row.cost, estimated=row.purpose in _SHARED_OUT)


_KEY = Column[PartRow]("key", "ID", TEXT, lambda row: row.purpose)
_OF_PARTS = (
    Column[PartRow]("name", "SPENT ON", TEXT, lambda row: _NAMES[row.purpose]),
    Column[PartRow]("cost_usd", "COST $", MONEY, lambda row: row.cost, _cost),
    Column[PartRow]("share", "SHARE", SHARE, lambda row: row.share),
)
_BAR = Column[PartRow](
    "share", "", TEXT, lambda row: row.share, lambda row: styled(bar(row.share or 0, 20), "accent"), drop=1
)


def why(reader: Reader, query: Query) -> Why:
    with reader.database.transaction():
        groups = [Spent(kind, model, tally) for (kind, model), tally in reader.sums.by(query, "kind", "model")]
        spent, (first, last) = total(group.tally for group in groups), reader.sums.span(query) or (0, 0)
        costs = by_purpose(groups, reader.tokens_missed(query), reader.prices(), last)
        usual, miss = _usual_before(reader, query, first) if first else None, reader.dearest_miss(query)
        warnings = shortfall(reader, query, spent)
    days = (local(last).date() - local(first).date()).days + 1
    return Why(spent, _parts(costs, spent), usual, days, miss, _dearest_result(reader, query, spent), warnings)


def _dearest_result(reader: Reader, query: Query, spent: Tally) -> SingleResult | None:
    """Among very many requests one result means little, and takes long to find."""
    if spent.requests > _MOST_SEARCHED:
        return None
    costs = ToolCosts(reader)
    costs.refresh(query, lambda _: None)
    with reader.database.transaction():
        return next(iter(costs.dearest(query, most=1)), None)


def compared_from(since: int) -> int:
    """The start of the days that make up a usual one."""
    return start_of(local(since).date() - timedelta(_DAYS_COMPARED))


def _usual_before(reader: Reader, query: Query, moment: int) -> int | None:
    """Under the same filters, apart from those that pick out a single piece of work."""
    lasting = {name: values for name, values in query.filters.items() if name not in ("session", "thread", "turn")}
    sums = reader.sums.by(Query(compared_from(moment), day_of(moment).start, lasting), "slot")
    return usual_day([tally.cost for tally in grouped(sums, lambda key: local(key[0]).date()).values()])


def _parts(costs: dict[Purpose, int], spent: Tally) -> Table[PartRow]:
    rows = []
    for purpose, cost in costs.items():
        if (purpose == "summaries" and not spent.are_summaries_known) or (spent.unpriced and not spent.cost):
            rows.append(PartRow(purpose, None, None))
        elif cost or purpose != "unitemised":
            rows.append(PartRow(purpose, cost, cost / spent.cost if spent.cost else None))
    rows.sort(key=lambda row: -(row.cost or 0))
    return Table(rows, _KEY.value, fields=(_KEY, *_OF_PARTS), shown=(*_OF_PARTS, _BAR))


def contributors(reader: Reader, query: Query) -> Contributors:
    """Sessions; within one session its turns; and within one turn its agents."""
    for by in ("session", "turn", "agent"):
        table = spend(reader, by, query, most=_CONTRIBUTORS)
        if len([row for row in table.rows if row.key]) > 1:
            break
    wanted = ("name", "key", "project", "cost_usd", "share", "requests", "miss_cost_usd")
    shown = [column for column in table.shown if column.name in wanted]
    fields = [*table.fields, spend_columns.share_of(table.total.tally if table.total else Tally())]
    return Contributors(by, replace(table, rows=table.rows[:_CONTRIBUTORS], fields=fields, shown=shown, total=None))


def why_document(found: Why, largest: Contributors) -> dict[str, Any]:
    return {
        "cost_usd": usd(found.spent.cost),
        "requests": found.spent.requests,
        "unpriced_requests": found.spent.unpriced,
        "parts": as_records(found.parts),
        "usual_day_usd": None if found.usual_day is None else usd(found.usual_day),
        "times_usual_day": found.times_usual,
        "contributors_by": largest.by,
        "contributors": as_records(largest.table),
    }


def why_heading(found: Why, subject: str, width: int) -> list[Line]:
    if not any(found.spent):
        return wrapped(f"{subject}: nothing was spent.", width, "dim")
    return wrapped(f"{subject}: {cost_text(found.spent, sign=True)}{_compared(found)}", width, "title")


def why_lines(found: Why, width: int, now: int) -> list[Line]:
    width = min(width, _WIDEST)
    lines = as_lines(found.parts, width, now)[1:] if found.spent.cost else []
    lines += [line for warning in found.warnings for line in wrapped(warning, width, "warn")]
    if miss := found.dearest_miss:
        extra = "unpriced" if miss.basis == "unpriced" else f"+{money(miss.miss_cost)}"
        lines += wrapped(f"Dearest miss: {extra} at {clock_time(miss.at, now)}, {cause_name(miss.miss_cause)}", width)
    if (result := found.dearest_result) and result.cost > found.spent.cost * _LEAST_RESULT_SHARE:
        carried = f"{tokens(result.tokens)} tokens, re-read {plural(result.rereads, 'time')}"
        lines += wrapped(f"Dearest result: {money(result.cost, True)} for {tool_name(result.name)}, {carried}", width)
    return lines


def contributors_lines(largest: Contributors, width: int, now: int) -> list[Line]:
    if not largest.table.rows:
        return []
    return [
        [],
        *wrapped("The largest contributors", width, "title"),
        *as_lines(largest.table, min(width, _WIDEST), now),
    ]


def _compared(found: Why) -> str:
    over = f" over {found.days} days" if found.days > 1 else ""
    if not found.usual_day:
        return over
    times = found.spent.cost / found.usual_day
    size = f"{times:.1f} times" if times >= 1 else f"{percent(times)} of"
    return f"{over}, {size} a usual day ({money(found.usual_day)})"
