"""What to do about a cache miss, in so far as that goes by the model's provider and suits any client."""

from collections.abc import Sequence
from typing import NamedTuple

from sidemeter.ledger.providers import Provider, provider_of
from sidemeter.request import LONG_LIFETIME, Request


class Circumstances(NamedTuple):
    tools: Sequence[str]
    """Those called just before the miss."""
    others: int
    """How many other threads missed within a minute of it, for no reason of their own."""
    first_prompt: int
    """The size of its thread's first request, which is mostly the tools and system prompt."""


class Words(NamedTuple):
    """What a client's user types."""

    compact: str
    start_afresh: str


_WHEN_UNKNOWN: dict[Provider, str] = {
    "anthropic": "If it recurs, see whether the same tool or a change of settings comes before it each time.",
    "openai": "OpenAI caches by itself, and can send a request to a machine that lacks the cache. "
    "If it recurs, see whether tools, instructions or the sandbox change in mid-conversation.",
    "google": "Gemini caches by itself and promises no hit, so some misses are usual. "
    "A smaller context makes each cheaper.",
    "other": "This provider says nothing of why. If it recurs behind a router, keep each session with one provider.",
}
AFTER_AN_UPDATE = (
    "A new version changes the system prompt and tools. Finish a long session before you restart to update."
)
_NEVER_ASKED_TO_CACHE = "No request reads or writes the cache. Behind a gateway, make it pass cache_control through."
_NEVER_CACHED = (
    "Requests in a row read nothing from a cache that needs no setting. Behind a gateway, see that it reports "
    "cached tokens, and that it adds nothing that changes, such as the time, to the start of the prompt."
)


def remedy(miss: Request, circumstances: Circumstances, words: Words) -> str:
    provider = provider_of(miss.model, miss.client)
    match miss.miss_cause:
        case "expired" | "resume":
            return after_a_break(miss, circumstances.tools, words)
        case "likely_expired":
            if_so = after_a_break(miss, circumstances.tools, words)
            return f"The provider does not say how long its cache lasts, so this is a guess. {if_so}"
        case "model" | "effort":
            return f"Each {miss.miss_cause} has its own cache. Change it between tasks, after {words.start_afresh}."
        case "version":
            return AFTER_AN_UPDATE
        case "gateway":
            return _NEVER_ASKED_TO_CACHE if provider == "anthropic" else _NEVER_CACHED
    return what_others_share(circumstances) or f"{what_survived(miss, circumstances)} {_WHEN_UNKNOWN[provider]}"


def began_a_turn(miss: Request) -> bool:
    return bool(miss.miss_parent and miss.miss_parent.turn not in ("", miss.turn))


def after_a_break(miss: Request, tools: Sequence[str], words: Words) -> str:
    if tools and not began_a_turn(miss):
        return (
            "A tool call, or the prompt for one, outlasted the cache. "
            "Answer open prompts before a break, and stop work that hangs."
        )
    if miss.kind != "main":
        return "The agent was woken after its cache had gone. After so long, start a new one with a short brief."
    if miss.origin == "scheduled":
        return "A schedule woke it after its cache had gone. Run it in a session of its own, whose context is small."
    lapse = "No cache lasts through so long a break" if miss.miss_gap > LONG_LIFETIME else "A break outlasted the cache"
    return (
        f"{lapse}. Before one, {words.compact} while it is still warm; "
        f"after one, {words.start_afresh} unless you need the conversation."
    )


def what_others_share(circumstances: Circumstances) -> str:
    if not circumstances.others:
        return ""
    return (
        "Other threads missed within the same minute. Look for what they share: "
        "a change of settings, MCP servers or account just then, a gateway, or the API's status page."
    )


def what_survived(miss: Request, circumstances: Circumstances) -> str:
    read = miss.context.read
    if not read:
        return "Nothing survived, not even the tools and system prompt."
    if read <= circumstances.first_prompt:
        known = "Only the start survived, about as much as the tools and system prompt."
    else:
        known = "The tools, system prompt and earliest messages survived."
    return known + " It came with a new prompt." * began_a_turn(miss)
