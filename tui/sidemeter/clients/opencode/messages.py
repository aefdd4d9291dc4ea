"""What is new in OpenCode's database: requests, turns and tool calls, and what each session is doing.

A request is a row that is updated in place, and gets its tokens only once its tools have ended.
"""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec import Struct, msgpack

from sidemeter.clients.opencode.database import Session, opened, root_of, sessions
from sidemeter.clients.opencode.files import DATABASE, OPENCODE
from sidemeter.clients.opencode.plugin_report import running_processes
from sidemeter.clients.opencode.rows import Message, Part
from sidemeter.events import Activity, Awaited, Call, Compaction, Event, Label, Outcome, ToolCall, Turn
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.projects import project_of
from sidemeter.ingest.values import clean, clean_word, command_checksum, model_name
from sidemeter.request import Basis, Kind, Request
from sidemeter.store.database import AMONG, as_list
from sidemeter.units import DAY, FOREVER, MINUTE, SECOND, nanos

_ROWS_AT_ONCE = 1000
_MARKS_KEPT, _OPEN_KEPT = 32, 200
_COLUMNS = "ifnull(id || '', ''), session_id || '', ifnull(CAST(time_created AS INTEGER), 0), CAST(data AS BLOB)"
_FREE_IF_ZERO = ("ollama", "lmstudio", "llama.cpp", "opencode")
_AGENT_TITLE = re.compile(r"(.*) \(@(.+) subagent\)", re.DOTALL)
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-")
_AWAITING: dict[str, Awaited] = {"task": "agent", "question": "user", "plan_exit": "user"}
_NEWER_FORMAT = "some of its requests are in OpenCode 2's format, which this sidemeter does not know"


class _Memory(Struct):
    marks: list[tuple[int, str]] = []
    """The number and id of the last row of each of the latest readings. /undo deletes rows, and frees their numbers."""
    open: list[str] = []
    """The messages that were not complete."""
    sessions_until: int = 0


class _Row(NamedTuple):
    id: str
    session: Session
    created: int
    message: Message
    tools: list[tuple[str, Part]]
    is_newest: bool


def parse_database(file: SourceFile, _: memoryview, memory: bytes) -> Parsed:
    known = msgpack.decode(memory, type=_Memory) if memory else _Memory()
    with opened(file.path) as database:
        found, has_more = _new_rows(database, known)
        family = sessions(database, {session for _, session, _, _ in found}, known.sessions_until - MINUTE)
        rows, skipped = _decoded(database, found, family, file.plausible)
        problem = _NEWER_FORMAT if not has_more and _has_newer_format(database) else ""
    known.open = [row.id for row in rows if row.message.is_open][-_OPEN_KEPT:]
    known.sessions_until = min(
        file.modified, max([0, known.sessions_until, *(each.time_updated for each in family.values())])
    )
    events: list[Event] = [_label(each, family, file.account) for each in family.values()]
    open_since = _open_since(file.path) if any(row.message.is_open and row.is_newest for row in rows) else FOREVER
    for row in rows:
        events += _events_of(row, root_of(row.session, family), may_be_running=row.created >= open_since)
    is_pending = any(type(event) is Request and event.basis == "pending" for event in events)
    return Parsed(events, msgpack.encode(known), skipped, has_more, may_change=is_pending, problem=problem)


def _new_rows(database: sqlite3.Connection, known: _Memory) -> tuple[list[tuple[str, str, int, bytes]], bool]:
    """And the open ones again; and whether there are more."""
    while (
        known.marks
        and not database.execute("SELECT 1 FROM message WHERE rowid = ? AND id = ?", known.marks[-1]).fetchone()
    ):
        known.marks.pop()
    after = known.marks[-1][0] if known.marks else 0
    again = database.execute(
        f"SELECT {_COLUMNS} FROM message WHERE id {AMONG} AND rowid <= ?", (as_list(known.open), after)
    )
    query = f"SELECT rowid, {_COLUMNS} FROM message WHERE rowid > ? ORDER BY rowid LIMIT {_ROWS_AT_ONCE}"
    if new := database.execute(query, (after,)).fetchall():
        known.marks = [*known.marks, new[-1][:2]][-_MARKS_KEPT:]
    return [*again, *(row[1:] for row in new)], len(new) == _ROWS_AT_ONCE


def _decoded(
    database: sqlite3.Connection,
    found: Sequence[tuple[str, str, int, bytes]],
    family: dict[str, Session],
    plausible: range,
) -> tuple[list[_Row], int]:
    """Without what a fork copied, which is older than its session. Also how many made no sense."""
    own = [row for row in found if row[1] in family and row[2] >= family[row[1]].time_created]
    # A prompt can be queued behind a reply that is under way, so only replies count as the newest.
    query = """SELECT value, (SELECT CAST(time_created AS INTEGER) FROM message
        WHERE session_id = value AND instr(data, '"assistant"') ORDER BY time_created DESC LIMIT 1) FROM json_each(?)"""
    newest = dict(database.execute(query, (as_list({session for _, session, _, _ in own}),)))
    tools, rows = _tools_of(database, [key for key, _, _, _ in own]), []
    for key, session, created, data in own:
        with suppress(*UNREADABLE, TypeError):
            message = decode_json(data, Message)
            if created in plausible and (message.time.completed or created) in plausible:
                is_newest = created >= (newest[session] or 0)
                rows.append(_Row(clean(key), family[session], created, message, tools.get(key, []), is_newest))
    return rows, len(own) - len(rows)


