"""Codex's log events. They add the requests that no rollout has, such as those for titles and memories."""

import msgspec
from msgspec import Struct, field

from sidemeter.clients.codex.files import CODEX
from sidemeter.clients.codex.lines import tier_name
from sidemeter.clients.usage import split_prompt
from sidemeter.events import Event
from sidemeter.ingest.otlp.records import Record, Translator
from sidemeter.ingest.values import Tokens, clean_word, model_name
from sidemeter.request import Request


class _Attributes(Struct):
    thread: str = field(name="conversation.id")
    model: str = ""
    service_tier: str = ""
    input_token_count: Tokens = 0
    output_token_count: Tokens = 0
    cached_token_count: Tokens = 0
    cache_write_token_count: Tokens = 0


def _takes(record: Record) -> bool:
    return record.name == "codex.sse_event" and "input_token_count" in record.attributes


def _events_of(record: Record, at: int) -> list[Event]:
    """It names no session or kind, so it is a side request unless a rollout has it too."""
    found = msgspec.convert(record.attributes, _Attributes, strict=False)
    if not found.output_token_count:  # a warm-up, which Codex leaves out of its own totals too
        return []
    thread, prompt, output = clean_word(found.thread), found.input_token_count, found.output_token_count
    counts = split_prompt(prompt, output, found.cached_token_count, found.cache_write_token_count)
    key, model = f"{thread} {at} {prompt} {output}", model_name(found.model)
    return [
        Request(
            "otlp", key, "", "", thread, at, "side", model, *counts, client=CODEX, tier=tier_name(found.service_tier)
        )
    ]


TRANSLATOR = Translator(frozenset(_Attributes.__struct_encode_fields__), _takes, _events_of)
