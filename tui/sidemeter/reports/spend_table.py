"""A spend report, and the days at a glance, as lines."""

from datetime import date

from sidemeter.layout import Cell, Column, Line, bar, styled, table, wrapped
from sidemeter.ledger.tally import ORIGIN_NAMES, Tally
from sidemeter.reports.cells import cost_text
from sidemeter.reports.spend import Spend, SpendRow
from sidemeter.units import amount, money, percent, plural, tokens

_NOTHING = "No requests found. `sidemeter doctor` says where it looked."


def spend_lines(report: Spend, width: int) -> list[Line]:
    if not report.rows:
        return [*wrapped(_NOTHING, width, "dim"), *footnotes(report, width)]
    columns = {
        "name": Column(report.by.upper(), left=True, least=18),
        "id": Column("ID", left=True, drop=5),
        "cost": Column("COST $"),
        "share": Column("SHARE", drop=7),
        "requests": Column("REQUESTS", drop=1),
        "hit": Column("CACHE", drop=3),
        "misses": Column("MISSES", drop=2),
        "extra": Column("EXTRA $", drop=4),
        "summaries": Column("SUMMARIES $", drop=6),
        "unattended": Column("UNATTENDED $", drop=8),
        "input": Column("INPUT", drop=12),
        "output": Column("OUTPUT", drop=11),
        "read": Column("READ", drop=10),
        "write": Column("WRITE", drop=9),
    }
    if report.by not in ("agent", "session"):
        del columns["id"]
    if report.by != "session":
        del columns["unattended"]
    rows = [_cells(row, report.total) for row in (*report.rows, SpendRow("", "Total", report.total))]
    lines = table(list(columns.values()), ([row[name] for name in columns] for row in rows), width)
    lines[-1] = [(text, "strong") for text, _ in lines[-1]]
    return [*lines, *_tick_lines(report, width), *footnotes(report, width)]


def _cells(row: SpendRow, whole: Tally) -> dict[str, Cell]:
    tally = row.tally
    return {
        "name": row.name,
        "id": styled(row.key[:8], "dim"),
        "cost": cost_text(tally),
        "share": percent(tally.cost / whole.cost if whole.cost else None),
        "requests": f"{tally.requests:,}",
        "hit": percent(tally.hit_rate),
        "misses": f"{tally.misses:,}",
        "extra": amount(tally.miss_cost),
        "summaries": f"{tally.summaries:,} for {amount(tally.summary_cost)}" if tally.summaries else "–",
        "unattended": amount(tally.unattended_cost),
        "input": tokens(tally.input),
        "output": tokens(tally.output),
        "read": tokens(tally.read),
        "write": tokens(tally.write),
    }


def _tick_lines(report: Spend, width: int) -> list[Line]:
    columns = [Column("SUMMARY TICKS", left=True, least=18), Column("SENT"), Column("SKIPPED", left=True, least=12)]
    rows = [
        [row.name, str(row.sent), ", ".join(f"{count} {reason}" for reason, count in row.skipped.items()) or "0"]
        for row in report.rows
        if row.sent or row.skipped
    ]
    return [[], *table(columns, rows, width)] if rows else []


def footnotes(report: Spend, width: int) -> list[Line]:
    total, notes = report.total, []
    if total.estimated:
        notes.append(f"~ {plural(total.estimated, 'request')} priced from tokens at list price.")
    if total.unpriced:
        notes.append(f"+? leaves out {plural(total.unpriced, 'request')} with no price; see `sidemeter doctor`.")
    if report.unitemised:
        notes.append(f"{money(report.unitemised)} is unitemised: Claude Code counted it, and no source says on what.")
    if report.skipped_lines:
        notes.append(f"Left out: {plural(report.skipped_lines, 'unreadable line')} in Claude Code's files.")
    if report.unattended:
        parts = ", ".join(f"{ORIGIN_NAMES[origin]} {money(cost)}" for origin, cost in report.unattended.items())
        notes.append(f"With nobody typing: {parts}.")
    return [[], *(line for note in notes for line in wrapped(note, width, "dim"))] if notes else []


def history_lines(days: Spend, width: int) -> list[Line]:
    """Newest first, with a bar for each day."""
    if not days.rows:
        return wrapped(_NOTHING, width, "dim")
    top = max(row.tally.cost for row in days.rows) or 1
    room = max(6, width - 24 if width < 70 else min(90, width - 64))
    columns = [
        Column("DAY", left=True),
        Column("COST $"),
        Column(f"0 to {money(top)}" if room > 16 else "", left=True, width=room),
        Column("CACHE", drop=1),
        Column("MISSES $", drop=2),
        Column("SUMMARIES $", drop=3),
        Column("REQUESTS", drop=4),
    ]
    rows: list[list[Cell]] = [
        [
            date.fromisoformat(row.key).strftime("%a %b %d"),
            styled(cost_text(row.tally), "strong"),
            styled(bar(row.tally.cost / top, room), "accent"),
            percent(row.tally.hit_rate),
            amount(row.tally.miss_cost),
            amount(row.tally.summary_cost),
            f"{row.tally.requests:,}",
        ]
        for row in reversed(days.rows)
    ]
    heading = f"{cost_text(days.total, sign=True)} over {plural(len(days.rows), 'day')} with spend"
    return [styled(heading, "title"), *table(columns, rows, width), *footnotes(days, width)]
