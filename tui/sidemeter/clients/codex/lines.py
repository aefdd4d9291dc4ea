"""The fields of a rollout's lines that sidemeter uses. A payload is decoded only once its type is known to matter."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import Millis, Tokens, clean, command_checksum

Total = Annotated[int, Meta(ge=0, le=2**50)]

_ABSENT = Raw()
_LEADING_TYPE = re.compile(rb'\{\s*"type":\s*"(\w+)"')
_COMMAND = re.compile(r'\b(?:cmd|command)"?\s*:\s*(?:\[\s*"\w+",\s*"-\w+",\s*)?("(?:[^"\\]|\\.)*")')
_TIMED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")


class Line(Struct, gc=False):
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    ordinal: int | None = None
    type: str = ""
    payload: Raw = _ABSENT


class _Typed(Struct):
    type: Any = ""


class Unread(Struct):
    """For a line that says enough by its type."""


class Git(Struct):
    branch: str | None = None


class SessionMeta(Struct):
    id: str
    session_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    cwd: str | None = None
    originator: str | None = None
    cli_version: str | None = None
    source: Any = None
    agent_path: str | None = None
    agent_nickname: str | None = None
    agent_role: str | None = None
    subagent_history_start_ordinal: int | None = None
    git: Git | None = None

    @property
    def parent(self) -> str:
        return clean(self.parent_thread_id or str(self._spawn.get("parent_thread_id") or ""))

    @property
    def role(self) -> str:
        """What kind of agent it is, such as `review`; nothing for a session or a plain agent."""
        kind = self.source.get("subagent") if isinstance(self.source, dict) else None
        if isinstance(kind, dict):
            kind = kind.get("other") or self.agent_role or self._spawn.get("agent_role")
        return clean(kind) if isinstance(kind, str) else ""

    @property
    def name(self) -> str:
        return clean((self.agent_path or "").rpartition("/")[2] or self.agent_nickname or self.role)

    @property
    def _spawn(self) -> dict[str, Any]:
        with suppress(TypeError, KeyError, ValueError):
            return dict(self.source["subagent"]["thread_spawn"])
        return {}


class TurnEvent(Struct):
    """Of `turn_context`, and of the events that begin and end a turn."""

    turn_id: str | None = None
    root_turn_id: str | None = None
    model: str | None = None
    effort: Any = None
    turn_attribution: Any = None
    error: Any = None


class ThreadSettings(Struct):
    model: str | None = None
    service_tier: str | None = None


class SettingsApplied(Struct):
    thread_settings: ThreadSettings


class Usage(Struct, gc=False):
    """Its input includes the cache's reads and writes, and its output the reasoning."""

    input_tokens: Tokens = 0
    cached_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    output_tokens: Tokens = 0


class UsageSoFar(Struct, frozen=True, gc=False):
    input_tokens: Total = 0
    cached_input_tokens: Total = 0
    cache_write_input_tokens: Total = 0
    output_tokens: Total = 0


class UsageRecord(Struct, gc=False):
    response_id: Annotated[str, Meta(min_length=1, max_length=200)]
    usage: Usage
    thread_id: str | None = None
    model: str | None = None


class TokenInfo(Struct, gc=False):
    total_token_usage: UsageSoFar | None = None
    last_token_usage: Usage | None = None


class LimitWindow(Struct, gc=False):
    used_percent: Annotated[float, Meta(ge=0, le=10_000)]
    window_minutes: Tokens | None = None
    resets_at: Millis | str | None = None
    """In seconds."""
    resets_in_seconds: Tokens | None = None


class RateLimits(Struct, gc=False):
    limit_id: str | None = None
    primary: LimitWindow | None = None
    secondary: LimitWindow | None = None


class TokenCount(Struct, gc=False):
    info: TokenInfo | None = None
    rate_limits: RateLimits | None = None


class CallItem(Struct, gc=False):
    """A tool call, or its result."""

    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Raw = _ABSENT
    input: Raw = _ABSENT
    output: Raw = _ABSENT

    def command(self) -> int:
        """The checksum of the first shell command in its arguments or its code; zero if it has none."""
        with suppress(*UNREADABLE):
            if found := _COMMAND.search(decode_json(memoryview(self.arguments or self.input), str)):
                return command_checksum(decode_json(found[1].encode(), str))
        return 0


def type_of(line: Line) -> str:
    """Events and items have their own type within the payload, where it comes first."""
    if line.type not in ("event_msg", "response_item"):
        return line.type
    leading = _LEADING_TYPE.match(line.payload)
    return leading[1].decode() if leading else str(decode_json(memoryview(line.payload), _Typed).type)


def tier_name(written: str | None) -> str:
    """Nothing for the usual one."""
    return {"default": "", "auto": "", "fast": "priority"}.get(written or "", clean(written or "", 20))


def time_in(key: str) -> int:
    """When an id was made; zero unless it is a UUID of version 7."""
    found = _TIMED_ID.match(key)
    return int(found[1] + found[2], 16) if found else 0
