"""The fields of a transcript line that sidemeter uses. The decoder skips all others without building them."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field
from msgspec.structs import asdict

from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import Millis, SessionDollars, Tokens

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
    inference_geo: str | None = None
    type: str | None = None
    model: str | None = None


class Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    text: Raw = _ABSENT
    thinking: Raw = _ABSENT
    input: Raw = _ABSENT
    content: Raw = _ABSENT


class Reason(Struct, gc=False):
    type: str = ""


class Diagnostics(Struct, gc=False):
    cache_miss_reason: Reason | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    """None where it is absent, or not understood."""
    stop_reason: str | None = None
    usage: WireUsage | None = None
    diagnostics: Diagnostics | None = None


class _OddMessage(Message):
    content: Any = None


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
    added_names: Raw = _ABSENT
    names: Raw = _ABSENT
    hook_name: Any = None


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
    command_name: Any = None


class QuotaLimits(Struct, rename="camel", gc=False):
    resets_at: Any = None
    rate_limit_type: Any = None


class Progress(Struct, rename="camel", gc=False):
    type: Any = None
    agent_id: Any = None
    hook_name: Any = None
    message: Raw = _ABSENT


class Line(Struct, rename="camel", gc=False):
    # The usual fields, in the order in which Claude Code writes them, which the decoder tries first.
    parent_uuid: str | None = None
    is_sidechain: bool = False
    prompt_id: str | None = None
    agent_id: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    attachment: Attachment | None = None
    attribution_agent: str | None = None
    attribution_skill: str | None = None
    type: str = ""
    uuid: str | None = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    effort: str | int | None = None
    tool_use_result: ToolResult | str | list[Raw] | bool | float | None = None
    cwd: str | None = None
    session_id: str | None = None
    version: str | None = None
    git_branch: str | None = None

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
    logical_parent_uuid: str | None = None
    tool_denial_kind: Any = None
    relocated_cwd: str | None = None
    data: Progress | str | list[Raw] | bool | float | None = None
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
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


class _OddLine(Line):
    message: _OddMessage | str | None = None


def decode_line(text: bytes | memoryview) -> Line | None:
    """Content in a shape that is not understood does not cost a line its usage."""
    with suppress(*UNREADABLE):
        return decode_json(text, Line)
    with suppress(*UNREADABLE):
        line = decode_json(text, _OddLine)
        if line.message and not isinstance(line.message, str):
            line.message = Message(**asdict(line.message) | {"content": None})  # type: ignore[assignment]
        return line
    return None
