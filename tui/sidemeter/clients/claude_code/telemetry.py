"""Claude Code's log events as sidemeter's events."""

from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from sidemeter.events import Decision, Event, Finish, Label, Turn
from sidemeter.ingest.otlp.records import Record, Translator
from sidemeter.ingest.values import MOST_DOLLARS, Tokens, clean, clean_word, model_name
from sidemeter.request import UNATTRIBUTED, Kind, Request
from sidemeter.units import DAY, nanos

_Id = Annotated[str, Meta(max_length=200)]
_SERVICES = ("claude-code", "cowork")
_EVENTS = ("api_request", "subagent_completed", "tool_decision")
_NO_SESSION = "unknown"


class _Attributes(Struct, gc=False):
    sequence: Any = field(default="", name="event.sequence")
    session: _Id = field(default="", name="session.id")
    agent_type: Any = field(default="", name="agent.name")
    prompt_id: Any = field(default="", name="prompt.id")
    skill: Any = field(default="", name="skill.name")
    agent_id: _Id = ""
    parent_agent_id: _Id = ""
    request_id: _Id = ""
    tool_use_id: _Id = ""
    model: str = ""
    query_source: str = ""
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_creation_tokens: Tokens = 0
    cache_creation_5m_tokens: Tokens = 0
    cache_creation_1h_tokens: Tokens = 0
    cost_usd: Any = None
    cost_usd_micros: Any = None
    duration_ms: Any = 0
    speed: Any = ""
    effort: Any = ""
    cache_outcome: Any = ""
    cache_miss_cause: Any = ""


def _takes(record: Record) -> bool:
    attributes, name = record.attributes, record.name
    # The service can be renamed with OTEL_SERVICE_NAME; no other program has these two attributes together.
    is_ours = ("query_source" in attributes and "cost_usd" in attributes) or record.service.startswith(_SERVICES)
    return (is_ours or name.startswith("claude_code.")) and name.removeprefix("claude_code.") in _EVENTS


def _events_of(record: Record, at: int) -> list[Event]:
    found, name = msgspec.convert(record.attributes, _Attributes, strict=False), record.name
    if name.endswith("tool_decision"):
        return [Decision(clean_word(found.session), at, clean(found.tool_use_id))]
    if name.endswith("subagent_completed"):
        return [Finish(clean_word(found.agent_id), at)] if found.agent_id else []
    request = _request(found, at, record)
    events: list[Event] = [request]
    if request.turn:
        events.append(Turn(request.turn, request.started, None))
    if found.agent_id:
        events.append(_agent_label(found, request))
    return events


TRANSLATOR = Translator(frozenset(_Attributes.__struct_encode_fields__), _takes, _events_of)


def _agent_label(found: _Attributes, request: Request) -> Label:
    return Label(
        request.thread,
        parent=clean_word(found.parent_agent_id),
        reported_type=clean_word(str(found.agent_type)),
        turn=request.turn,
        turn_at=request.at,
    )


def _request(found: _Attributes, at: int, record: Record) -> Request:
    session = clean_word(found.session) or _NO_SESSION
    kind = _kind(found.query_source, bool(found.agent_id or found.agent_type))
    thread = clean_word(found.agent_id) if found.agent_id else session
    if kind in ("agent", "summary") and not found.agent_id:
        thread = session + UNATTRIBUTED
    write = found.cache_creation_tokens
    prompt = found.input_tokens + found.cache_read_tokens + write
    return Request(
        "otlp",
        found.request_id or f"{session} {at} {clean_word(str(found.sequence))} {prompt} {found.output_tokens}",
        found.request_id,
        session,
        thread,
        at,
        kind,
        model_name(found.model),
        input=found.input_tokens,
        output=found.output_tokens,
        read=found.cache_read_tokens,
        write=write,
        write_1h=min(write, found.cache_creation_1h_tokens),
        duration=int(_number(found.duration_ms, DAY) or 0),
        # The desktop app reports its own version here, not the client's.
        version=clean_word(record.version) if record.service == "claude-code" else "",
        effort=clean_word(str(found.effort)),
        skill=clean_word(str(found.skill)),
        turn=clean_word(str(found.prompt_id)),
        fast=found.speed == "fast",
        after="compaction" if found.cache_outcome == "expected" else "",
        client_cause=clean_word(str(found.cache_miss_cause or "")),
        reported_cost=_cost(found),
        lifetime_known=bool(found.cache_creation_5m_tokens or found.cache_creation_1h_tokens),
    )


@lru_cache(maxsize=256)
def _kind(query_source: str, from_agent: bool) -> Kind:
    if query_source == "agent_summary":
        return "summary"
    if query_source.startswith("agent:"):
        return "agent"
    if not query_source or query_source.startswith(("repl_main_thread", "sdk")):
        return "agent" if from_agent and not query_source else "main"
    return "compaction" if "compact" in query_source else "side"


def _cost(found: _Attributes) -> int | None:
    """The dollar figure is the finer of the two. With neither, the ledger prices the tokens."""
    if (dollars := _number(found.cost_usd, MOST_DOLLARS)) is not None:
        return nanos(dollars)
    micros = _number(found.cost_usd_micros, MOST_DOLLARS * 10**6)
    return None if micros is None else round(micros * 1000)


def _number(value: Any, most: int) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= most else None
