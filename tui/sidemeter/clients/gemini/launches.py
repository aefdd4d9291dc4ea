"""Who a subagent is. Its own file does not say, and its parent's names it only once its whole batch has ended."""

from contextlib import suppress
from pathlib import Path

from sidemeter.clients.gemini.files import main_files
from sidemeter.clients.gemini.lines import Line, ToolUse
from sidemeter.events import Label
from sidemeter.ingest.outside_json import decode_lines
from sidemeter.ingest.values import clean
from sidemeter.units import millis

LAUNCH = "invoke_agent"


def launched(agent: str, call: ToolUse, turn: str, at: int) -> Label:
    name = clean(str(call.arguments.agent_name or ""))
    return Label(agent, name=name, agent_type=name, turn=turn, turn_at=at)


def find_launch(chats: str, session: str, agent: str, prompt: str, began: int) -> list[Label]:
    """By its prompt. Agents of different names that were given the same one together cannot be told apart."""
    found: list[Label] = []
    for line, turn, at in _replies(chats, session):
        calls = [call for call in line.tool_calls or () if call.name == LAUNCH and call.arguments.prompt == prompt]
        if calls and at <= began:
            found = [launched(agent, call, turn, at) for call in calls]
    return found[:1] if len({label.name for label in found}) == 1 else []


def _replies(chats: str, session: str) -> list[tuple[Line, str, int]]:
    """Those that call tools, each with its turn and its time."""
    replies, turn = [], ""
    for path in main_files(chats, session):
        with suppress(OSError):
            for line in decode_lines(memoryview(Path(path).read_bytes()), Line)[0]:
                if line.is_prompt:
                    turn = clean(line.id)
                elif line.tool_calls and line.timestamp:
                    replies.append((line, turn, millis(line.timestamp)))
    return replies