def _tools_of(database: sqlite3.Connection, messages: Sequence[str]) -> dict[str, list[tuple[str, Part]]]:
    query = (
        f"""SELECT message_id, id, CAST(data AS BLOB) FROM part WHERE message_id {AMONG} AND instr(data, '"tool"')"""
    )
    found: dict[str, list[tuple[str, Part]]] = {}
    for message, key, data in database.execute(query, (as_list(messages),)):
        with suppress(*UNREADABLE):
            if (part := decode_json(data, Part)).type == "tool":
                found.setdefault(message, []).append((clean(key), part))
    return found


def _open_since(path: str) -> int:
    """When the oldest process started that has the database open. Any open message from before then was cut short."""
    starts = [FOREVER]
    for each in running_processes():
        with suppress(psutil.Error):
            if any(file.path == os.path.realpath(path) for file in each.process.open_files()):
                starts.append(each.started - SECOND)
    return min(starts)


def _has_newer_format(database: sqlite3.Connection) -> bool:
    with suppress(sqlite3.OperationalError):  # an older database lacks the table
        return bool(database.execute("SELECT 1 FROM session_message WHERE type = 'assistant' LIMIT 1").fetchone())
    return False


def _label(session: Session, family: dict[str, Session], account: str) -> Label:
    root, name, agent_type = root_of(session, family), session.title, ""
    if agent := _AGENT_TITLE.fullmatch(name):
        name, agent_type = agent.groups()
    return Label(
        clean(session.id),
        clean(root.id),
        "" if _UNTITLED.match(name) else clean(name),
        parent=clean(session.parent_id or "") if session.parent_id != root.id else "",
        project=project_of(session.directory),
        account=account,
        agent_type=clean(agent_type),
        client=OPENCODE,
    )


def _events_of(row: _Row, root: Session, may_be_running: bool) -> Iterator[Event]:
    thread, message, is_main = clean(row.session.id), row.message, row.session is root
    if message.role == "user":
        if is_main:
            yield Turn(row.id, row.created, "")
        if row.is_newest:
            yield Activity(thread, row.created, "working")
    elif message.role == "assistant":
        request = _request(row, root, may_be_running)
        yield request
        if request.kind == "compaction" and request.prompt:
            yield Compaction(thread, request.at, request.prompt, 0)
        for key, part in row.tools:
            yield ToolCall(
                thread, row.created, key, row.id, clean_word(part.tool), _outcome(part), len(part.state.output)
            )
            if part.tool == "task" and part.state.metadata and isinstance(agent := part.state.metadata.session_id, str):
                yield Label(clean(agent), turn=request.turn, turn_at=row.created, client=OPENCODE)
        if row.is_newest:
            yield _activity(row, is_main)


def _request(row: _Row, root: Session, may_be_running: bool) -> Request:
    message, tokens = row.message, row.message.tokens
    at, basis = max(row.created, message.time.completed or 0), _missing_tokens(row, may_be_running)
    # On a subscription the cost is given as zero, and the tokens are then priced.
    is_on_a_plan = _has_tokens(message) and not message.cost and message.provider not in _FREE_IF_ZERO
    kind: Kind = "main" if row.session is root else "agent"
    return Request(
        "transcript",
        row.id,
        row.id,
        clean(root.id),
        clean(row.session.id),
        at,
        "compaction" if "compaction" in (message.agent, message.mode) else kind,
        model_name(message.model),
        input=tokens.input,
        output=tokens.all_output,
        read=tokens.cache.read,
        write=tokens.cache.write,
        duration=min(DAY, at - row.created),
        reader=DATABASE.version,
        turn=clean(message.parent_id),
        basis=basis or "unpriced",
        client=OPENCODE,
        reported_cost=None if is_on_a_plan else nanos(message.cost or 0),
        counted=bool(basis) or _has_tokens(message),  # one that the provider refused was not billed
    )


def _has_tokens(message: Message) -> bool:
    tokens = message.tokens
    return bool(tokens.input or tokens.output or tokens.cache.read or tokens.cache.write)


def _missing_tokens(row: _Row, may_be_running: bool) -> Basis | None:
    if _has_tokens(row.message):
        return None
    if row.message.is_open and row.is_newest and may_be_running:
        return "pending"
    return "lost" if row.message.is_open or row.message.was_aborted or row.tools else None


def _outcome(part: Part) -> Outcome:
    if part.state.status == "error":
        return "denied" if part.state.was_refused else "error"
    return "ok" if part.state.status == "completed" else ""


def _activity(row: _Row, is_main: bool) -> Activity:
    thread, message = clean(row.session.id), row.message
    times = [moment or 0 for _, part in row.tools for moment in (part.state.time.start, part.state.time.end)]
    at = max([row.created, message.time.completed or 0, *(moment for moment in times if moment < row.created + DAY)])
    if message.is_open:
        calls = tuple(_as_open(key, part, row.created) for key, part in row.tools if part.state.status == "running")
        return Activity(thread, at, "tool", calls[0].tool, calls=calls) if calls else Activity(thread, at, "working")
    if message.was_aborted:
        return Activity(thread, at, "waiting" if is_main else "stopped")
    if message.error:
        return Activity(thread, at, "failed", clean(message.error.name))
    if message.finish == "tool-calls" and not any(part.state.was_refused for _, part in row.tools):
        return Activity(thread, at, "working")
    return Activity(thread, at, "waiting" if is_main else "finished")


def _as_open(key: str, part: Part, made_at: int) -> Call:
    command = getattr(part.state.input, "command", None)
    checksum = command_checksum(command) if isinstance(command, str) else 0
    return Call(key, clean_word(part.tool), made_at, checksum, awaits=_AWAITING.get(part.tool, ""))
