"""Claude Code's transcripts: requests, turns and tool calls, what each thread is doing, and the session's own total."""

from math import floor

from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from sidemeter.clients.claude_code.agent_files import owner_of
from sidemeter.clients.claude_code.attachments import loaded_parts, offers
from sidemeter.clients.claude_code.projects import own_branch, project_of_agent
from sidemeter.clients.claude_code.schedules import WAKE_UP, schedule_events, schedule_key
from sidemeter.clients.claude_code.tool_results import result_events
from sidemeter.clients.claude_code.transcript_cache import LINES_KEPT, Interlude
from sidemeter.clients.claude_code.transcript_lines import Block, Line, Message, Progress, ToolResult, decode_line
from sidemeter.clients.claude_code.transcript_replies import Maker, Reply, Setting, as_requests, prompt_size, thread_of
from sidemeter.clients.claude_code.transcript_totals import Totals, starts_as_a_fork
from sidemeter.clients.claude_code.transcript_turns import (
    LIMIT_NOTICES,
    after_lines,
    classify,
    limit_hits,
    notified_activity,
)
from sidemeter.clients.claude_code.typed_names import Meta, is_cut_from
from sidemeter.events import Activity, Call, Compaction, Event, Label, Loaded, Outcome, SessionTotal, ToolCall, Turn
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import decode_lines, read_json
from sidemeter.ingest.projects import project_of
from sidemeter.ingest.values import clean, clean_word
from sidemeter.ledger.names import is_typed_title, unlabelled
from sidemeter.request import COPIED, After, Origin, Parent
from sidemeter.units import FOREVER, millis, nanos

_BACKGROUND_COMMANDS_KEPT = 8
_UNANSWERED_CALLS_KEPT = 100
_ORDINARY = ToolResult()


class _Memory(Struct):
    """What earlier lines of the file established."""

    setting: Setting = Setting()
    totals: Totals = field(default_factory=Totals)
    doing: Activity | None = None
    last_at: int = 0
    last_line: str = ""
    asked_at: int = 0
    was_asked_since_reply: bool = False
    prompt_id: str = ""
    # Of the latest reply.
    message_id: str = ""
    key: str = ""
    prompt: int = 0
    size: int = 0
    after: After = ""
    parent: Parent | None = None
    interlude: Interlude = field(default_factory=Interlude)
    unanswered: dict[str, ToolCall] = {}
    background: tuple[int, ...] = ()
    team: str = ""
    jobs: set[str] = set()
    fired: str = ""
    """The schedule whose prompt comes next."""
    is_fork: bool | None = None
    is_named: bool = False
    repeats_prompt: bool = False


_recall = msgpack.Decoder(_Memory).decode


