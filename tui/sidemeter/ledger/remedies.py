"""What to do about a cache miss, for its thread, its cache's lifetime and its model."""

from collections.abc import Sequence
from typing import NamedTuple

from sidemeter.ledger.names import version_numbers
from sidemeter.request import LONG_LIFETIME, Request

FIRST_WITH_LIFETIME_SETTINGS = "2.1.242"
_FIRST_TO_NAME_CAUSES = "2.1.260"
_FIXED = {
    "speed": "Fast mode rebuilds the cache once in a conversation. Turn it on at the start, or straight after /clear.",
    "effort": "Here each effort level has its own cache. Change it between tasks, after /clear.",
    "version": "A new version changes the system prompt and tools. Finish a long session before you restart to update.",
    "gateway": "No request reads or writes the cache. Unset any DISABLE_PROMPT_CACHING variable; behind a gateway, "
    "make it pass cache_control through; on a cloud provider, check that the model has caching in your region.",
    "system_changed": "Claude Code builds it at launch. Resume with the same version and system prompt flags, and "
    "check that no gateway adds text of its own.",
    "messages_changed": "Claude Code drops old images and tool results from a long conversation, and a gateway may "
    "rewrite it. If it recurs, /compact at a break in the work.",
    "options_changed": "Thinking, auto mode and beta features are part of the request. Switch them between tasks.",
    "microcompact": "Claude Code cleared old tool results to make room, which rewrites all that follows them. "
    "Keep results smaller (`sidemeter tools` lists the dearest), or /clear between tasks.",
    "rewind": "The point that it went back to was no longer cached. That is paid once, so there is nothing to change.",
    "server_side": "Claude Code saw no change in the prompt, and suspects the server. There is nothing to change "
    "here; if it recurs behind a gateway, keep each session on one account and region.",
}


class Circumstances(NamedTuple):
    tools: Sequence[str]
    """Those called just before the miss."""
    others: int
    """How many other threads missed within a minute of it, for no reason of their own."""
    first_prompt: int
    """The size of its thread's first request, which is mostly the tools and system prompt."""


def remedy(miss: Request, circumstances: Circumstances) -> str:
    match miss.miss_cause:
        case "expired":
            return _after_an_expiry(miss, circumstances.tools)
        case "resume":
            return _after_a_resume(miss)
        case "lifetime_fell":
            return f"Claude Code shortens it while you draw on usage credits. To keep the hour, {_set_an_hour(miss)}."
        case "model":
            return _after_a_switch(miss, circumstances.tools)
        case "tools_changed" | "system_changed" if _was_updated(miss):
            return _FIXED["version"]
        case "tools_changed":
            return _after_new_tools(miss)
        case "unknown":
            return _next_step(miss, circumstances)
    return _FIXED.get(miss.miss_cause, f"This is the API's own diagnosis. {_if_it_recurs(miss)}")


def lifetime_setting(is_main: bool) -> str:
    name = "promptCacheTtl" if is_main else "subagentPromptCacheTtl"
    return f'"{name}": "1h" in settings.json'


def _update_first(miss: Request, needed: str) -> str:
    is_older = miss.version and version_numbers(miss.version) < version_numbers(needed)
    return "update Claude Code and " if is_older else ""


def _set_an_hour(miss: Request) -> str:
    return f"{_update_first(miss, FIRST_WITH_LIFETIME_SETTINGS)}set {lifetime_setting(miss.kind == 'main')}"


def _was_updated(miss: Request) -> bool:
    return bool(miss.miss_parent and miss.version and miss.miss_parent.version not in ("", miss.version))


def _began_a_turn(miss: Request) -> bool:
    return bool(miss.miss_parent and miss.miss_parent.turn not in ("", miss.turn))


def _after_an_expiry(miss: Request, tools: Sequence[str]) -> str:
    if miss.miss_gap <= LONG_LIFETIME and miss.lifetime < LONG_LIFETIME:
        return (
            f"A longer cache would have lasted: {_set_an_hour(miss)}. "
            "Its writes cost more, and `sidemeter advice` lists it if it pays."
        )
    if miss.miss_gap <= LONG_LIFETIME and miss.lapsed_lifetime < LONG_LIFETIME:
        return "Its five-minute cache had lapsed. It has a one-hour cache from here on, so there is nothing to change."
    if tools and not _began_a_turn(miss):
        return (
            "A tool call, or the prompt for one, outlasted the cache. "
            "Answer open prompts before a break, and stop work that hangs."
        )
    if miss.kind != "main":
        return "The agent was woken after its cache had gone. After so long, start a new one with a short brief."
    if miss.origin == "scheduled":
        return "A schedule woke it after its cache had gone. Run it in a session of its own, whose context is small."
    return (
        "No cache lasts through so long a break. Before one, /compact while it is still warm; "
        "after one, /clear unless you need the conversation."
    )


def _after_a_resume(miss: Request) -> str:
    if miss.miss_gap > miss.lapsed_lifetime:
        return "Its cache had expired. Start a new session unless you need the old one, or /compact before you exit."
    return "Its cache was still warm. Over a short break, leave a long session open instead of exiting."


def _after_a_switch(miss: Request, tools: Sequence[str]) -> str:
    if miss.kind != "main":
        how = "An agent that inherits its model follows the session's, so name one in its file."
    elif "ExitPlanMode" in tools or "EnterPlanMode" in tools:
        how = "With opusplan, each change to or from plan mode is a switch. Choose one model for long sessions."
    elif "Skill" in tools:
        how = "If that skill's file names a `model`, remove it or add `context: fork`."
    else:
        how = "Use /model between tasks, after /clear. opusplan, a skill's `model` and a fallback switch it too."
    return f"Each model has its own cache. {how}"


def _after_new_tools(miss: Request) -> str:
    if miss.after == "tool_search":
        return (
            "A tool search loaded a tool in mid-conversation, which is meant to keep the cache: update Claude Code. "
            'For an MCP server that you use in most sessions, "alwaysLoad": true in its config avoids the search.'
        )
    return (
        "An MCP server connected or dropped out, a plugin was reloaded, or a whole tool was denied. "
        "Make such changes between tasks, and look in /mcp for a server that keeps reconnecting."
    )


def _next_step(miss: Request, circumstances: Circumstances) -> str:
    if circumstances.others:
        return (
            "Other threads missed within the same minute. Look for what they share: "
            "a change of settings, MCP servers or account just then, a gateway, or the API's status page."
        )
    read = miss.context.read
    if not read:
        return f"Nothing survived, not even the tools and system prompt. {_if_it_recurs(miss)}"
    if read <= circumstances.first_prompt:
        known = "Only the start survived, about as much as the tools and system prompt."
    else:
        known = "The tools, system prompt and earliest messages survived."
    with_a_prompt = " It came with a new prompt." if _began_a_turn(miss) else ""
    return f"{known}{with_a_prompt} {_if_it_recurs(miss)}"


def _if_it_recurs(miss: Request) -> str:
    if miss.kind != "main":
        return "If it recurs, see whether the same tool or agent type comes before it each time."
    update = _update_first(miss, _FIRST_TO_NAME_CAUSES)
    return f"If it recurs, {update}type /usage, which names the likely cause of a session's last miss."
