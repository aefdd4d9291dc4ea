"""The fields of a transcript line that sidemeter uses. The decoder skips all others without building them."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from sidemeter.sources.outside_json import UNREADABLE, decode_json
from sidemeter.sources.values import Millis, SessionDollars, Tokens

_ABSENT = Raw()


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens | None = 0


class ServerTools(Struct, gc=False):
    web_search_requests: Annotated[int, Meta(ge=0, le=10_000)] | None = 0


class WireUsage(Struct, gc=False):
    input_tokens: Tokens | None = 0
    cache_creation_input_tokens: Tokens | None = 0
    cache_read_input_tokens: Tokens | None = 0
    output_tokens: Tokens | None = 0
    server_tool_use: ServerTools | None = None
    cache_creation: CacheWrites | None = None
    iterations: "list[WireUsage] | None" = None
    speed: str | None = None
    type: str | None = None
    model: str | None = None


class Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    text: Raw = _ABSENT
    input: Raw = _ABSENT


class Reason(Struct, gc=False):
    type: str = ""


class Diagnostics(Struct, gc=False):
    cache_miss_reason: Reason | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: Raw = _ABSENT
    """Few lines need it. See `content_of`."""
    stop_reason: str | None = None
    usage: WireUsage | None = None
    diagnostics: Diagnostics | None = None


class InstructionFile(Struct):
    path: str = ""
    content: str = ""


class Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    files: Raw = _ABSENT
    content: Raw = _ABSENT
    system_prompt: Raw = _ABSENT
    tools: Raw = _ABSENT
    added_blocks: Raw = _ABSENT


class CompactMetadata(Struct, rename="camel"):
    pre_tokens: Tokens = 0
    post_tokens: Tokens = 0


class TurnOrigin(Struct, gc=False):
    kind: str = ""


class ToolResult(Struct, rename="camel", gc=False):
    status: Any = None
    agent_id: Any = None
    background_task_id: Any = None
    teammate_id: Any = field(default=None, name="teammate_id")
    run_id: Any = None
    task_id: Any = None
    workflow_name: Any = None
    id: Any = None
    human_schedule: Any = None
    recurring: Any = None
    next_fire_at: Any = None
    scheduled_for: Any = None
    stopped: Any = None


class QuotaLimits(Struct, rename="camel", gc=False):
    resets_at: Any = None
    rate_limit_type: Any = None


class Line(Struct, rename="camel", gc=False):
    # The usual fields, in the order in which Claude Code writes them, which the decoder tries first.
    is_sidechain: bool = False
    agent_id: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    attachment: Attachment | None = None
    type: str = ""
    uuid: str | None = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    effort: str | int | None = None
    tool_use_result: ToolResult | str | list[Raw] | bool | float | None = None
    cwd: str | None = None
    session_id: str | None = None
    version: str | None = None

    first_session_id: str | None = field(default=None, name="session_id")
    """A fork rewrites `sessionId` in the lines that it copies, and leaves this."""
    request_session_id: str | None = None
    """Newer clients name here the session that a copied line came from."""
    subtype: str | None = None
    is_meta: bool = False
    is_compact_summary: bool = False
    origin: TurnOrigin | str | None = None
    turn_origin: str | None = None
    operation: str | None = None
    content: Any = None
    compact_metadata: CompactMetadata | None = None
    team_name: str | None = None
    agent_name: str | None = None
    task_id: Any = None
    task_kind: Any = None
    cron: Any = None
    is_api_error_message: bool = False
    api_error: Any = None
    api_error_status: Any = None
    error: Any = None
    quota_limits: QuotaLimits | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    total_cost: SessionDollars | None = field(default=None, name="totalCostUSD")
    start_time: Millis = 0
    total_duration: Annotated[float, Meta(ge=0, le=2**50)] = 0


_decoder = msgspec.json.Decoder(Line)
_decode_content = msgspec.json.Decoder(str | list[Block]).decode


def content_of(message: Message) -> str | list[Block] | None:
    """None where it is absent, or not understood."""
    try:
        content: str | list[Block] = _decode_content(message.content)
    except UNREADABLE:
        return None
    return content


def decode_lines(data: memoryview) -> tuple[list[Line], int]:
    """The readable lines, and how many were not."""
    try:
        return _decoder.decode_lines(data), 0
    except UNREADABLE:
        lines = [_decode_alone(line) for line in bytes(data).split(b"\n") if line.strip()]
        return [line for line in lines if line], lines.count(None)


def is_whole(line: bytes) -> bool:
    return line.rstrip().endswith(b"}") and _decode_alone(line) is not None


def _decode_alone(line: bytes) -> Line | None:
    try:
        return decode_json(line, Line)
    except UNREADABLE:
        return None
