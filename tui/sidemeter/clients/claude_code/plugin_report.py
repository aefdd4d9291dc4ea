"""The file that sidemeter's plugin keeps up to date for each session."""

import time
from collections.abc import Iterable, Set
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, msgpack
from msgspec.structs import replace

from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.schedules import WAKE_UP, is_wake_up, schedule_events, schedule_key
from sidemeter.events import Activity, Breakdown, Doing, Event, Label, Limit, Part, SessionTotal
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import UNREADABLE, decode_json, read_json
from sidemeter.ingest.values import Millis, SessionDollars, Tokens, clean, clean_path
from sidemeter.ledger.names import unlabelled
from sidemeter.running import PluginStatus
from sidemeter.units import SECOND, millis, nanos

VERSION = 2
"""Of the report, as the plugin in this package writes it."""
STATES: dict[str, Doing] = {
    "pending": "working",
    "running": "working",
    "waiting": "parked",
    "idle": "parked",
    "completed": "finished",
    "failed": "failed",
    "killed": "stopped",
}
# Instruction files are listed one by one instead, and messages are not part of the fixed load.
_CATEGORIES = {"Memory files": "", "Messages": "", "System tools": "tools", "MCP tools": "MCP"}
_REREADS, _REREAD_AFTER_S = 25, 0.02


class Agent(Struct):
    id: str
    status: str
    since: Millis = 0
    description: str = ""
    label: str = ""
    teammate: bool = False
    cost: SessionDollars | None = None

    @property
    def is_teammate(self) -> bool:
        return self.teammate or "@" in self.id


class Job(Struct, rename="camel"):
    id: str
    cron: str = ""
    human_schedule: str = ""
    recurring: bool = False
    next_fire_at: float | None = None


class _Schedules(Struct):
    at: Millis
    jobs: list[Job]


class _Limit(Struct, rename="camel"):
    kind: str
    percent_used: Annotated[float, Meta(ge=0, le=10_000)]
    resets_at: datetime | None = None


class _Usage(Struct, rename="camel"):
    at: int
    cost: SessionDollars
    started_at: Millis
    limits: list[_Limit] = []
    limits_at: Millis | None = None
    first: tuple[Millis, SessionDollars] | None = None
    """The plugin's first reading in this session."""


class _Size(Struct):
    name: str
    tokens: Tokens


class _Context(Struct, rename="camel"):
    categories: list[_Size]
    files: list[_Size]
    compacts_at: Tokens | None = None


class Report(Struct):
    session: str
    run: str
    """Differs for each load of the plugin. A stop request must name it."""
    at: int
    version: int = 1
    agents: list[Agent] = []
    workflows: dict[str, list[str]] = {}
    """The running agents of each run. Claude Code's own list leaves them out."""
    schedules: _Schedules | None = None
    pauses: list[tuple[Millis, Millis]] = []
    usage: _Usage | None = None
    context: _Context | None = None
    answers: dict[str, dict[str, str]] = {}
    """By stop request and id: why the stop was refused, or nothing."""
    faults: dict[str, str] = {}


class _Told(Struct):
    """What the last report said, so that only news is stored."""

    since: dict[str, int] = {}
    teammates: set[str] = set()
    listed_at: int = 0


