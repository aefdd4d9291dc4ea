"""The fields of a chat file that sidemeter uses."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import Tokens

Time = Annotated[datetime, Meta(tz=True)]

_ABSENT = Raw()


class Usage(Struct, gc=False):
    """`input` includes what was `cached`. `output` leaves out the `thoughts`, and `input` a `tool`'s own prompt."""

    input: Tokens | None = 0
    output: Tokens | None = 0
    cached: Tokens | None = 0
    thoughts: Tokens | None = 0
    tool: Tokens | None = 0


class Arguments(Struct):
    command: Any = None
    agent_name: Any = None
    prompt: Any = None


class ToolUse(Struct, rename="camel"):
    id: str = ""
    name: str = ""
    status: str = ""
    timestamp: Time | None = None
    args: Raw = _ABSENT
    result: Raw = _ABSENT
    agent_id: str | None = None

    @property
    def arguments(self) -> Arguments:
        with suppress(*UNREADABLE):
            return decode_json(memoryview(self.args), Arguments)
        return Arguments()


class _Part(Struct, rename="camel"):
    text: Any = None


class Patch(Struct, rename="camel"):
    remove_ids: Raw = _ABSENT


class Line(Struct, rename="camel"):
    """A message, the file's heading, or a change to that. An older client's whole file is one heading."""

    id: str = ""
    timestamp: Time | None = None
    type: str = ""
    content: Raw = _ABSENT
    tokens: Usage | None = None
    model: str | None = None
    tool_calls: list[ToolUse] | None = None

    session_id: str = ""
    start_time: Time | None = None
    summary: Any = None
    messages: "list[Line] | None" = None
    changes: "Line | None" = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: Any = field(default=None, name="$rewindTo")

    @property
    def text(self) -> str:
        """Nothing for the results of tools."""
        with suppress(*UNREADABLE):
            content: str | list[_Part] = decode_json(memoryview(self.content), str | list[_Part])  # type: ignore[arg-type]
            return content if isinstance(content, str) else "".join(str(part.text or "") for part in content)
        return ""

    @property
    def is_prompt(self) -> bool:
        """Gemini CLI adds messages of its own in the user's name."""
        text = self.text if self.type == "user" and b'"functionResponse"' not in bytes(self.content)[:40] else ""
        return bool(text) and not text.startswith(("<session_context>", "<state_snapshot>"))
