"""A transcript's replies as requests."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sidemeter.clients.claude_code.files import TRANSCRIPT
from sidemeter.clients.claude_code.transcript_lines import Line, Message, WireUsage
from sidemeter.ingest.values import clean_word, model_name
from sidemeter.ledger.causes import NO_EVIDENCE
from sidemeter.request import COPIED, IN_A_SUBAGENT, PERHAPS_COPIED, UNATTRIBUTED, After, Origin, Parent, Request, Usage
from sidemeter.units import HOUR, millis

_NO_BRANCH = "HEAD"
_BYTES_A_TOKEN_AT_MOST, _BYTES_UNACCOUNTED = 20, 200


class Setting(Struct, frozen=True):
    """What the lines before a reply established."""

    project: str = ""
    branch: str = ""
    """Only where the lines' own is not the true one."""
    turn: str = ""
    origin: Origin = ""


class Reply(Struct, gc=False):
    """One reply is written as several lines. This is the one with the fullest usage."""

    line: Line
    message: Message
    usage: WireUsage
    at: int
    asked_at: int
    after: After
    setting: Setting
    size: int
    """Of its content so far, in bytes, while it has no stop reason."""
    parent: Parent | None = None


class Maker(NamedTuple):
    """The file that a reply is in."""

    session: str
    agent: str
    """Empty for a main thread's."""
    claim: int
    is_fork: bool = False


def prompt_size(usage: WireUsage) -> int:
    return (usage.input_tokens or 0) + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)


def thread_of(line: Line, session: str, agent: str) -> str:
    """`session` and `agent` are the file's. Old clients wrote an agent's lines in its session's file."""
    if agent:
        return agent
    session = clean_word(line.session_id) if line.session_id else session
    return clean_word(line.agent_id or session + UNATTRIBUTED) if line.is_sidechain else session


def as_parent(line: Line) -> Parent | None:
    message = line.message
    if not (isinstance(message, Message) and message.usage and line.timestamp):
        return None
    reply = Reply(line, message, message.usage, millis(line.timestamp), 0, "", Setting(), 0)
    return as_requests(message.id or "", reply, Maker("", "", 0))[0].as_parent()


def as_requests(key: str, reply: Reply, maker: Maker) -> list[Request]:
    """The request, and then its side passes."""
    line, message, wire, setting = reply.line, reply.message, reply.usage, reply.setting
    session = clean_word(line.session_id) if line.session_id else maker.session
    thread = thread_of(line, session, maker.agent)
    reason = message.diagnostics and message.diagnostics.cache_miss_reason
    output, write = wire.output_tokens or 0, wire.cache_creation_input_tokens or 0
    duration = reply.at - reply.asked_at
    request = Request(
        "transcript",
        key,
        line.request_id or "",
        session,
        thread,
        reply.at,
        "main" if thread == session else "agent",
        model_name(message.model or ""),
        wire.input_tokens or 0,
        output,
        wire.cache_read_input_tokens or 0,
        write,
        _write_1h(wire, write),
        duration=duration if 0 < duration < HOUR else 0,
        version=clean_word(line.version or ""),
        effort=clean_word(str(line.effort or "")),
        origin=setting.origin,
        claim=_claim(line, maker, is_agent=thread != session),
        reader=TRANSCRIPT.version,
        project=setting.project,
        branch=setting.branch or _branch(line.git_branch),
        skill=clean_word(line.attribution_skill or ""),
        turn=setting.turn,
        fast=wire.speed == "fast",
        us_only=wire.inference_geo == "us",
        searches=_searches(wire),
        after=reply.after,
        parent=reply.parent,
        diagnosis=clean_word(reason.type) if reason and reason.type not in NO_EVIDENCE else "",
        unfinished=not message.stop_reason and reply.size > _BYTES_A_TOKEN_AT_MOST * output + _BYTES_UNACCOUNTED,
    )
    if not wire.iterations:
        return [request]
    request = _with_iterations(request, wire.iterations)
    return [request, *request.side_rows()]


def _claim(line: Line, maker: Maker, is_agent: bool) -> int:
    claim = maker.claim + IN_A_SUBAGENT * is_agent
    has_another_first_session = bool(line.first_session_id) and line.first_session_id != line.session_id
    if has_another_first_session:
        claim += PERHAPS_COPIED
    is_marked_as_a_copy = line.request_session_id and line.request_session_id != line.session_id
    if is_marked_as_a_copy or (has_another_first_session and maker.is_fork):
        claim += COPIED
    return claim


def _branch(named: str | None) -> str:
    return clean_word(named) if named and named != _NO_BRANCH else ""


def _with_iterations(request: Request, iterations: list[WireUsage]) -> Request:
    """The top-level usage sums the passes of the model that answered, and leaves out all others."""
    types = [part.type for part in iterations]
    answered_from = types.index("fallback_message") if "fallback_message" in types else 0
    own = [part for part in iterations[answered_from:] if part.type in ("message", "fallback_message")]
    advisors = [part for part in iterations if part.type == "advisor_message"]
    # An attempt that was declined before it produced anything is not billed.
    declined = [part for part in iterations[:answered_from] if part.type == "message" and part.output_tokens]
    last_pass = None
    if len(own) > 1:
        last_pass = replace(_usage(own[-1], request), model=request.model, fast=request.fast)
    return replace(
        request, last_pass=last_pass, side_passes=tuple(_usage(part, request) for part in advisors + declined)
    )


def _usage(wire: WireUsage, request: Request) -> Usage:
    write = wire.cache_creation_input_tokens or 0
    return Usage(
        model_name(wire.model or ""),
        input=wire.input_tokens or 0,
        output=wire.output_tokens or 0,
        read=wire.cache_read_input_tokens or 0,
        write=write,
        write_1h=_write_1h(wire, write),
        us_only=request.us_only,
        searches=_searches(wire),
    )


def _write_1h(wire: WireUsage, write: int) -> int:
    return min(write, wire.cache_creation.ephemeral_1h_input_tokens or 0) if wire.cache_creation else 0


def _searches(wire: WireUsage) -> int:
    return (wire.server_tool_use.web_search_requests or 0) if wire.server_tool_use else 0