def parse_report(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    plausible = file.plausible
    try:
        report = decode_json(data, Report)
    except ValidationError as error:  # whole, but Claude Code's answers have changed shape
        session = clean(Path(file.path).stem)
        return Parsed(
            [PluginStatus(session, file.modified, {}, clean(f"its report is not understood: {error}"))], memory
        )
    except UNREADABLE:
        return Parsed([], memory)  # half written; the rest of the write brings it back
    if report.at not in plausible:
        return Parsed([], memory)
    session = clean(report.session)
    told = msgpack.decode(memory, type=_Told) if memory else _Told()
    jobs = _jobs_by_key(report, session)
    events: list[Event] = [_status(report, session, frozenset(jobs)), Label(session, session, account=file.account)]
    events += _agent_events(report, session, told, plausible)
    listed_at = report.schedules.at if report.schedules else 0
    if listed_at != told.listed_at and listed_at in plausible:
        for key, job in jobs.items():
            events += schedule_events(
                session,
                listed_at,
                key=key,
                job=job.id,
                cron=job.cron,
                words=job.human_schedule,
                recurring=job.recurring,
                next_run=job.next_fire_at,
            )
    if (usage := report.usage) and usage.at in plausible:
        events.append(_total(session, report.run, usage))
        read_at = min(usage.at, usage.limits_at or usage.at)
        for limit in usage.limits:
            resets = millis(limit.resets_at) if limit.resets_at and 2020 < limit.resets_at.year < 3000 else None
            events.append(Limit(clean(limit.kind, 20), read_at, limit.percent_used, resets, file.account))
    if report.context:
        events.append(Breakdown(session, report.at, _parts(report.context), report.context.compacts_at))
    since = {agent.id: agent.since for agent in report.agents}
    teammates = {agent.id for agent in report.agents if agent.is_teammate}
    return Parsed(events, msgpack.encode(_Told(since, teammates, listed_at)))


def plugin_statuses(folders: Iterable[Folder], running: Iterable[str] = ()) -> list[PluginStatus]:
    """These are not stored, so each new process reads them again.

    A running session's report may be caught in mid-write, and is then waited for.
    """
    waited_for = {f"{session}.json" for session in running}
    statuses: list[PluginStatus] = []
    for path in (path for each in folders for path in each.mailbox.reports.glob("*.json")):
        found = _statuses_in(path)
        for _ in range(_REREADS if path.name in waited_for else 0):
            if found:
                break
            time.sleep(_REREAD_AFTER_S)
            found = _statuses_in(path)
        statuses += found
    return statuses


def remove_outdated(claude: Folder, running: Set[str]) -> None:
    """An outdated plugin's report can hold a name that repeats a prompt, so it goes as soon as its session has."""
    for path in claude.mailbox.reports.glob("*.json"):
        report = read_json(path, Report)
        if report and report.version < VERSION and report.session not in running:
            with suppress(OSError):
                path.unlink()


def _statuses_in(path: Path) -> list[PluginStatus]:
    with suppress(OSError):
        parsed = parse_report(
            SourceFile(str(path), int(path.stat().st_mtime * 1000)), memoryview(path.read_bytes()), b""
        )
        return [event for event in parsed.events if isinstance(event, PluginStatus)]
    return []


def _total(session: str, run: str, usage: _Usage) -> SessionTotal:
    total = SessionTotal(session, usage.at, nanos(usage.cost), usage.started_at, usage.at, live=True)
    if usage.first is None:
        return replace(total, run=str(usage.started_at))
    first_at, base = usage.first
    # A request that ends just before a reading can be counted just after it.
    return replace(total, run=clean(run), base=nanos(base), since=first_at - 2 * SECOND if base else usage.started_at)


def _status(report: Report, session: str, schedules: frozenset[str]) -> PluginStatus:
    return PluginStatus(
        session,
        report.at,
        labels={agent.id: clean(agent.label) for agent in report.agents if agent.label not in ("", agent.description)},
        fault="; ".join(clean(f"{call}: {problem}") for call, problem in report.faults.items()),
        outdated=report.version < VERSION,
        costs={agent.id: nanos(agent.cost) for agent in report.agents if agent.cost},
        schedules=schedules,
        listed_at=report.schedules.at if report.schedules else 0,
        pauses=tuple(report.pauses),
    )


def _agent_events(report: Report, session: str, told: _Told, plausible: range) -> list[Event]:
    events: list[Event] = []
    for agent in report.agents:
        if told.since.get(agent.id) == agent.since or agent.since not in plausible:
            continue
        # An outdated plugin does not say whether the words in an id are a teammate's name or part of a prompt.
        is_safe = agent.is_teammate or unlabelled(agent.id) == agent.id
        if is_safe and (state := STATES.get(agent.status)):
            key = clean(agent.id)
            # After /clear the list still has the last session's finished agents, which stay with it.
            joined_at = report.at if state in ("working", "parked") else 0
            # An outdated plugin also passes on descriptions that repeat a prompt.
            name = clean(agent.description) if agent.is_teammate or report.version >= VERSION else ""
            events.append(Label(key, session, name, at=joined_at, role="teammate" if agent.is_teammate else ""))
            events.append(Activity(key, agent.since, state, verdict=True))
    for key in told.teammates - {agent.id for agent in report.agents}:  # a stopped teammate just leaves the list
        events.append(Activity(clean(key), report.at, "stopped", verdict=True))
    for run, agents in report.workflows.items():  # they move with the process when /clear starts a new session
        events.append(Label(clean(run), session, at=report.at, role="workflow"))
        events += [Label(clean(agent), session, parent=clean(run), at=report.at) for agent in agents]
    return events


def _jobs_by_key(report: Report, session: str) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for job in report.schedules.jobs if report.schedules else ():
        key = schedule_key(session, WAKE_UP)
        if key in jobs or not is_wake_up(job.cron, job.recurring):
            key = schedule_key(session, job.id)
        jobs[key] = job
    return jobs


def _parts(context: _Context) -> tuple[Part, ...]:
    named = ((_CATEGORIES.get(size.name, size.name.lower()), size.tokens) for size in context.categories)
    return (
        *(Part(clean(category), tokens) for category, tokens in named if category),
        *(Part("file", size.tokens, clean_path(size.name)) for size in context.files),
    )
