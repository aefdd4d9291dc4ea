"""Whose rules a request's prompt cache follows. They go by the model, since any client can reach any model."""

import re
from functools import lru_cache
from typing import Literal

from sidemeter.ledger.names import version_numbers
from sidemeter.request import CLAUDE_CODE, UNKNOWN_LIFETIME
from sidemeter.units import MINUTE

Provider = Literal["anthropic", "openai", "google", "other"]

_FAMILIES: dict[Provider, re.Pattern[str]] = {
    "anthropic": re.compile(r"claude|opus|sonnet|haiku"),
    "other": re.compile(r"gpt-oss|kimi|glm|deepseek|qwen|minimax|grok|stral|llama|gemma"),
    "openai": re.compile(r"gpt|codex|\bo\d\b"),
    "google": re.compile(r"gemini"),
}
_FIRST_GPT_WITH_A_LIFETIME, _GPT_LIFETIME = (5, 6), 30 * MINUTE


@lru_cache(maxsize=256)
def provider_of(model: str, client: str) -> Provider:
    """In Claude Code, a name that says nothing is a deployment's or a gateway's name for Claude."""
    named = (provider for provider, family in _FAMILIES.items() if family.search(model))
    return next(named, "anthropic" if client == CLAUDE_CODE else "other")


@lru_cache(maxsize=256)
def automatic_lifetime(model: str) -> int:
    """Of a cache that the provider keeps unasked. Only the newer GPT models promise one."""
    _, is_gpt, version = model.partition("gpt-")
    is_promised = (
        is_gpt and version[:1].isdigit() and version_numbers(version.partition("-")[0]) >= _FIRST_GPT_WITH_A_LIFETIME
    )
    return _GPT_LIFETIME if is_promised else UNKNOWN_LIFETIME
