"""Tool calls, and the remembered estimates of what their results cost."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from sidemeter.events import ToolCall
from sidemeter.ledger.carrying import OVERSIZED, Result, carry
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.tally import SLOT
from sidemeter.request import Request
from sidemeter.store.database import AMONG, Progress, as_list
from sidemeter.store.reader import Reader
from sidemeter.store.requests import DIMENSIONS
from sidemeter.store.sums import Query
from sidemeter.units import DOLLAR, HOUR

_NOTABLE_COST = DOLLAR // 10
_THREADS_AT_ONCE = 100
_later_dimensions = attrgetter(*DIMENSIONS[2:])


class ToolSums(NamedTuple):
    calls: int = 0
    failures: int = 0
    tokens: int = 0
    write_cost: int = 0
    read_cost: int = 0
    unpriced: int = 0

    @property
    def cost(self) -> int:
        return self.write_cost + self.read_cost


class SingleResult(NamedTuple):
    name: str
    session: str
    thread: str
    turn: str
    unpriced: int
    id: str
    at: int
    tokens: int
    rereads: int
    cost: int


class ToolCosts:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._database, self._run = reader, reader.database, reader.database.sql.execute

    def names_before(self, miss: Request) -> list[str]:
        """The tools that were called since the request that a miss was judged against."""
        query = "SELECT name FROM tool_calls WHERE thread = ? AND at BETWEEN ? AND ? AND request != ? ORDER BY at"
        since = miss.miss_parent.started if miss.miss_parent else miss.at
        return [name for (name,) in self._run(query, (miss.thread, since, miss.started, miss.key))]

    def made_by(self, request: Request) -> list[ToolCall]:
        query = "SELECT * FROM tool_calls WHERE thread = ? AND at BETWEEN ? AND ? AND request = ? ORDER BY at"
        rows = self._run(query, (request.thread, request.at - HOUR, request.at + HOUR, request.key))
        return [ToolCall(*row) for row in rows]

    def maker_of(self, result: SingleResult) -> Request | None:
        key = "SELECT request FROM tool_calls WHERE thread = ?1 AND at = ?2 AND id = ?3"
        where = f"thread = ?1 AND at BETWEEN ?2 - {HOUR} AND ?2 + {HOUR} AND key = ({key})"
        return next(self._reader.requests.select(where, result.thread, result.at, result.id), None)

    def names_called(self, query: Query) -> set[str]:
        """By any thread that was active in the query's period."""
        sql = """SELECT DISTINCT name FROM tool_calls
            WHERE thread IN (SELECT key FROM threads WHERE last_at >= ? AND first_at < ?)"""
        return {name for (name,) in self._run(sql, (query.since, query.until))}

    def results(self, thread: str, requests: Sequence[Request], prices: Prices) -> list[Result]:
        calls = self._run("SELECT * FROM tool_calls WHERE thread = ? ORDER BY at", (thread,))
        return carry(requests, (ToolCall(*row) for row in calls), prices)

    def refresh(self, query: Query, progress: Progress) -> None:
        """Work out the query's threads that have changed. Not within a transaction, as it can take a while."""
        with self._database.transaction():
            stale, prices = self._stale(query), self._reader.prices()
        for start in range(0, len(stale), _THREADS_AT_ONCE):
            revisions = dict(stale[start : start + _THREADS_AT_ONCE])
            with self._database.transaction():
                rows = [row for thread in revisions for row in self._rows(thread, prices)]
            with self._database.transaction(write=True):
                self._run(f"DELETE FROM tool_costs WHERE thread {AMONG}", (as_list(revisions),))
                self._database.insert("INTO tool_costs", rows)
                self._database.insert("OR REPLACE INTO tool_costs_made", list(revisions.items()))
            if len(stale) > _THREADS_AT_ONCE:
                progress((start + len(revisions)) / len(stale))

    def by_tool(self, query: Query) -> dict[str, ToolSums]:
        condition, values = self._condition(query)
        sums = ", ".join(f"sum({name})" for name in ToolSums._fields)
        rows = self._run(f"SELECT name, {sums} FROM tool_costs WHERE {condition} GROUP BY name", values)
        return {name: ToolSums(*figures) for name, *figures in rows}

    def dearest(self, query: Query, most: int = -1, above_tokens: int = 0, tool: str = "") -> list[SingleResult]:
        condition, values = self._condition(query)
        if tool:
            condition, values = f"{condition} AND name = ?", [*values, tool]
        sql = f"""SELECT name, session, thread, turn, unpriced,
            dearest_id, dearest_at, dearest_tokens, dearest_rereads, dearest_cost FROM tool_costs
            WHERE dearest_tokens > ? AND {condition} ORDER BY dearest_cost DESC, dearest_tokens DESC LIMIT ?"""
        return [SingleResult(*row) for row in self._run(sql, (above_tokens, *values, most))]

    def _condition(self, query: Query) -> tuple[str, list[object]]:
        """The period's ends are rounded outwards to a slot."""
        condition, values = self._reader.sums.condition(query.filters)
        return f"slot > ? AND slot < ? AND {condition}", [query.since - SLOT, query.until, *values]

    def _stale(self, query: Query) -> list[tuple[str, int]]:
        """A thread whose requests all turned out to be another's still has rows to lose."""
        sql = """SELECT key, threads.revision, made.revision IS NOT NULL
            FROM threads LEFT JOIN tool_costs_made AS made ON thread = key
            WHERE +last_at >= ? AND first_at < ? AND threads.revision IS NOT made.revision"""
        stale = self._run(sql, (max(1, query.since - SLOT), query.until + SLOT)).fetchall()
        if not (stale and query.filters):
            return [(key, revision) for key, revision, _ in stale]
        wanted = set(self._reader.sums.values_of("thread", query))
        return [(key, revision) for key, revision, has_rows in stale if has_rows or key in wanted]

    def _rows(self, thread: str, prices: Prices) -> Iterator[tuple[object, ...]]:
        groups: dict[tuple[object, ...], list[Result]] = {}
        for result in self.results(thread, list(self._reader.requests.of(thread)), prices):
            request = result.request
            key = (thread, request.at // SLOT * SLOT, *_later_dimensions(request), result.call.name)
            if result.cost >= _NOTABLE_COST or result.tokens > OVERSIZED:
                yield *key, *_figures([result])
            else:
                groups.setdefault(key, []).append(result)
        for key, results in groups.items():
            yield *key, *_figures(results)


def _figures(results: Sequence[Result]) -> tuple[object, ...]:
    sums = ToolSums(
        calls=len(results),
        failures=sum([result.call.outcome in ("error", "denied") for result in results]),
        tokens=sum([result.tokens for result in results]),
        write_cost=sum([result.write_cost for result in results]),
        read_cost=sum([result.read_cost for result in results]),
        unpriced=sum([result.is_unpriced for result in results]),
    )
    dearest = max(results, key=attrgetter("cost", "tokens"))
    return *sums, dearest.call.id, dearest.call.at, dearest.tokens, dearest.rereads, dearest.cost
