"""Claude Code's transcripts: working requests, what each thread is doing, and the session's own total."""

import re
from collections.abc import Iterator
from math import floor

from msgspec import Struct, msgpack
from msgspec.structs import replace

from sidemeter.events import (
    UNATTRIBUTED,
    Activity,
    After,
    Call,
    Compaction,
    Event,
    Label,
    Loaded,
    Origin,
    Request,
    Run,
    SessionTotal,
    Usage,
)
from sidemeter.sources.agent_files import VERDICTS, owner_of
from sidemeter.sources.attachments import loaded_parts
from sidemeter.sources.outside_json import read_json
from sidemeter.sources.schedules import WAKE_UP, schedule_events, schedule_key
from sidemeter.sources.tailer import Parsed
from sidemeter.sources.tool_results import result_events
from sidemeter.sources.transcript_lines import (
    Line,
    Message,
    ToolResult,
    WireUsage,
    content_of,
    decode_lines,
)
from sidemeter.sources.transcript_turns import LIMIT_NOTICES, after_lines, classify
from sidemeter.sources.typed_names import Meta, is_cut_from, is_typed_title, unlabelled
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
_BACKGROUND_COMMANDS_KEPT = 8
_ORDINARY = ToolResult()
_NO_DIAGNOSIS = ("", "unavailable")


_Reply = tuple[int, Line, Message, WireUsage, int, int, Origin, After]
"""Output tokens, the line and its parts, when it was written and asked for, and what led to it."""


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
    doing: Activity | None = None
    background: tuple[int, ...] = ()
    team: str = ""
    jobs: set[str] = set()
    is_named: bool = False
    repeats_prompt: bool = False
    total: SessionTotal | None = None


_recall = msgpack.Decoder(_Memory).decode


def parse_transcript(path: str, modified: int, data: memoryview, memory: bytes) -> Parsed:
    lines, unreadable = decode_lines(data)
    reading = _Reading(path, _recall(memory) if memory else _Memory(claim=modified))
    reading.read(lines, modified)
    return Parsed(reading.finish(), msgpack.encode(reading.memory), unreadable + reading.skipped)


