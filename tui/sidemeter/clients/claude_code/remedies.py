"""What to do about a miss of Anthropic's cache, with Claude Code's own commands and settings."""

from collections.abc import Sequence

from sidemeter.ledger.names import version_numbers
from sidemeter.ledger.remedies import (
    AFTER_AN_UPDATE,
    Circumstances,
    Words,
    after_a_break,
    what_others_share,
    what_survived,
)
from sidemeter.request import LONG_LIFETIME, Request

FIRST_WITH_LIFETIME_SETTINGS = "2.1.242"
_FIRST_TO_NAME_CAUSES = "2.1.260"
_FIXED = {
    "speed": "Fast mode rebuilds the cache once in a conversation. Turn it on at the start, or straight after /clear.",
    "effort": "Here each effort level has its own cache. Change it between tasks, after /clear.",
    "version": AFTER_AN_UPDATE,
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


def remedy(miss: Request, circumstances: Circumstances, words: Words) -> str:
    match miss.miss_cause:
        case "expired":
            return _after_an_expiry(miss, circumstances.tools, words)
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
            return what_others_share(circumstances) or f"{what_survived(miss, circumstances)} {_if_it_recurs(miss)}"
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


def _after_an_expiry(miss: Request, tools: Sequence[str], words: Words) -> str:
    if miss.miss_gap <= LONG_LIFETIME and miss.lifetime < LONG_LIFETIME:
        return (
            f"A longer cache would have lasted: {_set_an_hour(miss)}. "
            "Its writes cost more, and `sidemeter advice` lists it if it pays."
        )
    if miss.miss_gap <= LONG_LIFETIME and miss.lapsed_lifetime < LONG_LIFETIME:
        return "Its five-minute cache had lapsed. It has a one-hour cache from here on, so there is nothing to change."
    return after_a_break(miss, tools, words)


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


def _if_it_recurs(miss: Request) -> str:
    if miss.kind != "main":
        return "If it recurs, see whether the same tool or agent type comes before it each time."
    update = _update_first(miss, _FIRST_TO_NAME_CAUSES)
    return f"If it recurs, {update}type /usage, which names the likely cause of a session's last miss."
