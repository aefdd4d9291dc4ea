"""Spend, summed over any period, split and filtered by any dimensions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sidemeter.ledger.tally import SLOT, STEP, Tally
from sidemeter.request import CLAUDE_CODE
from sidemeter.store.database import AMONG, Database, as_list
from sidemeter.store.requests import DIMENSIONS, MEASURES
from sidemeter.units import FOREVER

Sums = list[tuple[tuple[Any, ...], Tally]]

_DERIVED = {
    "summaries": "requests * (kind = 'summary')",
    "summary_cost": "cost * (kind = 'summary')",
    "unattended_cost": "cost * (origin != '')",
    "unitemised_cost": "cost * (kind = 'unitemised')",
    "unreported": f"iif(client = '{CLAUDE_CODE}', estimated + unpriced, 0)",
}
_TALLY = ", ".join(f"sum({_DERIVED.get(name, name)})" for name in Tally._fields)
_OF_ACCOUNTS = f"(+account {AMONG} OR +session IN (SELECT session FROM copied_sessions WHERE account {AMONG}))"
_COLUMNS = ", ".join((*DIMENSIONS, *MEASURES))


class Query(NamedTuple):
    """Which requests."""

    since: int = 0
    until: int = FOREVER
    filters: Mapping[str, Collection[str]] = {}
    """The values that each named dimension may have."""

    def narrowed(self, **filters: Collection[str]) -> "Query":
        return self._replace(filters={**self.filters, **filters})


class Summer:
    def __init__(self, database: Database, accounts: Sequence[str] | None) -> None:
        """It covers only `accounts`, if they are given, and what belongs to none."""
        self._run, self._accounts = database.sql.execute, accounts

    def condition(self, filters: Mapping[str, Collection[str]]) -> tuple[str, list[object]]:
        """SQL and its values, for the rollup and for single requests alike."""
        parts, values = ["true"], list[object]()
        for dimension, wanted in filters.items():
            assert dimension in DIMENSIONS
            if dimension == "account":
                parts.append(_OF_ACCOUNTS)
                values += [as_list(wanted)] * 2
            else:
                parts.append(f"{dimension} {AMONG}")
                values.append(as_list(wanted))
        if self._accounts is not None:
            parts.append(_OF_ACCOUNTS)
            values += [as_list(["", *self._accounts])] * 2
        return " AND ".join(parts), values

    def by(self, query: Query, *dimensions: str) -> Sums:
        """Exact for any period: whole slots come from the rollup, and its ragged ends from the requests."""
        first = min(-(-query.since // SLOT) * SLOT, query.until)
        last = max(query.until // SLOT * SLOT, first)
        # Over all time, the table's own order is quicker than the index's.
        in_slots = "slot >= ? AND slot < ?" if query.since else "+slot >= ? AND +slot < ?"
        parts = [("rollup", in_slots, first, last)]
        for since, until in ((query.since, first), (last, query.until)):
            if since < until < FOREVER:
                parts.append(("contributions", "at >= ? AND at < ?", since, until))
        condition, values = self.condition(query.filters)
        source = " UNION ALL ".join(
            f"SELECT {_COLUMNS} FROM {table} WHERE {time} AND {condition}" for table, time, _, _ in parts
        )
        return self._summed(source, dimensions, [value for _, _, *times in parts for value in (*times, *values)])

    def total(self, query: Query) -> Tally:
        return next((tally for _, tally in self.by(query)), Tally())

    def by_step(self, since: int, *dimensions: str) -> Sums:
        """In the fine steps of the live graphs, which come first in each key. Unitemised cost has no exact time."""
        condition, values = self.condition({})
        source = f"""SELECT at - at % {STEP} AS step, {_COLUMNS} FROM contributions
            WHERE at >= ? AND kind != 'unitemised' AND {condition}"""
        return self._summed(source, ("step", *dimensions), [since, *values])

    def span(self, query: Query) -> tuple[int, int] | None:
        """The first and the last slot with any spend."""
        condition, values = self.condition(query.filters)
        index = "" if query.filters else "INDEXED BY rollup_by_time"
        sql = f"SELECT slot FROM rollup {index} WHERE slot > ? AND slot < ? AND {condition} ORDER BY slot {{}} LIMIT 1"
        ends = [
            self._run(sql.format(way), (query.since - SLOT, query.until, *values)).fetchone() for way in ("", "DESC")
        ]
        return (ends[0][0], ends[1][0]) if ends[0] else None

    def values_of(self, dimension: str, query: Query) -> list[str]:
        """Those in the slots that the query touches."""
        assert dimension in DIMENSIONS
        condition, values = self.condition(query.filters)
        sql = f"SELECT DISTINCT {dimension} FROM rollup WHERE +slot > ? AND +slot < ? AND {condition}"
        return [value for (value,) in self._run(sql, (query.since - SLOT, query.until, *values))]

    def _summed(self, source: str, dimensions: Sequence[str], values: Sequence[object]) -> Sums:
        grouping = f"GROUP BY {', '.join(dimensions)}" if dimensions else ""
        rows = self._run(f"SELECT {', '.join((*dimensions, _TALLY))} FROM ({source}) {grouping}", values)
        split = len(dimensions)
        return [(row[:split], Tally._make(row[split:])) for row in rows.fetchall() if row[split] is not None]
