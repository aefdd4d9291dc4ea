"""What is known of a row of the live tree beyond its requests."""

from sidemeter.layout import Line, facts, wrapped
from sidemeter.ledger.names import short_model
from sidemeter.ledger.snapshot import Cadence
from sidemeter.ledger.unitemised import fullest
from sidemeter.reports.cells import cost_text, situation, warmth
from sidemeter.request import UNATTRIBUTED, UNITEMISED
from sidemeter.ui.pages.page import Look
from sidemeter.units import money, span, tokens

_REMAINDERS = {
    UNITEMISED: "Claude Code's own total has this much that no source itemised: summaries, titles and compactions "
    "sent while neither telemetry nor a debug log was being read.",
    UNATTRIBUTED: "This client does not say which agent these belong to. Update it, or start it with --debug.",
}
_WHY_TOTALS_DIFFER = "Its count trails new requests, forgets a run that crashed, and in a fork includes the parent's"


def live_lines(look: Look, key: str) -> list[Line]:
    for ending, explanation in _REMAINDERS.items():
        if key.endswith(ending):
            return wrapped(explanation, look.width)
    if not (found := look.snapshot.find(key)):
        return []
    (session, row), now = found, look.now
    daily = row.timetable.daily_cost if row.timetable and row.alive else None
    known = [
        ("Now", situation(row, now)),
        ("Doing", row.label),
        ("At this pace", "" if daily is None else f"{money(daily, estimated=True)} a day"),
        ("Context", f"{tokens(row.cache.context)} tokens on {short_model(row.model)}" if row.cache else ""),
        ("Cache", warmth(row.cache, now) if row.cache and row.alive else ""),
        ("Summaries", _summaries(row.cadence)),
        ("Unattended", f"{money(row.own.unattended_cost)} with nobody typing" if row.own.unattended_cost else ""),
    ]
    with look.reader.database.transaction():
        totals = [total for total in look.reader.session_totals(key) if total.session == key]
    if totals:
        theirs, ours = money(fullest(totals).cost), cost_text(session.counted, sign=True)
        verdict = "the same" if theirs == money(session.counted.cost) else f"against {ours} here. {_WHY_TOTALS_DIFFER}"
        known.append(("Claude Code", f"last said {theirs}, {verdict}"))
    return facts(known, look.width)


def _summaries(cadence: Cadence) -> str:
    if not (cadence.hourly and cadence.interval):
        return ""
    on_a_miss = f" ({money(cadence.miss_cost, True)} on a miss)" if cadence.miss_cost else ""
    each = f"{money(cadence.call_cost or 0, True)}{on_a_miss} every {span(cadence.interval)}"
    return f"{each}, {money(cadence.hourly, True)} an hour while it works"
