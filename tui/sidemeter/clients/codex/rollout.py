"""A Codex rollout: one thread's requests, turns and tool calls, what it is doing, and the plan's limits."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, convert, msgpack
from msgspec.structs import asdict, replace

from sidemeter.clients.codex.files import CODEX, ROLLOUT, thread_in
from sidemeter.clients.codex.heads import session_of
from sidemeter.clients.codex.limits import readings
from sidemeter.clients.codex.lines import (
    CallItem,
    Line,
    SessionMeta,
    SettingsApplied,
    TokenCount,
    TokenInfo,
    TurnEvent,
    Unread,
    Usage,
    UsageRecord,
    UsageSoFar,
    tier_name,
    time_in,
    type_of,
)
from sidemeter.clients.usage import split_prompt
from sidemeter.events import Activity, Awaited, Call, Compaction, Doing, Event, Label, Limit, ToolCall, Turn
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import UNREADABLE, decode_json, decode_lines
from sidemeter.ingest.projects import project_of
from sidemeter.ingest.values import clean, clean_word, model_name
from sidemeter.ledger.names import version_numbers
from sidemeter.request import COPIED, After, Request
from sidemeter.units import HOUR, SECOND, millis

_FIRST_WITH_RECORDS = (0, 160)
_CALLS_KEPT = 100
_LONGEST_COMPACTION_LAG = 5 * SECOND
_USUAL_TIERS = {"gpt-6-sol": "priority"}
_AWAITING: dict[str, Awaited] = {"wait_agent": "agent", "request_user_input": "user"}


class _Memory(Struct):
    """What earlier lines of the file established."""

    thread: str = ""
    session: str = ""
    ancestor: str = ""
    """The first thread whose history this one may repeat; or else itself."""
    own_from: int = 0
    """The ordinal of its first line that is not its parent's."""
    is_replaying: bool = False
    claim: int = 0
    project: str = ""
    branch: str = ""
    version: str = ""
    model: str = ""
    tier: str | None = None
    """Some clients do not write it in a thread's first turn."""
    effort: str = ""
    turn: str = ""
    has_turn_ids: bool = False
    has_records: bool = False
    so_far: UsageSoFar = UsageSoFar()
    asked_at: int = 0
    after: After = ""
    last: Request | None = None
    doing: Activity | None = None
    calls: dict[str, ToolCall] = {}
    """Those that lack their result, or their request, which is written after them."""
    commands: dict[str, int] = {}
    percents: dict[str, float] = {}