class _Reading:
    """This is the import's inner loop, so most lines cost no call, and what can wait is done once, in `finish`."""

    def __init__(self, path: str, memory: _Memory) -> None:
        self.stem = path.removesuffix(".jsonl")
        self.thread, self.session, self.workflow = owner_of(self.stem)
        self.is_main = self.thread == self.session
        self.memory = memory
        self.skipped = 0
        self.events: list[Event] = []
        self.replies: dict[str, _Reply] = {}
        self.doing = memory.doing or Activity(self.thread, 0, "working")
        """As it was before `signs`."""
        self.signs: list[tuple[Line, int]] = []
        """The lines from the last reply on, which alone decide what the thread is doing."""

    def read(self, lines: list[Line], modified: int) -> None:
        memory, replies, signs, plausible = self.memory, self.replies, self.signs, plausible_times()
        earliest, latest = plausible.start, plausible.stop
        for line in lines:
            if line.timestamp is None:
                self._untimed(line, modified)
                continue
            at = floor(line.timestamp.timestamp() * 1000.0 + 0.5)
            if not earliest <= at < latest:
                self.skipped += 1
                continue
            if at > memory.last_at:
                memory.last_at = at
            if not memory.project and line.cwd:
                self._name_project(line, line.cwd, at)
            message = line.message
            if type(message) is not Message:
                self._notice(line, at)
                continue
            if line.team_name and line.team_name != memory.team and self.is_main:
                self._join_team(line.team_name, line.agent_name or "", at)
            if memory.total and at > memory.total.at:
                # The session was resumed, so that total covers nothing from here on.
                self.events.append(replace(memory.total, until=at))
                memory.total, memory.next_after = None, memory.next_after or "resume"
            if line.type == "user":
                memory.asked_at, result = at, line.tool_use_result
                if result is None:
                    self._input(line, message)
                elif type(result) is ToolResult and result != _ORDINARY:
                    self._result(result, message, at)
            elif line.type == "assistant" and message.model != "<synthetic>":
                key, usage = message.id or line.request_id or line.uuid, message.usage
                if key and key != memory.message:
                    memory.message, memory.after, memory.next_after = key, memory.next_after, ""
                    if self.doing.calls:
                        self.doing = replace(self.doing, calls=())
                    signs.clear()
                # One reply is written as several lines. Only the one with final usage is worth building.
                if key and usage and (key not in replies or (usage.output_tokens or 0) >= replies[key][0]):
                    output = usage.output_tokens or 0
                    replies[key] = output, line, message, usage, at, memory.asked_at, memory.origin, memory.after
            signs.append((line, at))

    def finish(self) -> list[Event]:
        memory = self.memory
        if self.signs:
            memory.doing = after_lines(self.doing, self.signs, self.is_main)
            if memory.doing.at:
                self.events.append(replace(memory.doing, background=memory.background))
        if self.workflow and not memory.is_named:
            self._name_workflow_agent()
        return [*self._requests(), *self.events]

    def _name_project(self, line: Line, folder: str, at: int) -> None:
        self.memory.project = clean(folder, 400)
        self.session = self.session or clean(line.session_id or "")
        self.events.append(Label(self.thread, self.session, parent=self.workflow, project=self.memory.project, at=at))
        if self.workflow:
            self.events.append(Label(self.workflow, self.session, at=at, role="workflow"))

    def _name_workflow_agent(self) -> None:
        """Its own prompt comes last before its first reply, so until then any short description may repeat it."""
        if self.memory.message and (meta := read_json(f"{self.stem}.meta.json", Meta)):
            self.memory.is_named, name = True, clean(meta.description or "")
            if self.memory.repeats_prompt:
                self.events.append(Label(self.thread, withheld=name))
            else:
                self.events.append(Label(self.thread, name=name))

    def _join_team(self, team: str, name: str, at: int) -> None:
        self.memory.team = team
        team, name = clean(team), clean(name)
        if name in ("", "team-lead"):
            self.events.append(Label(self.thread, team=team))
        else:
            self.events.append(Label(self.thread, role="teammate", team=team, teammate=name))
            address = Label(f"{name}@{team}", at=at, role="teammate", team=team, teammate=name)
            self.events.append(replace(address, conversation=self.thread))

    def _input(self, line: Line, message: Message) -> None:
        content = content_of(message)
        what, origin = classify(line, content)
        if what == "prompt":
            self.memory.origin = origin
        if self.workflow and not self.memory.message and (meta := read_json(f"{self.stem}.meta.json", Meta)):
            prompt = content if isinstance(content, str) else ""
            self.memory.repeats_prompt |= is_cut_from(prompt, meta.description or "")

    def _result(self, result: ToolResult, message: Message, at: int) -> None:
        call = self._answered_call(message)
        if result.background_task_id and call:
            self.memory.background = (*self.memory.background, call.command)[-_BACKGROUND_COMMANDS_KEPT:]
        if call and call.tool == "CronCreate":
            self.memory.jobs.add(str(result.id))
        self.events += result_events(result, call, self.session, at)

    def _answered_call(self, message: Message) -> Call | None:
        content = content_of(message)
        answered = {block.tool_use_id for block in content} if isinstance(content, list) else set()
        calls = after_lines(self.doing, self.signs, self.is_main).calls
        return next((call for call in calls if call.id in answered), None)

    def _fire(self, job: str, cron: str, is_wake_up: bool, at: int) -> None:
        key = schedule_key(self.session, WAKE_UP if is_wake_up else job)
        self.events.append(Run(key, at))
        if not is_wake_up and job not in self.memory.jobs:  # it was made before /clear, or by another session
            self.memory.jobs.add(job)
            names_its_day = "*" not in cron.split()[2:4]
            self.events += schedule_events(
                self.session, at, key=key, job=job, cron=cron, words="", recurring=not names_its_day, next_run=None
            )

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
        elif line.subtype == "turn_duration" or (
            line.subtype == "informational" and str(line.content).startswith(LIMIT_NOTICES)
        ):
            self.signs.append((line, at))
        elif line.subtype == "scheduled_task_fire" and isinstance(line.task_id, str):
            self._fire(line.task_id, str(line.cron or ""), line.task_kind == "loop", at)
        elif line.operation == "enqueue" and isinstance(line.content, str):
            notification = _NOTIFICATION.match(line.content)
            if notification and (state := VERDICTS.get(notification[2])):
                parked = (notification[3] or "").endswith("waiting on its own background work")
                self.events.append(
                    Activity(unlabelled(notification[1]), at, "parked" if parked else state, verdict=True)
                )

    def _untimed(self, line: Line, modified: int) -> None:
        memory = self.memory
        if is_typed_title(title := line.custom_title or line.ai_title or ""):
            self.events.append(Label(self.thread, self.session, withheld=clean(title)))
        elif title:
            self.events.append(
                Label(self.thread, self.session, clean(line.ai_title or ""), clean(line.custom_title or ""))
            )
        elif line.type == "cost-state" and line.total_cost is not None and self.is_main:
            # The line has no time. Its duration leaves out the gaps between runs, so both of these are lower bounds.
            at = max(memory.last_at, min(modified, line.start_time + int(line.total_duration)))
            if at in plausible_times():
                memory.total = SessionTotal(self.session, at, nanos(line.total_cost), line.start_time, FOREVER)
                self.events.append(memory.total)
                self.signs.append((line, at))
        elif line.type == "assistant":
            self.skipped += 1

    def _requests(self) -> Iterator[Request]:
        in_subagent, first_claim = not self.is_main, self.memory.claim
        for key, (_, line, message, wire, at, asked_at, origin, after) in self.replies.items():
            named, claim = line.session_id, first_claim
            thread = session = clean_word(named) if named and named != self.session else self.session
            if line.first_session_id and line.first_session_id != named:
                claim += _PERHAPS_COPIED
            if line.request_session_id and line.request_session_id != named:
                claim += _COPIED
            if in_subagent or line.is_sidechain:
                claim += _IN_A_SUBAGENT
                thread = self.thread if in_subagent else clean_word(line.agent_id or session + UNATTRIBUTED)
            reason = message.diagnostics and message.diagnostics.cache_miss_reason
            request = Request(
                "transcript",
                key,
                line.request_id or "",
                session,
                thread,
                at,
                "main" if thread == session else "agent",
                _usage(wire, model_name(message.model or ""), wire.speed == "fast"),
                at - asked_at if 0 < at - asked_at < HOUR else 0,
                clean_word(line.version) if line.version else "",
                clean_word(str(line.effort)) if line.effort else "",
                claim,
                origin,
                after,
                clean_word(reason.type) if reason and reason.type not in _NO_DIAGNOSIS else "",
            )
            yield _with_iterations(request, wire.iterations) if wire.iterations else request


def _with_iterations(request: Request, iterations: list[WireUsage]) -> Request:
    passes = [part for part in iterations if part.type == "message"]
    advisors = [part for part in iterations if part.type == "advisor_message"]
    return replace(
        request,
        last_pass=_usage(passes[-1], request.usage.model, request.usage.fast) if len(passes) > 1 else None,
        advisors=tuple([_usage(part, model_name(part.model or ""), False) for part in advisors]),
    )


def _usage(wire: WireUsage, model: str, fast: bool) -> Usage:
    write = wire.cache_creation_input_tokens or 0
    write_1h = (wire.cache_creation.ephemeral_1h_input_tokens or 0) if wire.cache_creation else 0
    return Usage(
        model,
        wire.input_tokens or 0,
        wire.output_tokens or 0,
        wire.cache_read_input_tokens or 0,
        write,
        write_1h if write_1h < write else write,
        fast,
        (wire.server_tool_use.web_search_requests or 0) if wire.server_tool_use else 0,
    )
