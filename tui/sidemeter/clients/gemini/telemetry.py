"""Gemini CLI's log events. They add the requests that no chat has, for routing, compaction and the like."""

import msgspec
from msgspec import Struct, field

from sidemeter.clients.gemini.files import GEMINI
from sidemeter.clients.usage import split_prompt
from sidemeter.events import Activity, Doing, Event, Label
from sidemeter.ingest.otlp.records import Record, Translator
from sidemeter.ingest.values import Tokens, clean, clean_word, model_name
from sidemeter.request import Kind, Request
from sidemeter.units import DAY

_RESPONSE, _START, _FINISH = "gemini_cli.api_response", "gemini_cli.agent.start", "gemini_cli.agent.finish"
_ENDINGS: dict[str, Doing] = {"GOAL": "finished", "ABORTED": "stopped"}


class _Attributes(Struct):
    session: str = field(name="session.id")
    prompt_id: str = ""
    role: str = ""
    model: str = ""
    duration_ms: float = 0
    input_token_count: Tokens = 0
    output_token_count: Tokens = 0
    cached_content_token_count: Tokens = 0
    thoughts_token_count: Tokens = 0
    tool_token_count: Tokens = 0
    agent_id: str = ""
    agent_name: str = ""
    terminate_reason: str = ""


def _takes(record: Record) -> bool:
    return record.name in (_RESPONSE, _START, _FINISH)


def _events_of(record: Record, at: int) -> list[Event]:
    found = msgspec.convert(record.attributes, _Attributes, strict=False)
    session, agent = clean_word(found.session), clean_word(found.agent_id)
    if record.name == _RESPONSE:
        return [_request(found, session, at)] if found.input_token_count or found.output_token_count else []
    if not agent:
        return []
    if record.name == _START:
        name = clean(found.agent_name)
        return [Label(agent, session, name, agent_type=name, client=GEMINI), Activity(agent, at, "working")]
    return [Activity(agent, at, _ENDINGS.get(found.terminate_reason, "failed"), verdict=True)]


def _request(found: _Attributes, session: str, at: int) -> Request:
    owner, has_owner, _ = found.prompt_id.partition("#")
    thread = clean_word(owner) if has_owner and found.role != "main" else session
    prompt = found.input_token_count + found.tool_token_count
    output = found.output_token_count + found.thoughts_token_count
    return Request(
        "otlp",
        f"{thread} {at} {prompt} {output}",
        "",
        session,
        thread,
        at,
        _kind(found.role, is_agent=thread != session),
        model_name(found.model),
        *split_prompt(prompt, output, found.cached_content_token_count),
        duration=int(found.duration_ms) if 0 < found.duration_ms < DAY else 0,
        client=GEMINI,
    )


def _kind(role: str, is_agent: bool) -> Kind:
    if role == "utility_compressor":
        return "compaction"
    if role not in ("main", "subagent"):  # with no role at all, a chat that has it says what it is
        return "side"
    return "agent" if is_agent else "main"


TRANSLATOR = Translator(frozenset(_Attributes.__struct_encode_fields__), _takes, _events_of)