def parse_rollout(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    lines, unreadable = decode_lines(data, Line)
    reading = _Reading(file, msgpack.decode(memory, type=_Memory) if memory else _Memory())
    unreadable += reading.read(lines)
    return Parsed(reading.finish(), msgpack.encode(reading.memory), unreadable)


def parse_compressed(file: SourceFile, data: memoryview, _: bytes) -> Parsed:
    from cramjam import DecompressionError, zstd

    try:
        return parse_rollout(file, memoryview(zstd.decompress(data)), b"")._replace(memory=b"")
    except DecompressionError:
        return Parsed([], problem="it is not whole zstd")


class _Reading:
    def __init__(self, file: SourceFile, memory: _Memory) -> None:
        self.file, self.memory = file, memory
        self.events: list[Event] = []
        self._unanswered: dict[str, CallItem] = {}
        self._limits: dict[str, Limit] = {}
        self._readers: dict[str, tuple[type[Struct], Callable[[Any, int], None]]] = {
            "session_meta": (SessionMeta, self._begin),
            "turn_context": (TurnEvent, self._turn_context),
            "thread_settings_applied": (SettingsApplied, self._settings),
            "task_started": (TurnEvent, self._turn_started),
            "task_complete": (TurnEvent, self._turn_ended),
            "turn_aborted": (TurnEvent, self._turn_aborted),
            "user_message": (Unread, self._prompt),
            "token_usage_record": (UsageRecord, self._usage_record),
            "token_count": (TokenCount, self._token_count),
            "compacted": (Unread, self._compacted),
            **dict.fromkeys(("function_call", "custom_tool_call"), (CallItem, self._call)),
            **dict.fromkeys(("function_call_output", "custom_tool_call_output"), (CallItem, self._result)),
        }

    def read(self, lines: list[Line]) -> int:
        """Returns how many lines of a known type made no sense."""
        memory, plausible, skipped = self.memory, self.file.plausible, 0
        for line in lines:
            if line.ordinal is not None and line.ordinal < memory.own_from:
                continue
            try:
                if line.timestamp and (reader := self._readers.get(type_of(line))):
                    if (at := millis(line.timestamp)) not in plausible:
                        raise ValueError
                    if not memory.thread and line.type != "session_meta":
                        self._begin(SessionMeta(thread_in(self.file.path)), at)
                    shape, read = reader
                    read(decode_json(memoryview(line.payload), shape), at)
            except UNREADABLE:
                skipped += 1
        return skipped

    def finish(self) -> list[Event]:
        memory = self.memory
        memory.calls = dict(list(memory.calls.items())[-_CALLS_KEPT:])
        commands = memory.commands | {key: item.command() for key, item in self._unanswered.items()}
        running = [call for call in memory.calls.values() if not call.outcome]
        memory.commands = {call.id: commands.get(call.id, 0) for call in running}
        self.events += [call for call in running if call.request]
        if doing := memory.doing:
            if running and doing.state == "working":
                calls = tuple(_as_open(call, memory.commands[call.id]) for call in running)
                doing = replace(doing, state="tool", detail=calls[0].tool, calls=calls)
            self.events.append(doing)
        return [*self.events, *self._limits.values()]

    def _begin(self, meta: SessionMeta, at: int) -> None:
        memory = self.memory
        if memory.thread:  # a fork repeats those of its ancestors, the oldest last
            memory.ancestor = clean(meta.id) if meta.id != memory.thread else memory.ancestor
            return
        memory.thread, memory.session = clean(meta.id) or "unknown", session_of(self.file.account, meta) or "unknown"
        memory.ancestor = clean(meta.forked_from_id or "") or meta.parent or memory.thread
        memory.own_from = meta.subagent_history_start_ordinal or 0
        memory.claim = min(time_in(memory.thread), at) or at
        memory.project, memory.version = project_of(meta.cwd or ""), clean(meta.cli_version or "")
        memory.branch = clean((meta.git and meta.git.branch) or "")
        memory.has_records = version_numbers(memory.version) >= _FIRST_WITH_RECORDS
        label = Label(memory.session, memory.session, account=self.file.account, client=CODEX)
        if memory.thread != memory.session:
            self.events.append(replace(label, project=memory.project))
            parent = meta.parent if meta.parent != memory.session else ""
            label = replace(
                label, thread=memory.thread, name=meta.name, parent=parent, agent_type=meta.role or "default"
            )
        self.events.append(replace(label, project=memory.project, at=at))

    def _enter_turn(self, event: TurnEvent) -> None:
        """Older clients replay a parent's lines unmarked. A turn that is older than this thread is such a one."""
        memory = self.memory
        if began := time_in(event.turn_id or ""):
            memory.has_turn_ids, memory.turn = True, clean(event.root_turn_id or event.turn_id or "")
            memory.is_replaying = memory.ancestor != memory.thread and began < time_in(memory.thread)

    def _turn_context(self, event: TurnEvent, _: int) -> None:
        self._enter_turn(event)
        self.memory.model, self.memory.effort = event.model or self.memory.model, clean_word(str(event.effort or ""))

    def _settings(self, applied: SettingsApplied, _: int) -> None:
        self.memory.model = applied.thread_settings.model or self.memory.model
        self.memory.tier = tier_name(applied.thread_settings.service_tier)

    def _turn_started(self, event: TurnEvent, at: int) -> None:
        self._enter_turn(event)
        memory = self.memory
        if memory.is_replaying:
            return
        self._now("working", at)
        memory.asked_at = at
        if memory.thread != memory.session:
            self.events.append(Label(memory.thread, turn=clean(event.root_turn_id or ""), turn_at=at))
        elif memory.has_turn_ids:
            trigger = event.turn_attribution.get("turn_trigger") if isinstance(event.turn_attribution, dict) else None
            self.events.append(Turn(memory.turn, at, "" if trigger in (None, "user") else None))

    def _prompt(self, _: Unread, at: int) -> None:
        """For a client that gives its turns no ids."""
        memory = self.memory
        if not memory.has_turn_ids:
            memory.turn, memory.asked_at = f"{at} {memory.thread}", at
            self.events.append(Turn(memory.turn, at, ""))

    def _turn_ended(self, event: TurnEvent, at: int) -> None:
        reason = event.error.get("codex_error_info") if isinstance(event.error, dict) else None
        if reason == "usage_limit_exceeded":
            self._end_turn("limited", "limited", at)
        elif event.error:
            self._end_turn("failed", "failed", at, clean(reason).replace("_", " ") if isinstance(reason, str) else "")
        else:
            self._end_turn("waiting", "finished", at)

    def _turn_aborted(self, _: TurnEvent, at: int) -> None:
        self._end_turn("waiting", "stopped", at)

    def _end_turn(self, as_session: Doing, as_agent: Doing, at: int, detail: str = "") -> None:
        memory = self.memory
        self.events += [call for call in memory.calls.values() if call.request]
        memory.calls = {}
        self._now(as_session if memory.thread == memory.session else as_agent, at, detail)

    def _now(self, state: Doing, at: int, detail: str = "") -> None:
        if not self.memory.is_replaying:
            self.memory.doing = Activity(self.memory.thread, at, state, detail)

    def _call(self, item: CallItem, at: int) -> None:
        memory = self.memory
        if item.call_id and not memory.is_replaying:
            namespace = (item.namespace or "").removesuffix("__")
            server = f"{namespace}__" if namespace.startswith("mcp__") else ""
            key = clean(item.call_id)
            memory.calls[key] = ToolCall(memory.thread, at, key, "", clean_word(server + (item.name or "")))
            self._unanswered[key] = item
            self._now("working", at)

    def _result(self, item: CallItem, at: int) -> None:
        memory, key = self.memory, clean(item.call_id or "")
        if call := memory.calls.pop(key, None):
            self._unanswered.pop(key, None)
            call = replace(call, outcome="ok", result_bytes=len(item.output))
            if call.request:
                self.events.append(call)
                memory.asked_at = at
            else:
                memory.calls[key] = call
            self._now("working", at)

    def _usage_record(self, record: UsageRecord, at: int) -> None:
        memory, key = self.memory, clean(record.response_id)
        memory.has_records, memory.model = True, record.model or memory.model
        request = self._request(key, record.usage, at)
        if record.thread_id in (None, memory.thread):
            self._add(replace(request, request_id=key))
        elif not memory.is_replaying:  # made for this thread, outside its conversation
            thread, claim = clean(record.thread_id or ""), request.claim + COPIED
            self.events.append(replace(request, request_id=key, thread=thread, kind="side", claim=claim))

    def _token_count(self, count: TokenCount, at: int) -> None:
        memory = self.memory
        if count.info and not memory.has_records:
            self._usage_from_totals(count.info, at)
        if count.rate_limits and not memory.is_replaying:
            # This line waits for the tool to end, so what it says is as old as the request.
            for limit in readings(count.rate_limits, memory.last.at if memory.last else at, self.file.account):
                if memory.percents.get(limit.window) == limit.percent:
                    self._limits[limit.window] = limit
                else:
                    memory.percents[limit.window] = limit.percent
                    self.events += [*filter(None, [self._limits.pop(limit.window, None)]), limit]

    def _usage_from_totals(self, info: TokenInfo, at: int) -> None:
        """For an older client. It repeats this line, so only one that moves the totals is a request."""
        memory, total, before = self.memory, info.total_token_usage, self.memory.so_far
        if total == before:
            return
        memory.so_far = total or before
        usage = info.last_token_usage or _increase(before, memory.so_far)
        if (usage.input_tokens or usage.output_tokens) and not memory.is_replaying:
            # With no turn ids to show what is replayed, a copy gets its original's key, and the older file wins.
            owner = memory.thread if memory.has_turn_ids else memory.ancestor
            position = f"{total.input_tokens} {total.output_tokens}" if total else str(at)
            # This line waits for the reply's tools to end. The reply itself ended with its last call.
            ended = max((call.at for call in memory.calls.values() if not call.request), default=at)
            self._add(self._request(f"{owner} {position} {usage.input_tokens} {usage.output_tokens}", usage, ended))
            memory.asked_at = at

    def _request(self, key: str, usage: Usage, at: int) -> Request:
        memory, duration = self.memory, at - self.memory.asked_at
        return Request(
            "transcript",
            key,
            "",
            memory.session,
            memory.thread,
            at,
            "main" if memory.thread == memory.session else "agent",
            model_name(memory.model),
            *split_prompt(
                usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, usage.cache_write_input_tokens
            ),
            duration=duration if 0 < duration < HOUR else 0,
            version=memory.version,
            effort=memory.effort,
            claim=memory.claim,
            reader=ROLLOUT.version,
            project=memory.project,
            branch=memory.branch,
            turn=memory.turn,
            client=CODEX,
            tier=_USUAL_TIERS.get(memory.model, "") if memory.tier is None else memory.tier,
            after=memory.after,
        )

    def _add(self, request: Request) -> None:
        memory = self.memory
        self.events.append(request)
        memory.last, memory.after = request, ""
        calls = [call if call.request else replace(call, request=request.key) for call in memory.calls.values()]
        self.events += [call for call in calls if call.outcome]
        memory.calls = {call.id: call for call in calls if not call.outcome}

    def _compacted(self, _: Unread, at: int) -> None:
        """Its own request is the record just before it. Older clients write none."""
        memory, last = self.memory, self.memory.last
        memory.after = "compaction"
        if not memory.is_replaying:
            self.events.append(Compaction(memory.thread, at, last.prompt if last else 0, 0))
            if last and last.request_id and 0 <= at - last.at < _LONGEST_COMPACTION_LAG:
                self.events.append(replace(last, kind="compaction"))


def _as_open(call: ToolCall, command: int) -> Call:
    return Call(call.id, call.name, call.at, command, awaits=_AWAITING.get(call.name, ""))


def _increase(before: UsageSoFar, total: UsageSoFar) -> Usage:
    """After a reset, the new total is all new."""
    was = asdict(before if total.input_tokens >= before.input_tokens else UsageSoFar())
    return convert({name: max(0, count - was[name]) for name, count in asdict(total).items()}, Usage)