def parse_transcript(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    lines, unreadable = decode_lines(data, Line, second_try=decode_line)
    reading = _Reading(file, _recall(memory) if memory else _Memory())
    reading.read(lines)
    return Parsed(reading.finish(), msgpack.encode(reading.memory), unreadable + reading.skipped)


class _Reading:
    """This is the import's inner loop, so what can wait is done once, in `finish`."""

    def __init__(self, file: SourceFile, memory: _Memory) -> None:
        self.file, self.memory = file, memory
        self.stem = file.path.removesuffix(".jsonl")
        self.thread, self.session, self.workflow = owner_of(self.stem)
        self.is_main = self.thread == self.session
        self.agent = "" if self.is_main else self.thread
        self.skipped = 0
        self.events: list[Event] = []
        self.replies: dict[str, Reply] = {}
        self.doing = memory.doing or Activity(self.thread, 0, "working")
        """As it was before `signs`."""
        self.signs: list[tuple[Line, int]] = []
        """The lines from the last reply on, which alone decide what the thread is doing."""

    def read(self, lines: list[Line]) -> None:
        memory, interlude, plausible = self.memory, self.memory.interlude, self.file.plausible
        earliest, latest = plausible.start, plausible.stop
        for line in lines:
            if line.timestamp is None:
                self._untimed(line)
                continue
            at = floor(line.timestamp.timestamp() * 1000.0 + 0.5)
            if not earliest <= at < latest:
                self.skipped += 1
                continue
            if at > memory.last_at:
                memory.last_at = at
            if line.uuid:
                if line.parent_uuid != memory.last_line and line.parent_uuid and line.type != "progress":
                    interlude.has_branched |= line.parent_uuid not in interlude.lines
                interlude.lines.append(line.uuid)
                memory.last_line = line.uuid
            if not memory.setting.project and line.cwd:
                self._begin(line, line.cwd, at)
            if memory.totals.exits:
                self._after_an_exit(line, at)
            message = line.message
            if type(message) is not Message:
                self._notice(line, at)
                continue
            if line.team_name and line.team_name != memory.team and self.is_main:
                self._join_team(line.team_name, line.agent_name or "", at)
            if line.type == "user":
                self._input(line, message, at)
            elif line.type == "assistant" and message.model != "<synthetic>":
                self._reply(line, message, at)
            elif line.is_api_error_message:
                self.events += limit_hits(self.thread, self.file.account, line, message, at)
            self.signs.append((line, at))
        del interlude.lines[:-LINES_KEPT]
        if lines and lines[-1].type == "cost-state" and memory.totals.exits:
            self.events += memory.totals.note_exit_time(self.file.modified)

    def finish(self) -> list[Event]:
        memory = self.memory
        if self.signs:
            memory.doing = after_lines(self.doing, self.signs, self.is_main)
            if memory.doing.at:
                self.events.append(replace(memory.doing, background=memory.background))
            memory.unanswered = dict(list(memory.unanswered.items())[-_UNANSWERED_CALLS_KEPT:])
            self.events += memory.unanswered.values()
        if self.workflow and not memory.is_named:
            self._name_workflow_agent()
        maker = Maker(self.session, self.agent, self.file.first_read, self._is_fork())
        for key, reply in self.replies.items():
            self.events += as_requests(key, reply, maker)
        last = next(reversed(self.replies.values()), None)
        if last and last.line.attribution_agent and not self.is_main:
            self.events.append(Label(self.thread, reported_type=clean(last.line.attribution_agent)))
        return self.events

    def _reply(self, line: Line, message: Message, at: int) -> None:
        memory, usage = self.memory, message.usage
        message_id = message.id or line.request_id or line.uuid
        if not message_id:
            return
        prompt = prompt_size(usage) if usage else 0
        # Some gateways give every reply one id. Results can lie between the lines of one reply, whose prompt stays.
        is_another = memory.was_asked_since_reply and 0 != prompt != memory.prompt != 0
        if message_id != memory.message_id or is_another or not memory.key:
            is_id_reused = message_id == memory.message_id or not line.request_id
            memory.message_id, memory.key = message_id, f"{message_id} at {at}" if is_id_reused else message_id
            memory.after, memory.parent = memory.interlude.end(self.file, line)
            memory.size = 0
            if self.doing.calls:
                self.doing = replace(self.doing, calls=())
            self.signs.clear()
        memory.prompt, memory.was_asked_since_reply, key = prompt, False, memory.key
        if type(message.content) is list:
            for block in message.content:
                memory.size += len(block.text) + len(block.input) + len(block.thinking)
                if block.type == "tool_use":
                    thread = thread_of(line, self.session, self.agent)
                    memory.unanswered[block.id] = ToolCall(thread, at, block.id, key, clean_word(block.name))
        known = self.replies.get(key)
        if usage and (known is None or (usage.output_tokens or 0) >= (known.usage.output_tokens or 0)):
            self.replies[key] = Reply(
                line, message, usage, at, memory.asked_at, memory.after, memory.setting, memory.size, memory.parent
            )

    def _input(self, line: Line, message: Message, at: int) -> None:
        memory, content, result = self.memory, message.content, line.tool_use_result
        memory.asked_at, memory.was_asked_since_reply = at, True
        if type(content) is list and content and content[0].type == "tool_result":
            self._answer_calls(line, content)
            if type(result) is ToolResult and result != _ORDINARY:
                self._notable_result(result, self._open_call(content[0].tool_use_id), at)
            return
        memory.interlude.note_command(content)
        what, origin = classify(line, content)
        if what == "prompt":
            memory.key = ""  # whatever its id, the next reply is a new one
            turn = self._start_turn(line, origin, at) if self.is_main and not line.is_sidechain else memory.setting.turn
            memory.setting = replace(memory.setting, turn=turn, origin=origin)
        if self.workflow and not memory.message_id and (meta := read_json(f"{self.stem}.meta.json", Meta)):
            prompt = content if isinstance(content, str) else ""
            memory.repeats_prompt |= is_cut_from(prompt, meta.description or "")

    def _start_turn(self, line: Line, origin: Origin, at: int) -> str:
        """A teammate's message keeps the id of the prompt before it, and older clients write none."""
        memory = self.memory
        has_own_id = line.prompt_id and line.prompt_id != memory.prompt_id
        key = clean((line.prompt_id if has_own_id else line.uuid) or f"{at} {self.session}")
        self.events.append(Turn(key, at, origin, memory.fired if origin == "scheduled" else ""))
        memory.prompt_id, memory.fired = line.prompt_id or "", ""
        return key

    def _answer_calls(self, line: Line, blocks: list[Block]) -> None:
        for block in blocks:
            if call := self.memory.unanswered.pop(block.tool_use_id, None):
                outcome: Outcome = "ok"
                if block.is_error:
                    outcome = "denied" if line.tool_denial_kind else "error"
                self.events.append(replace(call, outcome=outcome, result_bytes=len(block.content)))
                if call.name == "ToolSearch" and b'"tool_reference"' in bytes(block.content):
                    self.memory.interlude.note("tool_search")

    def _notable_result(self, result: ToolResult, call: Call | None, at: int) -> None:
        memory = self.memory
        if result.background_task_id and call:
            memory.background = (*memory.background, call.command)[-_BACKGROUND_COMMANDS_KEPT:]
        if call and call.tool == "CronCreate":
            memory.jobs.add(str(result.id))
        self.events += result_events(result, call, self._launcher(call, at), at)

    def _launcher(self, call: Call | None, at: int) -> Label:
        """What this thread passes on to whatever a call of its own started."""
        return Label(
            "", self.session, parent=self.agent, turn=self.memory.setting.turn, turn_at=call.at if call else at
        )

    def _open_call(self, call_id: str | None) -> Call | None:
        calls = after_lines(self.doing, self.signs, self.is_main).calls
        return next((call for call in calls if call.id == call_id), None)

    def _begin(self, line: Line, folder: str, at: int) -> None:
        self.session = self.session or clean(line.session_id or "")
        label = Label(self.thread, self.session, parent=self.workflow, at=at, account=self.file.account)
        if self.is_main:
            self.memory.setting = replace(self.memory.setting, project=project_of(folder))
        else:
            self.memory.setting = Setting(project_of_agent(folder, self.file.path), own_branch(folder))
            label = replace(label, turn=clean(line.prompt_id or ""), turn_at=at)
        self.events.append(replace(label, project=self.memory.setting.project))
        if self.workflow:
            self.events.append(Label(self.workflow, self.session, at=at, role="workflow"))

    def _after_an_exit(self, line: Line, at: int) -> None:
        totals = self.memory.totals
        if totals.leaf and totals.leaf in (line.parent_uuid, line.logical_parent_uuid):
            totals.note_resume()
        if type(line.message) is Message and at > totals.open_since:
            self.events += totals.close(at)
            self.memory.interlude.note("resume")

    def _is_fork(self) -> bool:
        if self.memory.is_fork is None and self.is_main:
            lines = (reply.line for reply in self.replies.values())
            if any(line.first_session_id not in (None, line.session_id) for line in lines):
                self.memory.is_fork = starts_as_a_fork(self.file.path, self.session)
        return bool(self.memory.is_fork)

    def _name_workflow_agent(self) -> None:
        """Its own prompt comes last before its first reply, so until then any short description may repeat it."""
        if self.memory.message_id and (meta := read_json(f"{self.stem}.meta.json", Meta)):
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

    def _notice(self, line: Line, at: int) -> None:
        self.memory.interlude.note_notice(line)
        if line.attachment:
            if parts := loaded_parts(line.attachment):
                self.events.append(Loaded(self.thread, at, parts))
            if self.is_main:
                self.events += offers(line.attachment, self.thread, at)
        elif line.subtype == "compact_boundary":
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
        elif type(line.data) is Progress and line.data.type == "agent_progress":
            self._agent_progress(line, line.data, at)
        elif line.operation == "enqueue" and isinstance(line.content, str):
            self.events += notified_activity(line.content, at)

    def _fire(self, job: str, cron: str, is_wake_up: bool, at: int) -> None:
        key = self.memory.fired = schedule_key(self.session, WAKE_UP if is_wake_up else job)
        if not is_wake_up and job not in self.memory.jobs:  # it was made before /clear, or by another session
            self.memory.jobs.add(job)
            names_its_day = "*" not in cron.split()[2:4]
            self.events += schedule_events(
                self.session, at, key=key, job=job, cron=cron, words="", recurring=not names_its_day, next_run=None
            )

    def _agent_progress(self, line: Line, progress: Progress, at: int) -> None:
        """Some older clients repeat an agent's replies here, and its own file may be gone."""
        inner = decode_line(memoryview(progress.message))
        if not (inner and type(inner.message) is Message and isinstance(progress.agent_id, str)):
            return
        message, agent = inner.message, unlabelled(clean(progress.agent_id))
        if inner.type == "assistant" and message.usage and message.id and message.model != "<synthetic>":
            call = self._open_call(line.parent_tool_use_id)
            name = call.description if call else ""
            self.events.append(replace(self._launcher(call, at), thread=agent, default_name=name))
            inner.version, inner.git_branch = line.version, line.git_branch
            written_at = millis(inner.timestamp) if inner.timestamp else at
            if written_at not in self.file.plausible:
                written_at = at
            reply = Reply(inner, message, message.usage, written_at, 0, "", Setting(self.memory.setting.project), 0)
            key = message.id if inner.request_id else f"{message.id} at {written_at}"
            self.events += as_requests(key, reply, Maker(self.session, agent, self.file.first_read + COPIED))

    def _untimed(self, line: Line) -> None:
        memory = self.memory
        if is_typed_title(title := line.custom_title or line.ai_title or ""):
            self.events.append(Label(self.thread, self.session, withheld=clean(title)))
        elif title:
            self.events.append(
                Label(self.thread, self.session, clean(line.ai_title or ""), clean(line.custom_title or ""))
            )
        elif line.type == "relocated" and line.relocated_cwd and memory.setting.project:
            memory.setting = replace(memory.setting, project=project_of(line.relocated_cwd))
            self.events.append(Label(self.thread, project=memory.setting.project, at=memory.last_at))
        elif line.type == "cost-state" and line.total_cost is not None and self.is_main:
            self._total(line, nanos(line.total_cost))
        elif line.type == "assistant":
            self.skipped += 1

    def _total(self, line: Line, cost: int) -> None:
        # The line has no time. Its duration leaves out the gaps between runs, so both of these are lower bounds.
        duration = int(line.total_duration)
        at = max(self.memory.last_at, min(self.file.modified, line.start_time + duration))
        if at in self.file.plausible:
            total = SessionTotal(self.session, at, cost, line.start_time, FOREVER)
            if added := self.memory.totals.add(total, duration, self.memory.last_line):
                self.events.append(added)
            self.signs.append((line, at))
