"""A Gemini CLI chat: one thread's requests, turns and tool calls, and what it is doing.

A message is appended again as its tools progress. One that is later removed or rewound was billed, and stays.
"""

import os
from contextlib import suppress

from msgspec import Struct, msgpack

from sidemeter.clients.gemini.files import CHAT, CHATS, GEMINI
from sidemeter.clients.gemini.launches import LAUNCH, find_launch, launched
from sidemeter.clients.gemini.lines import Line, ToolUse, Usage
from sidemeter.clients.gemini.projects import root_of
from sidemeter.clients.usage import split_prompt
from sidemeter.events import Activity, Awaited, Call, Compaction, Doing, Event, Finish, Label, Outcome, ToolCall, Turn
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import UNREADABLE, decode_json, decode_lines
from sidemeter.ingest.projects import project_of
from sidemeter.ingest.values import clean, clean_word, command_checksum, model_name
from sidemeter.request import After, Request
from sidemeter.units import HOUR, millis

_OUTCOMES: dict[str, Outcome] = {"success": "ok", "error": "error", "cancelled": "denied"}
_AWAITING: dict[str, Awaited] = {LAUNCH: "agent", "ask_user": "user", "exit_plan_mode": "user"}


class _Memory(Struct):
    """What earlier lines of the file established."""

    thread: str = ""
    turn: str = ""
    asked_at: int = 0
    after: After = ""
    last: Request | None = None


