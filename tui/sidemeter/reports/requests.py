"""One agent's requests."""

from itertools import islice

from sidemeter.layout import Cell, Line, styled, wrapped
from sidemeter.ledger.causes import cause_name
from sidemeter.ledger.names import short_model
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.ledger.unitemised import fullest
from sidemeter.reports.cells import cost_text, extra_text, situation
from sidemeter.reports.table import MONEY, SHARE, TEXT, TIME, TOKENS, Column, Table, as_lines
from sidemeter.request import UNATTRIBUTED, UNITEMISED, Request
from sidemeter.store.reader import Reader
from sidemeter.units import DOLLAR, local, money, plural, span

_MOST_LISTED = 500
_EXPLAINED = {
    UNITEMISED: "Claude Code's own total has this much that no source itemised: summaries, titles and compactions "
    "sent while neither telemetry nor a debug log was being read.",
    UNATTRIBUTED: "This client does not say which agent these belong to. Update it, or start it with --debug.",
}
_KINDS = {"main": "work", "agent": "work", "compaction": "compact"}


def _kind(request: Request) -> Cell:
    return styled(_KINDS.get(request.kind, request.kind), "summary" if request.kind == "summary" else "text")


def _cost(request: Request) -> Cell:
    if request.basis == "unpriced":
        return "unpriced"
    return f"{'~' if request.basis == 'estimated' else ''}{request.cost / DOLLAR:.3f}"


def _extra(request: Request) -> Cell:
    return styled(f"▲{extra_text(request)}", "bad") if request.miss_cause else ""


def _cause(request: Request) -> Cell:
    return styled(cause_name(request.miss_cause), "bad") if request.miss_cause else ""


def _sources(request: Request) -> str:
    return ", ".join(each.source for each in request.observations or (request,))


_Column = Column[Request]
_COLUMNS = (
    _Column("at", "TIME", TIME, lambda each: each.at, lambda each: styled(f"{local(each.at):%H:%M:%S}", "dim")),
    _Column("source", "KIND", TEXT, lambda each: each.kind, _kind),
    _Column("cost_usd", "COST $", MONEY, lambda each: each.cost, _cost),
    _Column("hit_rate", "HIT", SHARE, lambda each: each.read / each.prompt if each.prompt else None),
    _Column("miss_cost_usd", "MISS $", MONEY, lambda each: each.miss_cost, _extra),
    _Column("cause", "CAUSE", TEXT, lambda each: each.miss_cause, _cause, drop=3),
    _Column("cache_read_tokens", "READ", TOKENS, lambda each: each.read, drop=1),
    _Column("cache_write_tokens", "WRITE", TOKENS, lambda each: each.write, drop=2),
    _Column("input_tokens", "INPUT", TOKENS, lambda each: each.input, drop=5),
    _Column("output_tokens", "OUTPUT", TOKENS, lambda each: each.output, drop=4),
    _Column("model", "MODEL", TEXT, lambda each: short_model(each.model) + " fast" * each.fast, drop=6),
    _Column("seen_by", "SEEN BY", TEXT, _sources, drop=7),
)


def requests_lines(reader: Reader, session: Session, row: Row, now: int, width: int) -> list[Line]:
    with reader.database.transaction():
        requests = list(islice(reader.requests.newest(row.key), _MOST_LISTED))
        totals = [total for total in reader.session_totals(row.session) if total.session == row.key]
    own, facts = row.own, [_EXPLAINED.get(row.key.removeprefix(row.session), "")]
    if own.misses:
        facts.append(f"{plural(own.misses, 'miss')} cost {money(own.miss_cost)} extra.")
    if own.unattended_cost:
        facts.append(f"{money(own.unattended_cost)} was spent with nobody typing.")
    if (cadence := row.cadence).hourly and cadence.interval:
        on_a_miss = f", or {money(cadence.miss_cost, True)} on a miss" if cadence.miss_cost else ""
        facts.append(
            f"A summary every {span(cadence.interval)} costs {money(cadence.call_cost or 0, True)}{on_a_miss}: "
            f"{money(cadence.hourly, True)} an hour while it works."
        )
    if totals:
        claudes = fullest(totals).cost
        facts.append(
            f"The session comes to {cost_text(session.counted, sign=True)}; Claude Code last said {money(claudes)}."
        )
        if money(claudes) != money(session.counted.cost):
            facts.append(
                "Its count trails new requests, forgets a run that crashed, and in a fork includes the parent's."
            )
    if row.below is not None:
        whose = "its agents" if row.kind == "workflow" else "the main thread"
        facts.append(f"{situation(row, now).capitalize()}. Its requests are listed under {whose}.")
        own = row.below
    name = f"{row.shown_name}, main thread" if row.kind == "session" else row.shown_name
    lines = wrapped(f"{name}: {cost_text(own, sign=True)}, {plural(own.requests, 'request')}", width, "title")
    lines += wrapped(row.key, width, "dim")
    lines += [line for fact in facts if fact for line in wrapped(fact, width)]
    earlier = row.own.requests - sum(request.counted for request in requests)
    notes = [f"and {earlier:,} earlier"] if earlier > 0 else []
    return lines + as_lines(Table(requests, lambda request: request.key, _COLUMNS, _COLUMNS, notes=notes), width, now)
