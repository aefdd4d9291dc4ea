"""The small files beside the transcripts: each agent's meta file, and a workflow's journal and outcome."""

import os
from typing import NamedTuple

from msgspec import Struct

from sidemeter.clients.claude_code.typed_names import Meta, stand_in
from sidemeter.events import Activity, Doing, Event, Finish, Label
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import UNREADABLE, decode_json, read_json
from sidemeter.ingest.values import clean
from sidemeter.ledger.names import unlabelled

VERDICTS: dict[str, Doing] = {"completed": "finished", "failed": "failed", "killed": "stopped", "stopped": "stopped"}

_JOURNAL_VERDICTS: dict[str, Doing] = {"result": "finished", "failed": "failed"}


class Owner(NamedTuple):
    thread: str
    session: str
    """Empty for an old-style agent, whose path names no session."""
    workflow: str = ""


class _JournalLine(Struct, rename="camel"):
    type: str = ""
    agent_id: str = ""


class WorkflowOutcome(Struct, rename="camel"):
    run_id: str
    status: str
    task_id: str = ""


def owner_of(stem: str) -> Owner:
    """From a path without its ending."""
    folder, name = os.path.split(stem)
    if not name.startswith("agent-"):
        return Owner(clean(name), clean(name))
    session_folder, inside, below = folder.rpartition(f"{os.sep}subagents")
    session = os.path.basename(session_folder) if inside else ""
    workflow = os.path.basename(below) if below.startswith(f"{os.sep}workflows{os.sep}") else ""
    return Owner(clean(_agent_key(stem, name.removeprefix("agent-"))), clean(session), clean(workflow))


def _agent_key(stem: str, agent: str) -> str:
    """Only a teammate keeps the words in its id, which are its name."""
    if unlabelled(agent) == agent:
        return agent
    meta = read_json(f"{stem}.meta.json", Meta)
    return agent if meta and meta.team_name else unlabelled(agent)


def parse_meta(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    try:
        meta = decode_json(data, Meta)
    except UNREADABLE:
        return Parsed([])  # half written; the rest of the write brings it back
    owner = owner_of(file.path.removesuffix(".meta.json"))
    name, withheld = clean(meta.description or meta.name or meta.agent_type or ""), ""
    if meta.in_workflow_run:
        name = ""  # only its transcript shows whether that repeats the prompt
    elif (safe := stand_in(meta)) and safe != name:
        name, withheld = safe, name
    label = Label(
        owner.thread,
        owner.session,
        name,
        parent=clean(meta.parent_agent_id or owner.workflow),
        at=file.modified,
        role="teammate" if meta.team_name else "",
        team=clean(meta.team_name or ""),
        teammate=clean(meta.name or "") if meta.team_name else "",
        account=file.account,
        agent_type=clean(meta.spawned_agent_type or meta.agent_type or ""),
        withheld=withheld,
    )
    events: list[Event] = [label]
    if meta.finished and not memory and file.modified in file.plausible:
        events.append(Finish(owner.thread, file.modified))
    # A resumed agent's file can be rewritten with the old flag still in it.
    return Parsed(events, b"finished" if meta.finished else b"")


def ended_in_journal(data: bytes) -> dict[str, Doing]:
    """How each of a workflow's agents ended. One that was stopped is `failed` here."""
    ended = {}
    for text in data.splitlines():
        try:
            line = decode_json(text, _JournalLine)
        except UNREADABLE:
            continue
        if line.agent_id and line.type in _JOURNAL_VERDICTS:
            ended[clean(line.agent_id)] = _JOURNAL_VERDICTS[line.type]
    return ended


def parse_journal(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    ended = ended_in_journal(bytes(data)) if file.modified in file.plausible else {}
    return Parsed([Activity(agent, file.modified, state, verdict=True) for agent, state in ended.items()])


def parse_workflow_outcome(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    try:
        outcome = decode_json(data, WorkflowOutcome)
    except UNREADABLE:
        return Parsed([])
    if outcome.status not in VERDICTS or file.modified not in file.plausible:
        return Parsed([])
    return Parsed([Activity(clean(outcome.run_id), file.modified, VERDICTS[outcome.status], verdict=True)])
