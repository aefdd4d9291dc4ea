"""Claude Code's transcripts: working requests, what each thread is doing, and the session's own total."""

import os
import re

from msgspec import Struct, msgpack
from msgspec.structs import replace

from sidemeter.events import (
    UNATTRIBUTED,
    Activity,
    After,
    Compaction,
    Event,
    Label,
    Loaded,
    Origin,
    Request,
    SessionTotal,
    State,
    Usage,
)
from sidemeter.sources.attachments import loaded_parts
from sidemeter.sources.outside_json import UNREADABLE, decode_json
from sidemeter.sources.tailer import Parsed
from sidemeter.sources.transcript_lines import (
    Line,
    Message,
    ToolResult,
    TurnOrigin,
    WireUsage,
    decode_lines,
)
from sidemeter.sources.values import clean, clean_word, model_name, plausible_times
from sidemeter.units import FOREVER, HOUR, nanos

# Added to a file's claim on a request. Between equals, the file that was finished first made it.
_PERHAPS_COPIED = 2**45  # every line after /clear looks like this too
_COPIED = 2**46
_IN_A_SUBAGENT = 2**47

_NOTIFICATION = re.compile(
    r"<task-notification>\s*<task-id>(a[\w-]{1,99})</task-id>.{0,2000}?<status>(\w+)</status>\s*(?:<summary>(.*?)</summary>)?",
    re.DOTALL,
)
_VERDICTS: dict[str, State] = {"completed": "finished", "failed": "failed", "killed": "stopped", "stopped": "stopped"}
_ORIGINS: dict[str, Origin] = {
    "task-notification": "notification",
    "task_notification": "notification",
    "scheduled": "scheduled",
    "peer": "peer",
    "teammate": "teammate",
}
_LOCAL_COMMAND = ("<command-", "<local-command-", "/compact")
_NO_DIAGNOSIS = ("", "unavailable")


class _Memory(Struct):
    """What earlier lines of the file established."""

    claim: int
    project: str = ""
    last_at: int = 0
    asked_at: int = 0
    message: str = ""
    origin: Origin = ""
    after: After = ""
    next_after: After = ""
    tools: dict[str, str] = {}
    total: SessionTotal | None = None


class _Meta(Struct, rename="camel"):
    description: str | None = None
    name: str | None = None
    agent_type: str | None = None
    parent_agent_id: str | None = None
    finished: bool = False


def parse_transcript(path: str, modified: int, data: bytes, memory: bytes) -> Parsed:
    lines, unreadable = decode_lines(data)
    reading = _Reading(path, msgpack.decode(memory, type=_Memory) if memory else _Memory(claim=modified))
    reading.read(lines, modified)
    return Parsed(reading.finish(), msgpack.encode(reading.memory), unreadable + reading.skipped)


def parse_meta(path: str, modified: int, data: bytes, memory: bytes) -> Parsed:
    try:
        meta = decode_json(data, _Meta)
    except UNREADABLE:
        return Parsed([])  # half written; the rest of the write brings it back
    agent, session = _identify(path.removesuffix(".meta.json"))
    name = clean(meta.description or meta.name or meta.agent_type or "")
    events: list[Event] = [Label(agent, session, name, parent=clean(meta.parent_agent_id or ""), at=modified)]
    if meta.finished and not memory and modified in plausible_times():
        events.append(Activity(agent, modified, "finished"))
    # A resumed agent's file can be rewritten with the old flag still in it.
    return Parsed(events, b"finished" if meta.finished else b"")


def _identify(path: str) -> tuple[str, str]:
    """The thread and session that a path names. An old-style agent's path names no session."""
    folder, name = os.path.split(path)
    if not name.startswith("agent-"):
        return clean(name), clean(name)
    session_folder, inside, _ = folder.rpartition(f"{os.sep}subagents")
    return clean(name.removeprefix("agent-")), clean(os.path.basename(session_folder)) if inside else ""