def parse_chat(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    lines, unreadable = decode_lines(data, Line)
    reading = _Reading(file, msgpack.decode(memory, type=_Memory) if memory else _Memory())
    for line in lines:
        reading.read(line)
    return Parsed(reading.finish(), msgpack.encode(reading.memory), unreadable + reading.skipped)


def parse_old_chat(file: SourceFile, data: memoryview, _: bytes) -> Parsed:
    try:
        whole = decode_json(data, Line)
    except UNREADABLE:
        return Parsed([], skipped=1)  # or half written, and the rest of the write brings it back
    reading = _Reading(file, _Memory())
    reading.read(whole)
    return Parsed(reading.finish(), skipped=reading.skipped)


class _Reading:
    def __init__(self, file: SourceFile, memory: _Memory) -> None:
        self.file, self.memory, self.skipped = file, memory, 0
        project, _, inside = file.path.rpartition(CHATS)
        self._chats = project + CHATS.removesuffix(os.sep)
        self._launcher = clean(os.path.dirname(inside).partition(os.sep)[0])
        """The session of an agent; nothing for a session."""
        self._plausible = file.plausible
        self._events: list[Event] = []
        self._calls: dict[str, ToolCall] = {}
        self._doing: Activity | None = None

    def read(self, line: Line) -> None:
        memory = self.memory
        if not memory.thread:
            self._begin(line)
        if line.changes:
            self.read(line.changes)
        if isinstance(line.summary, str) and not self._launcher:
            self._events.append(Label(memory.thread, name=clean(line.summary)))
        for message in line.messages or ():
            self.read(message)
        if line.rewind_to or (line.patch and line.patch.remove_ids) or (line.messages and not line.session_id):
            self._cut_history(is_compaction=not line.rewind_to)
        if line.id and line.timestamp:
            if (at := millis(line.timestamp)) in self._plausible:
                self._message(line, at)
            else:
                self.skipped += 1

    def finish(self) -> list[Event]:
        return [*self._events, *self._calls.values(), *filter(None, [self._doing])]

    def _begin(self, heading: Line) -> None:
        thread = self.memory.thread = clean(heading.session_id or os.path.basename(self.file.path).partition(".")[0])
        session, project = self._launcher or thread, project_of(root_of(self._chats))
        for key in dict.fromkeys((session, thread)):
            self._events.append(Label(key, session, project=project, account=self.file.account, client=GEMINI))

    def _cut_history(self, is_compaction: bool) -> None:
        """The next request cannot be held to the size of the last."""
        memory = self.memory
        memory.after = "compaction"
        if is_compaction and memory.last:
            self._events.append(Compaction(memory.thread, max(memory.last.at, memory.asked_at), memory.last.prompt, 0))

    def _message(self, line: Line, at: int) -> None:
        memory = self.memory
        if line.type == "gemini":
            self._reply(line, at)
        elif line.type == "user":
            is_first, memory.asked_at = not memory.asked_at, at
            if self._launcher and is_first:
                self._events += find_launch(self._chats, self._launcher, memory.thread, line.text, at)
                self._now("working", at)
            elif not self._launcher and line.is_prompt:
                memory.turn = clean(line.id)
                self._events.append(Turn(memory.turn, at, ""))
                self._now("waiting" if line.text.startswith("/") else "working", at)
        elif line.type == "error":
            self._now("failed", at)
        elif line.type == "info" and line.text.startswith("Request cancelled"):
            self._now("waiting", at)

    def _reply(self, line: Line, at: int) -> None:
        key, calls = clean(line.id), line.tool_calls or []
        if line.tokens:
            self._count(key, line, line.tokens, at)
        for call in calls:
            outcome, name = _OUTCOMES.get(call.status, ""), clean_word(call.name)
            self._calls[call.id] = ToolCall(
                self.memory.thread, at, clean(call.id), key, name, outcome, len(call.result)
            )
            if call.agent_id:
                self._events.append(launched(clean(call.agent_id), call, self.memory.turn, at))
        self._after_calls(calls, at)

    def _count(self, key: str, line: Line, tokens: Usage, at: int) -> None:
        memory = self.memory
        prompt, output = (tokens.input or 0) + (tokens.tool or 0), (tokens.output or 0) + (tokens.thoughts or 0)
        is_repeat = memory.last and (memory.last.key, memory.last.prompt, memory.last.output) == (key, prompt, output)
        if is_repeat or not (prompt or output):
            return
        duration = at - memory.asked_at
        memory.last = Request(
            "transcript",
            key,
            "",
            self._launcher or memory.thread,
            memory.thread,
            at,
            "agent" if self._launcher else "main",
            model_name(line.model or ""),
            *split_prompt(prompt, output, tokens.cached or 0),
            duration=duration if 0 < duration < HOUR else 0,
            reader=CHAT.version,
            turn=memory.turn,
            client=GEMINI,
            after=memory.after,
        )
        self._events.append(memory.last)
        memory.after = ""

    def _after_calls(self, calls: list[ToolUse], made_at: int) -> None:
        times = (millis(call.timestamp) for call in calls if call.timestamp)
        at = max([made_at, *(each for each in times if each in self._plausible)])
        if running := tuple(_as_open(call, made_at) for call in calls if call.status not in _OUTCOMES):
            self._doing = Activity(self.memory.thread, at, "tool", running[0].tool, calls=running)
        elif any(call.name == "complete_task" and call.status == "success" for call in calls):
            self._now("finished", at)
        elif calls and all(call.status == "cancelled" for call in calls):
            self._now("stopped" if self._launcher else "waiting", at)
        else:
            self._now("working" if calls or self._launcher else "waiting", at)
        if not running and any(call.name == LAUNCH for call in calls):
            self._events += [Finish(agent, at) for agent in self._agents()]  # one that was cut short writes nothing

    def _agents(self) -> list[str]:
        with suppress(OSError):
            return [clean(name.partition(".")[0]) for name in os.listdir(os.path.join(self._chats, self.memory.thread))]
        return []

    def _now(self, state: Doing, at: int) -> None:
        self._doing = Activity(self.memory.thread, at, state)


def _as_open(call: ToolUse, at: int) -> Call:
    command = call.arguments.command
    checksum = command_checksum(command) if isinstance(command, str) else 0
    return Call(clean(call.id), clean_word(call.name), at, checksum, awaits=_AWAITING.get(call.name, ""))
