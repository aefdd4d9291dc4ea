"""One agent's requests, and the record of alerts and stops."""

from collections.abc import Mapping
from itertools import islice

from sidemeter.events import UNATTRIBUTED, UNITEMISED, Stop
from sidemeter.layout import Cell, Column, Line, styled, table, wrapped
from sidemeter.ledger.cache import describe_cause
from sidemeter.ledger.requests import Entry
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.ledger.unitemised import fullest
from sidemeter.reports.cells import cost_text, short_model, situation
from sidemeter.store.reader import Reader
from sidemeter.units import DAY, DOLLAR, MINUTE, SECOND, amount, clock_time, local, money, percent, plural, span, tokens

_MOST_LISTED = 500
_WAKES_WITHIN = 10 * SECOND
_LONGEST_REPLY = 10 * MINUTE
_EXPLAINED = {
    UNITEMISED: "Claude Code's own total has this much that no source itemised: summaries, titles and compactions "
    "sent while neither telemetry nor a debug log was being read.",
    UNATTRIBUTED: "This client does not say which agent these belong to. Update it, or start it with --debug.",
}
_KINDS = {"compaction": "compact", "side": "side"}
_COLUMNS = [
    Column("TIME", left=True),
    Column("KIND", left=True),
    Column("COST $"),
    Column("HIT"),
    Column("MISS $"),
    Column("CAUSE", left=True, drop=3),
    Column("READ", drop=1),
    Column("WRITE", drop=2),
    Column("INPUT", drop=5),
    Column("OUTPUT", drop=4),
    Column("MODEL", left=True, drop=6),
    Column("SEEN BY", left=True, drop=7),
]


def requests_lines(reader: Reader, session: Session, row: Row, now: int, width: int) -> list[Line]:
    with reader.database.transaction():
        entries = list(islice(reader.requests.newest(row.key), _MOST_LISTED))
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
    if entries:
        lines += table(_COLUMNS, map(_cells, entries), width)
    more = row.own.requests - len(entries)
    return [*lines, styled(f"and {more:,} earlier", "dim")] if more > 0 else lines


def _cells(entry: Entry) -> list[Cell]:
    request, usage, miss = entry.request, entry.request.usage, entry.miss
    cost = "unpriced" if entry.basis == "unpriced" else f"{'~' * (entry.basis == 'estimated')}{entry.cost / DOLLAR:.3f}"
    return [
        styled(local(request.at).strftime("%H:%M:%S"), "dim"),
        styled("summary", "summary") if request.kind == "summary" else _KINDS.get(request.kind, "work"),
        cost,
        percent(usage.read / usage.prompt if usage.prompt else None),
        styled(f"▲+{amount(miss.extra)}", "bad") if miss else "",
        styled(describe_cause(miss.cause)[0], "bad") if miss else "",
        tokens(usage.read),
        tokens(usage.write),
        tokens(usage.input),
        tokens(usage.output),
        short_model(usage.model) + " fast" * usage.fast,
        styled(", ".join(seen.source for seen in entry.seen), "dim"),
    ]


def log_lines(reader: Reader, now: int, width: int) -> list[Line]:
    """Alerts and stops of the last week, newest first."""
    with reader.database.transaction():
        alerts = reader.newest_alerts(now - 7 * DAY, _MOST_LISTED)
        stops = [stop for stop in reader.marks(Stop, None, now - 7 * DAY) if stop.step != "stopping"]
        threads = reader.threads({stop.thread for stop in stops})
        wake_ups = {stop: _wake_up(reader, stop) for stop in stops if stop.wakes}
    items = [(alert.at, f"▲ {alert.message}") for alert in alerts]
    for stop in stops:
        name = threads[stop.thread].title
        if stop.step == "stopped":
            items.append((stop.at, f"■ Stopped {name}: {stop.reason}{_cost_of(stop, wake_ups, now)}"))
        else:
            items.append((stop.at, f"✗ Could not stop {name}: {stop.reason}"))
    lines = wrapped(
        "Alerts and stops, last 7 days" if items else "No alerts or stops in the last 7 days.", width, "title"
    )
    for at, text in sorted(items, reverse=True):
        lines += wrapped(text, width, lead=f"{clock_time(at, now)} ")
    return lines


def _wake_up(reader: Reader, stop: Stop) -> Entry | None:
    """The request that a stopped agent's parent made on being told."""
    for entry in reader.requests.of(stop.wakes, stop.asked_at, stop.at + _LONGEST_REPLY):
        if entry.carries_on and stop.asked_at <= entry.request.started <= stop.at + _WAKES_WITHIN:
            return entry
    return None


def _cost_of(stop: Stop, wake_ups: Mapping[Stop, Entry | None], now: int) -> str:
    if not stop.asked_at:
        return ""
    if stop not in wake_ups:
        return ". The stop cost nothing"
    if (entry := wake_ups[stop]) is None:
        return ". Its parent has made no request since" if now - stop.at < _LONGEST_REPLY else ". The stop cost nothing"
    cost = "an unpriced request" if entry.basis == "unpriced" else money(entry.cost, entry.basis == "estimated")
    others = list(wake_ups.values()).count(entry) - 1
    shared = f", shared with {plural(others, 'other stop')}" if others else ""
    return f". Waking its parent cost {cost}{shared}"
