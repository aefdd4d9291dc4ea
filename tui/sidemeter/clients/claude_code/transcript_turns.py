"""What a transcript's messages say of its turns: who began one, and what the thread is doing now."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from sidemeter.clients.claude_code.agent_files import VERDICTS
from sidemeter.clients.claude_code.tools import LAUNCHES, QUESTIONS
from sidemeter.clients.claude_code.transcript_lines import Block, Line, Message, TurnOrigin
from sidemeter.events import Activity, Call, Doing, Limit, LimitHit
from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import clean, clean_word, command_checksum
from sidemeter.ledger.names import unlabelled
from sidemeter.request import Origin
from sidemeter.units import DAY, SECOND

_ORIGINS: dict[str, Origin] = {
    "task-notification": "notification",
    "task_notification": "notification",
    "scheduled": "scheduled",
    "peer": "peer",
    "teammate": "teammate",
}
_LOCAL_COMMAND = ("<command-name>", "<local-command-", "/compact")

_WILL_CONTINUE = ("set to continue automatically", "continuing automatically")
LIMIT_NOTICES = ("Usage limit", "Automatic continue")
_FARTHEST_RESET = 40 * DAY
_NOTIFICATION = re.compile(
    r"<task-notification>\s*<task-id>(a[\w-]{1,99})</task-id>.{0,2000}?<status>(\w+)</status>\s*(?:<summary>(.*?)</summary>)?",
    re.DOTALL,
)

Input = Literal["result", "interruption", "prompt", "notice"]


class _ToolInput(Struct):
    command: Any = None
    cron: Any = None
    description: Any = None
    subagent_type: Any = None


def classify(line: Line, content: str | list[Block] | None) -> tuple[Input, Origin]:
    """What a user line is. Only a prompt has an origin."""
    if content is None:
        return "notice", ""
    if isinstance(content, list) and content and content[0].type == "tool_result":
        return "result", ""
    opening = _opening(content)
    named = line.turn_origin or (line.origin.kind if isinstance(line.origin, TurnOrigin) else line.origin)
    if opening.startswith("[Request interrupted"):
        return "interruption", ""
    if not named and (line.is_meta or line.is_compact_summary or opening.startswith(_LOCAL_COMMAND)):
        return "notice", ""
    if not named and any(text.startswith("<teammate-message") for text in opening.split("\n", 2)[:2]):
        return "prompt", "teammate"
    return "prompt", _ORIGINS.get(named or "", "")


def after_lines(doing: Activity, signs: Iterable[tuple[Line, int]], is_main: bool) -> Activity:
    """What a thread is doing once these lines, with their times, are written."""
    for line, at in signs:
        doing = _after_line(doing, line, at, is_main)
    return doing


def notified_activity(text: str, at: int) -> list[Activity]:
    """Claude Code's word to a parent on how its agent's run ended."""
    notification = _NOTIFICATION.match(text)
    if not (notification and (state := VERDICTS.get(notification[2]))):
        return []
    parked = (notification[3] or "").endswith("waiting on its own background work")
    return [Activity(unlabelled(notification[1]), at, "parked" if parked else state, verdict=True)]


def limit_hits(thread: str, account: str, error: Line, message: Message, at: int) -> list[LimitHit | Limit]:
    """A refusal that names its window is a reading of it too."""
    after = _after_error(thread, error, _opening(message.content or ""), at)
    if after.state != "limited":
        return []
    hit = LimitHit(thread, at, after.detail, after.resets, account)
    return [hit, Limit(hit.window, at, 100, hit.resets, account)] if hit.window and hit.resets else [hit]


def _after_line(doing: Activity, line: Line, at: int, is_main: bool) -> Activity:
    def now(state: Doing, calls: tuple[Call, ...] = ()) -> Activity:
        if calls:
            return Activity(doing.thread, at, "tool", calls[0].tool, calls=calls)
        return Activity(doing.thread, at, state)

    message = line.message
    at_rest: Doing = "waiting" if is_main else "finished"
    if line.type == "cost-state":
        return now("ended")
    if line.subtype == "turn_duration":
        return doing if doing.state in ("limited", "failed") else now(at_rest)
    if not isinstance(message, Message):  # a notice about carrying on after a limit
        continues = any(words in str(line.content).lower() for words in _WILL_CONTINUE)
        return replace(doing, continues=continues) if doing.state == "limited" else doing
    content = message.content
    blocks = content if isinstance(content, list) else []
    if line.is_api_error_message:
        return _after_error(doing.thread, line, _opening(content or ""), at)
    if line.type == "assistant":
        known = {call.id for call in doing.calls}
        calls = [_call(block, at) for block in blocks if block.type == "tool_use" and block.id not in known]
        goes_on = message.stop_reason in (None, "tool_use", "pause_turn")
        return now("working" if goes_on else at_rest, (*doing.calls, *calls))
    match classify(line, content)[0] if line.type == "user" else None:
        case "result":
            answered = {block.tool_use_id for block in blocks}
            return now("working", tuple(call for call in doing.calls if call.id not in answered))
        case "interruption":
            return now("waiting" if is_main else "stopped")
        case "prompt":
            return now("working")
    return doing


def _call(block: Block, at: int) -> Call:
    given = _ToolInput()
    with suppress(*UNREADABLE):
        given = decode_json(memoryview(block.input), _ToolInput)
    command = command_checksum(given.command) if isinstance(given.command, str) else 0
    cron = clean(str(given.cron)) if block.name == "CronCreate" else ""
    launched = (given.description, given.subagent_type) if block.name in LAUNCHES else ("", "")
    description, agent_type = (clean(each) if isinstance(each, str) else "" for each in launched)
    call = Call(block.id, clean_word(block.name), at, command, cron, description, agent_type)
    if block.name in QUESTIONS:
        return replace(call, awaits="user")
    return replace(call, awaits="agent") if block.name in LAUNCHES else call


def _after_error(thread: str, line: Line, text: str, at: int) -> Activity:
    """Older clients mark a plan's limit only as a rate limit, which they word themselves."""
    if line.api_error == "usage_limit_reached" or (line.error == "rate_limit" and not text.startswith("API Error")):
        window, resets = "", None
        if quota := line.quota_limits:
            window = clean(str(quota.rate_limit_type or ""), 20)
            if isinstance(quota.resets_at, int) and 0 < quota.resets_at * SECOND - at < _FARTHEST_RESET:
                resets = quota.resets_at * SECOND
        return Activity(thread, at, "limited", window, resets=resets)
    status = f" {line.api_error_status}" if isinstance(line.api_error_status, int) else ""
    cause = line.error if isinstance(line.error, str) and line.error.isidentifier() else "unknown"
    return Activity(thread, at, "failed", clean(f"API error{status} ({cause.replace('_', ' ')})", 60))


def _opening(content: str | list[Block]) -> str:
    """Enough of a prompt to tell Claude Code's own notices from a person's words."""
    if isinstance(content, str):
        return content[:100]
    return bytes(content[0].text)[1:100].decode(errors="replace").replace("\\n", "\n") if content else ""
