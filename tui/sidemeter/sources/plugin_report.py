"""The file that sidemeter's plugin keeps up to date for each session."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, msgpack

from sidemeter.events import Activity, Breakdown, Event, Label, Limit, Part, PluginStatus, SessionTotal, State
from sidemeter.places import Places
from sidemeter.sources.outside_json import UNREADABLE, decode_json
from sidemeter.sources.tailer import Parsed
from sidemeter.sources.values import Millis, SessionDollars, Tokens, clean, plausible_times
from sidemeter.units import millis, nanos

STATES: dict[str, State] = {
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


class Agent(Struct):
    id: str
    status: str
    since: Millis = 0
    description: str = ""
    label: str = ""


class _Limit(Struct, rename="camel"):
    kind: str
    percent_used: Annotated[float, Meta(ge=0, le=10_000)]
    resets_at: datetime | None = None


class _Usage(Struct, rename="camel"):
    at: int
    cost: SessionDollars
    started_at: Millis
    limits: list[_Limit] = []


class _Size(Struct):
    name: str
    tokens: Tokens


class _Context(Struct):
    categories: list[_Size]
    files: list[_Size]


class Report(Struct):
    session: str
    run: str
    """Differs for each load of the plugin. A stop request must name it."""
    at: int
    agents: list[Agent] = []
    usage: _Usage | None = None
    context: _Context | None = None
    answers: dict[str, dict[str, str]] = {}
    """By stop request and agent: why the stop was refused, or nothing."""
    faults: dict[str, str] = {}


def parse_report(path: str, modified: int, data: memoryview, memory: bytes) -> Parsed:
    plausible = plausible_times()
    try:
        report = decode_json(data, Report)
    except ValidationError as error:  # whole, but Claude Code's answers have changed shape
        session = clean(Path(path).stem)
        return Parsed([PluginStatus(session, modified, {}, clean(f"its report is not understood: {error}"))], memory)
    except UNREADABLE:
        return Parsed([], memory)  # half written; the rest of the write brings it back
    if report.at not in plausible:
        return Parsed([], memory)
    session = clean(report.session)
    labels = {agent.id: clean(agent.label) for agent in report.agents if agent.label not in ("", agent.description)}
    fault = "; ".join(clean(f"{call}: {problem}") for call, problem in report.faults.items())
    events: list[Event] = [PluginStatus(session, report.at, labels, fault)]

    told = msgpack.decode(memory, type=dict[str, int]) if memory else {}
    for agent in report.agents:
        if told.get(agent.id) != agent.since and agent.since in plausible and agent.status in STATES:
            # After /clear the list still has the last session's finished agents, which stay with it.
            running = STATES[agent.status] in ("working", "parked")
            events.append(Label(clean(agent.id), session, clean(agent.description), at=report.at * running))
            events.append(Activity(clean(agent.id), agent.since, STATES[agent.status], verdict=True))
    if (usage := report.usage) and usage.at in plausible:
        events.append(SessionTotal(session, usage.at, nanos(usage.cost), usage.started_at, usage.at, live=True))
        for limit in usage.limits:
            resets = millis(limit.resets_at) if limit.resets_at and 2020 < limit.resets_at.year < 3000 else None
            events.append(Limit(clean(limit.kind, 20), usage.at, limit.percent_used, resets))
    if report.context:
        events.append(Breakdown(session, report.at, _parts(report.context)))
    return Parsed(events, msgpack.encode({agent.id: agent.since for agent in report.agents}))


def plugin_statuses(places: Places) -> list[PluginStatus]:
    """These are not stored, so each new process reads them again."""
    events = []
    for path in places.plugin_reports.glob("*.json"):
        with suppress(OSError):
            events += parse_report(
                str(path), int(path.stat().st_mtime * 1000), memoryview(path.read_bytes()), b""
            ).events
    return [event for event in events if isinstance(event, PluginStatus)]


def _parts(context: _Context) -> tuple[Part, ...]:
    named = ((_CATEGORIES.get(size.name, size.name.lower()), size.tokens) for size in context.categories)
    return (
        *(Part(clean(category), tokens) for category, tokens in named if category),
        *(Part("file", size.tokens, clean(size.name, 400)) for size in context.files),
    )
