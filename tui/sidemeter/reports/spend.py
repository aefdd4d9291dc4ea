"""Spend grouped one way or another."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from sidemeter.events import Origin, Tick
from sidemeter.ledger.tally import KIND_NAMES, Bucket, Tally, grouped, total
from sidemeter.ledger.threads import Thread
from sidemeter.store.reader import Reader
from sidemeter.units import local

_CALENDAR: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
ABOUT = {"agent": ("session", "parent", "project"), "session": ("project",)}
"""What each grouping says of a row besides its figures."""
_BY_THREAD = ("agent", "session", "project")


class SpendRow(NamedTuple):
    key: str
    name: str
    tally: Tally
    about: Mapping[str, str] = {}
    sent: int = 0
    """Summary ticks that the debug log shows as sent."""
    skipped: Mapping[str, int] = {}
    """And as skipped, by reason."""


class Spend(NamedTuple):
    by: str
    rows: list[SpendRow]
    total: Tally
    unitemised: int
    unattended: dict[Origin, int]
    skipped_lines: int


def spend(reader: Reader, by: str, since: int, until: int) -> Spend:
    with reader.database.transaction():
        sums = reader.sums(since, until, by_thread=by in _BY_THREAD)
        ticks = reader.marks(Tick, None, since, until) if by == "agent" else []
        keys = {key for bucket, _ in sums for key in (bucket.thread, bucket.session)} | {tick.thread for tick in ticks}
        threads, skipped_lines = reader.threads(keys) if by in _BY_THREAD else {}, reader.skipped_lines()

    def thread(key: str, session: str = "") -> Thread:
        return threads.get(key) or Thread(key, session or key)

    def project(bucket: Bucket) -> str:
        return thread(bucket.session).project or thread(bucket.thread).project or "unknown"

    if by in _CALENDAR:
        period = cache(lambda slot: _CALENDAR[by](local(slot).date()))
        rows = [SpendRow(key, key, tally) for key, tally in sorted(grouped(sums, lambda b: period(b.slot)).items())]
    elif by == "agent":
        tallies = dict.fromkeys((tick.thread for tick in ticks), Tally()) | grouped(sums, lambda b: b.thread)
        rows = _agent_rows({key: (thread(key), tally) for key, tally in tallies.items()}, ticks, thread)
    elif by == "session":
        sessions = grouped(sums, lambda bucket: bucket.session or "unknown")
        rows = [SpendRow(key, thread(key).title, t, {"project": thread(key).project}) for key, t in sessions.items()]
    elif by == "project":
        projects = grouped(sums, project)
        rows = [SpendRow(key, Thread("", project=key).project_name or key, t) for key, t in projects.items()]
    elif by == "source":
        rows = [SpendRow(kind, KIND_NAMES[kind], tally) for kind, tally in grouped(sums, lambda b: b.kind).items()]
    else:
        models = grouped(
            sums, lambda bucket: bucket.model or ("unitemised" if bucket.kind == "unitemised" else "unknown")
        )
        rows = [SpendRow(model, model, tally) for model, tally in models.items()]

    rows = [row for row in rows if any(row.tally) or row.sent or row.skipped]
    if by not in _CALENDAR:
        rows.sort(key=lambda row: (-row.tally.cost, row.key))
    unattended = grouped((row for row in sums if row[0].origin), lambda bucket: bucket.origin)
    return Spend(
        by,
        rows,
        total(row.tally for row in rows),
        sum(tally.cost for bucket, tally in sums if bucket.kind == "unitemised"),
        {origin: tally.cost for origin, tally in unattended.items() if tally.cost},
        skipped_lines,
    )


def _agent_rows(
    agents: Mapping[str, tuple[Thread, Tally]], ticks: list[Tick], thread: Callable[[str], Thread]
) -> list[SpendRow]:
    sent = Counter(tick.thread for tick in ticks if tick.outcome in ("whole", "notes"))
    skipped: dict[str, Counter[str]] = {}
    for tick in ticks:
        if tick.outcome == "skipped":
            skipped.setdefault(tick.thread, Counter())[tick.reason] += 1
    rows = []
    for key, (agent, tally) in agents.items():
        session = thread(agent.session)
        name = agent.title if agent.is_agent or agent.is_main else f"{session.title} ({agent.title})"
        about = dict(zip(ABOUT["agent"], (agent.session, agent.parent, session.project or agent.project), strict=True))
        rows.append(SpendRow(key, name, tally, about, sent[key], skipped.get(key, {})))
    return rows
