"""What a transcript's messages say of its turns: who began one, and what the thread is doing now."""

from collections.abc import Iterable
from typing import Literal

from sidemeter.events import Origin, State
from sidemeter.sources.transcript_lines import Block, Line, Message, TurnOrigin, content_of

_ORIGINS: dict[str, Origin] = {
    "task-notification": "notification",
    "task_notification": "notification",
    "scheduled": "scheduled",
    "peer": "peer",
    "teammate": "teammate",
}
_LOCAL_COMMAND = ("<command-", "<local-command-", "/compact")

Input = Literal["result", "interruption", "prompt", "notice"]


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
    return "prompt", "teammate" if opening.startswith("<teammate-message") else _ORIGINS.get(named or "", "")


def last_state(signs: Iterable[tuple[Line, int]], tools: dict[str, str], is_main: bool) -> tuple[State, int] | None:
    """From lines and their times. `tools` are the calls in hand, by id, and are brought up to date."""
    found: tuple[State, int] | None = None
    for line, at in signs:
        if state := _state_after(line, tools, is_main):
            found = state, at
    return found


def _state_after(line: Line, tools: dict[str, str], is_main: bool) -> State | None:
    message = line.message
    at_rest: State = "waiting" if is_main else "finished"
    if not isinstance(message, Message):
        return "ended" if line.type == "cost-state" else at_rest if line.subtype == "turn_duration" else None
    content = content_of(message)
    blocks = content if isinstance(content, list) else []
    if line.type == "assistant":
        tools.update((block.id, block.name) for block in blocks if block.type == "tool_use")
        return "tool" if tools else "working" if message.stop_reason in (None, "tool_use", "pause_turn") else at_rest
    match classify(line, content)[0] if line.type == "user" else None:
        case "result":
            for block in blocks:
                tools.pop(block.tool_use_id, None)
            return "tool" if tools else "working"
        case "interruption":
            tools.clear()
            return "waiting" if is_main else "stopped"
        case "prompt":
            return "working"
    return None


def _opening(content: str | list[Block]) -> str:
    """Enough of a prompt to tell Claude Code's own notices from a person's words."""
    if isinstance(content, str):
        return content
    return bytes(content[0].text)[1:40].decode(errors="replace") if content else ""
