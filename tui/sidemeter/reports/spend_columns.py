"""A row of spend, and each column that a split of it can have."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from sidemeter.layout import Cell, styled
from sidemeter.ledger.names import short_id
from sidemeter.ledger.tally import Tally
from sidemeter.reports.cells import cost_text
from sidemeter.reports.table import COUNT, COUNTS, LENGTH, MONEY, SHARE, TEXT, TIME, TOKENS, Column, Table
from sidemeter.units import amount


class SpendRow(Struct):
    key: str
    name: str
    tally: Tally
    session: str = ""
    session_name: str = ""
    parent: str = ""
    project: str = ""
    project_name: str = ""
    started: int | None = None
    length: int | None = None
    started_by: str | None = None
    sent: int = 0
    """Summary ticks that the debug log shows as sent."""
    skipped: Mapping[str, int] = {}
    """And as skipped, by reason."""


def _summaries(row: SpendRow) -> Cell:
    if row.tally.summaries:
        return f"{row.tally.summaries:,} for {amount(row.tally.summary_cost)}"
    return "none" if row.tally.are_summaries_known else styled("unknown", "dim")


_Column = Column[SpendRow]

KEY = _Column("key", "ID", TEXT, lambda row: row.key, lambda row: styled(short_id(row.key), "dim"), drop=9)
NAME = _Column("name", "NAME", TEXT, lambda row: row.name, least=18)
REQUESTS = _Column("requests", "REQUESTS", COUNT, lambda row: row.tally.requests, drop=1)
COST = _Column("cost_usd", "COST $", MONEY, lambda row: row.tally.cost, lambda row: cost_text(row.tally))
INPUT = _Column("input_tokens", "INPUT", TOKENS, lambda row: row.tally.input, drop=16)
OUTPUT = _Column("output_tokens", "OUTPUT", TOKENS, lambda row: row.tally.output, drop=15)
READ = _Column("cache_read_tokens", "READ", TOKENS, lambda row: row.tally.read, drop=14)
WRITE = _Column("cache_write_tokens", "WRITE", TOKENS, lambda row: row.tally.write, drop=13)
HIT_RATE = _Column("hit_rate", "CACHE", SHARE, lambda row: row.tally.hit_rate, drop=7)
SUMMARIES = _Column("summaries", "SUMMARIES", COUNT, lambda row: row.tally.summaries)
SUMMARY_COST = _Column(
    "summary_cost_usd", "SUMMARIES $", MONEY, lambda row: row.tally.summary_cost, _summaries, drop=10
)
MISSES = _Column("cache_misses", "MISSES", COUNT, lambda row: row.tally.misses, drop=6)
MISS_COST = _Column("miss_cost_usd", "EXTRA $", MONEY, lambda row: row.tally.miss_cost, drop=8)
UNATTENDED = _Column("unattended_cost_usd", "UNATTENDED $", MONEY, lambda row: row.tally.unattended_cost, drop=12)
ESTIMATED = _Column("estimated_requests", "ESTIMATED", COUNT, lambda row: row.tally.estimated)
UNPRICED = _Column("unpriced_requests", "UNPRICED", COUNT, lambda row: row.tally.unpriced)
PENDING = _Column("pending_requests", "PENDING", COUNT, lambda row: row.tally.pending)
LOST = _Column("lost_requests", "LOST", COUNT, lambda row: row.tally.lost)
UNITEMISED = _Column("unitemised_cost_usd", "UNITEMISED $", MONEY, lambda row: row.tally.unitemised_cost)
UNFINISHED = _Column("unfinished_requests", "UNFINISHED", COUNT, lambda row: row.tally.unfinished)
SESSION = _Column("session", "SESSION", TEXT, lambda row: row.session, lambda row: row.session_name, drop=2, least=14)
PARENT = _Column("parent", "PARENT", TEXT, lambda row: row.parent)
PROJECT = _Column("project", "PROJECT", TEXT, lambda row: row.project, lambda row: row.project_name, drop=2, least=10)
STARTED = _Column("started_at", "STARTED", TIME, lambda row: row.started, drop=3)
DURATION = _Column("duration_seconds", "LENGTH", LENGTH, lambda row: row.length, drop=4)
STARTED_BY = _Column("started_by", "STARTED BY", TEXT, lambda row: row.started_by)
SENT = _Column("summaries_sent", "SENT", COUNT, lambda row: row.sent)
SKIPPED = _Column("summaries_skipped", "SKIPPED", COUNTS, lambda row: row.skipped, least=12)

_FIGURES = (
    *(REQUESTS, COST, INPUT, OUTPUT, READ, WRITE, SUMMARIES, SUMMARY_COST),
    *(MISSES, MISS_COST, UNATTENDED, ESTIMATED, UNPRICED),
)
OF_TOTAL = (*_FIGURES, UNITEMISED, UNFINISHED, PENDING, LOST)

_MORE_FIELDS = {
    "agent": (SESSION, PARENT, PROJECT, SENT, SKIPPED),
    "session": (PROJECT, STARTED, DURATION),
    "turn": (SESSION, STARTED, STARTED_BY),
}
_MORE_SHOWN = {"agent": (KEY,), "session": (KEY, PROJECT, STARTED, DURATION), "turn": (KEY, SESSION)}


def share_of(whole: Tally) -> _Column:
    return _Column("share", "SHARE", SHARE, lambda row: row.tally.cost / whole.cost if whole.cost else None, drop=11)


def of_split(by: str, whole: Tally) -> tuple[list[_Column], list[_Column]]:
    """The columns that are given as data, and those that are shown."""
    shown = [replace(NAME, title=by.upper().replace("-", " ")), *_MORE_SHOWN.get(by, ()), COST, share_of(whole)]
    shown += [REQUESTS, HIT_RATE, MISSES, MISS_COST]
    if by != "source":  # summaries are a row of that split
        shown.append(SUMMARY_COST)
    if by == "session":
        shown.append(UNATTENDED)
    return [KEY, NAME, *_FIGURES, *_MORE_FIELDS.get(by, ()), PENDING, LOST], [*shown, INPUT, OUTPUT, READ, WRITE]


def summary_ticks(agents: Table[SpendRow]) -> Table[SpendRow]:
    """The agents that the debug log has ticks of."""
    rows = [row for row in agents.rows if row.sent or row.skipped]
    return replace(agents, rows=rows, shown=[replace(NAME, title="SUMMARY TICKS"), SENT, SKIPPED], total=None, notes=())
