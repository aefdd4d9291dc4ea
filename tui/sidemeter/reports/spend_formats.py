"""A spend report as JSON or CSV."""

import csv
import io
from typing import Any

from sidemeter.ledger.tally import Tally
from sidemeter.reports.spend import ABOUT, Spend, SpendRow
from sidemeter.units import usd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")


def figures(tally: Tally) -> dict[str, int | float]:
    return {
        "requests": tally.requests,
        "cost_usd": usd(tally.cost),
        "input_tokens": tally.input,
        "output_tokens": tally.output,
        "cache_read_tokens": tally.read,
        "cache_write_tokens": tally.write,
        "summaries": tally.summaries,
        "summary_cost_usd": usd(tally.summary_cost),
        "cache_misses": tally.misses,
        "miss_cost_usd": usd(tally.miss_cost),
        "unattended_cost_usd": usd(tally.unattended_cost),
        "estimated_requests": tally.estimated,
        "unpriced_requests": tally.unpriced,
    }


def _record(row: SpendRow, by: str) -> dict[str, Any]:
    ticks = {"summaries_sent": row.sent, "summaries_skipped": dict(row.skipped)} if by == "agent" else {}
    return {"key": row.key, "name": row.name, **figures(row.tally), **row.about, **ticks}


def as_document(report: Spend) -> dict[str, Any]:
    total = figures(report.total) | {"unitemised_cost_usd": usd(report.unitemised)}
    return {"total": total, "rows": [_record(row, report.by) for row in report.rows]}


def as_csv(report: Spend) -> str:
    records = [_record(row, report.by) for row in report.rows]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        records[0]
        if records
        else _record(SpendRow("", "", Tally(), dict.fromkeys(ABOUT.get(report.by, ()), "")), report.by)
    )
    writer.writerows(map(_cell, record.values()) for record in records)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = "; ".join(f"{reason}: {count}" for reason, count in value.items())
    if isinstance(value, float):
        return f"{value:.6f}"
    # A leading apostrophe is how a spreadsheet is told that a cell is text.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