class _Reading:
    def __init__(self, path: str, memory: _Memory) -> None:
        self.thread, self.session = _identify(path.removesuffix(".jsonl"))
        self.is_main = self.thread == self.session
        self.memory = memory
        self.skipped = 0
        self.events: list[Event] = []
        self.requests: dict[str, tuple[Line, Message, WireUsage, int, int, Origin, After]] = {}
        self.state: State | None = None
        self.state_at = 0

    def read(self, lines: list[Line], modified: int) -> None:
        memory, plausible = self.memory, plausible_times()
        for line in lines:
            if line.timestamp is None:
                self._untimed(line, modified)
                continue
            at = round(line.timestamp.timestamp() * 1000) if line.timestamp.year > 1970 else 0
            if at not in plausible:
                self.skipped += 1
                continue
            message = line.message
            if type(message) is Message:
                if memory.total and at > memory.total.at:
                    # The session was resumed, so that total covers nothing from here on.
                    self.events.append(replace(memory.total, until=at))
                    memory.total, memory.next_after = None, memory.next_after or "resume"
                if line.type == "assistant":
                    self._reply(line, message, at)
                elif line.type == "user":
                    self._input(line, message, at)
            else:
                self._notice(line, at)
            if at > memory.last_at:
                memory.last_at = at
            if not memory.project and line.cwd:
                memory.project = clean(line.cwd, 400)
                self.session = self.session or clean(line.session_id or "")
                self.events.append(Label(self.thread, self.session, project=memory.project, at=at))

    def finish(self) -> list[Event]:
        if self.state == "tool" and self.memory.tools:
            tool = next(iter(self.memory.tools.values()))
            self.events.append(Activity(self.thread, self.state_at, "tool", clean_word(tool)))
        elif self.state:
            self.events.append(Activity(self.thread, self.state_at, self.state))
        return [*(self._request(key, *rest) for key, rest in self.requests.items()), *self.events]

    def _reply(self, line: Line, message: Message, at: int) -> None:
        memory, key = self.memory, message.id or line.request_id or line.uuid
        if key and key != memory.message and message.model != "<synthetic>":
            memory.message, memory.after, memory.next_after = key, memory.next_after, ""
            memory.tools.clear()
        if type(message.content) is list:
            for block in message.content:
                if block.type == "tool_use":
                    memory.tools[block.id] = block.name
        ended = message.stop_reason not in (None, "tool_use", "pause_turn")
        self.state = "tool" if memory.tools else self._at_rest() if ended else "working"
        self.state_at = at
        if key and message.usage and message.model != "<synthetic>":
            # One reply is written as several lines. Only the one with final usage is worth building.
            known = self.requests.get(key)
            if known is None or (message.usage.output_tokens or 0) >= (known[2].output_tokens or 0):
                self.requests[key] = (line, message, message.usage, at, memory.asked_at, memory.origin, memory.after)

    def _input(self, line: Line, message: Message, at: int) -> None:
        memory, content = self.memory, message.content
        memory.asked_at = at
        if isinstance(content, list) and content and content[0].type == "tool_result":
            for block in content:
                memory.tools.pop(block.tool_use_id, None)
            self.state, self.state_at = "tool" if memory.tools else "working", at
            result = line.tool_use_result
            if type(result) is ToolResult and result.status == "completed" and isinstance(result.agent_id, str):
                self.events.append(Activity(clean(result.agent_id), at, "finished", verdict=True))
            return
        opening = _opening(message)
        kind = line.turn_origin or (line.origin.kind if isinstance(line.origin, TurnOrigin) else line.origin)
        if opening.startswith("[Request interrupted"):
            memory.tools.clear()
            self.state, self.state_at = "waiting" if self.is_main else "stopped", at
        elif kind or not (line.is_meta or line.is_compact_summary or opening.startswith(_LOCAL_COMMAND)):
            memory.origin = "teammate" if opening.startswith("<teammate-message") else _ORIGINS.get(kind or "", "")
            self.state, self.state_at = "working", at

    def _at_rest(self) -> State:
        return "waiting" if self.is_main else "finished"

    def _notice(self, line: Line, at: int) -> None:
        if line.attachment:
            if parts := loaded_parts(line.attachment):
                self.events.append(Loaded(self.thread, at, parts))
        elif line.subtype == "compact_boundary":
            self.memory.next_after = "compaction"
            sizes = line.compact_metadata
            self.events.append(
                Compaction(self.thread, at, *((sizes.pre_tokens, sizes.post_tokens) if sizes else (0, 0)))
            )
        elif line.subtype == "turn_duration":
            self.state, self.state_at = self._at_rest(), at
        elif line.operation == "enqueue" and isinstance(line.content, str):
            notification = _NOTIFICATION.match(line.content)
            if notification and (state := _VERDICTS.get(notification[2])):
                parked = (notification[3] or "").endswith("waiting on its own background work")
                self.events.append(Activity(notification[1], at, "parked" if parked else state, verdict=True))

    def _untimed(self, line: Line, modified: int) -> None:
        memory = self.memory
        if line.ai_title or line.custom_title:
            self.events.append(
                Label(self.thread, self.session, clean(line.ai_title or ""), clean(line.custom_title or ""))
            )
        elif line.type == "cost-state" and line.total_cost is not None and self.is_main:
            # The line has no time. Its duration leaves out the gaps between runs, so both of these are lower bounds.
            at = max(memory.last_at, min(modified, line.start_time + int(line.total_duration)))
            if at in plausible_times():
                memory.total = SessionTotal(self.session, at, nanos(line.total_cost), line.start_time, FOREVER)
                self.events.append(memory.total)
                self.state, self.state_at = "ended", at
        elif line.type == "assistant":
            self.skipped += 1

    def _request(
        self,
        key: str,
        line: Line,
        message: Message,
        wire: WireUsage,
        at: int,
        asked_at: int,
        origin: Origin,
        after: After,
    ) -> Request:
        session = clean_word(line.session_id) if line.session_id else self.session
        claim = self.memory.claim
        if line.first_session_id and line.first_session_id != line.session_id:
            claim += _PERHAPS_COPIED
        if line.request_session_id and line.request_session_id != line.session_id:
            claim += _COPIED
        thread = session
        if not self.is_main or line.is_sidechain:
            claim += _IN_A_SUBAGENT
            thread = self.thread if not self.is_main else clean_word(line.agent_id or session + UNATTRIBUTED)
        model, fast = model_name(message.model or ""), wire.speed == "fast"
        passes = [part for part in wire.iterations if part.type == "message"] if wire.iterations else ()
        reason = message.diagnostics and message.diagnostics.cache_miss_reason
        return Request(
            "transcript",
            key,
            line.request_id or "",
            session,
            thread,
            at,
            "main" if thread == session else "agent",
            _usage(wire, model, fast),
            at - asked_at if 0 < at - asked_at < HOUR else 0,
            clean_word(line.version) if line.version else "",
            clean_word(str(line.effort)) if line.effort else "",
            claim,
            origin,
            after,
            clean_word(reason.type) if reason and reason.type not in _NO_DIAGNOSIS else "",
            None,
            _usage(passes[-1], model, fast) if len(passes) > 1 else None,
            _advisors(wire.iterations) if wire.iterations else (),
        )


def _opening(message: Message) -> str:
    """Enough of a prompt to tell Claude Code's own notices from a person's words."""
    if isinstance(message.content, str):
        return message.content
    return bytes(message.content[0].text)[1:40].decode(errors="replace") if message.content else ""


def _advisors(iterations: list[WireUsage]) -> tuple[Usage, ...]:
    return tuple(
        _usage(part, model_name(part.model or ""), False) for part in iterations if part.type == "advisor_message"
    )


def _usage(wire: WireUsage, model: str, fast: bool) -> Usage:
    write = wire.cache_creation_input_tokens or 0
    write_1h = wire.cache_creation.ephemeral_1h_input_tokens if wire.cache_creation else 0
    return Usage(
        model,
        wire.input_tokens or 0,
        wire.output_tokens or 0,
        wire.cache_read_input_tokens or 0,
        write,
        min(write, write_1h) if write_1h else 0,
        fast,
        (wire.server_tool_use.web_search_requests or 0) if wire.server_tool_use else 0,
    )
