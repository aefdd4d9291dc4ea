"""Why a request missed the cache, by the evidence. Anthropic's rules follow its page on prompt caching."""

import re
from typing import NamedTuple

from sidemeter.ledger.names import short_model, version_numbers
from sidemeter.request import LONG_LIFETIME, SHORT_LIFETIME, UNKNOWN_LIFETIME, Parent, Request

NO_EVIDENCE = ("", "unavailable", "previous_message_not_found")
"""The API's diagnoses that say only that it made no comparison."""

_NAMES = {
    "expired": "cache expired",
    "likely_expired": "probably expired",
    "lifetime_fell": "lifetime fell to 5 min",
    "resume": "session resumed",
    "model": "model changed",
    "effort": "effort changed",
    "speed": "fast mode turned on",
    "version": "client updated",
    "gateway": "nothing is cached",
    "system_changed": "system prompt changed",
    "messages_changed": "earlier messages changed",
    "options_changed": "request options changed",
    "microcompact": "old results cleared",
    "rewind": "conversation rewound",
    "server_side": "lost with no change",
    "unknown": "cause unknown",
}
_CHANGES_SEEN_BY_CLIENT = {
    "model_changed": "model",
    "tools_changed": "tools_changed",
    "defer_loading_changed": "tools_changed",
    "system_prompt_changed": "system_changed",
    "messages_rewritten": "messages_changed",
    "effort_changed": "effort",
    "fast_mode_changed": "speed",
}
_FIRST_TO_KEEP_CACHE_ON_EFFORT = {"claude-opus-": (5, 5), "claude-sonnet-": (5, 5), "claude-fable-": (5, 1)}
_FIRST_CLIENT_TO_KEEP_IT = (2, 1, 260)


class Lapse(NamedTuple):
    """The time since a cache was used, and how long it was to last."""

    gap: int
    lifetime: int
    fell: bool
    """From an hour to five minutes."""
    fell_just_now: bool


def cause_name(cause: str) -> str:
    return _NAMES.get(cause, cause.replace("_", " "))


def cause_of(parent: Parent, request: Request, lapse: Lapse) -> str:
    """A change comes before an expiry that a longer lifetime would have spared, since the miss would have stayed."""
    expiry = "resume" if request.after == "resume" else "expired"
    if lapse.gap > LONG_LIFETIME:
        return expiry
    clients_causes = re.findall(r"\w+", request.client_cause)
    if reported := _reported_change(request, clients_causes):
        return reported
    if _differ(parent.usage.model, request.model):
        return "model"
    has_expired = lapse.gap > lapse.lifetime or any(each.startswith("ttl_expired") for each in clients_causes)
    if lapse.fell_just_now or (lapse.fell and has_expired):
        return "lifetime_fell"
    if has_expired:
        return expiry
    return _own_evidence(parent, request) or _clients_last_word(clients_causes)


def automatic_cause(parent: Parent, request: Request, gap: int, is_again: bool) -> str:
    """For a provider that caches unasked, and says nothing of why it did not. `is_again`: nor did the one before."""
    if gap > parent.lifetime:
        return "expired"
    if _differ(parent.usage.model, request.model):
        return "model"
    if _differ(parent.version, request.version):
        return "version"
    if parent.lifetime == UNKNOWN_LIFETIME and gap > SHORT_LIFETIME:
        return "likely_expired"
    return "gateway" if is_again else "unknown"


def changes(parent: Parent, request: Request) -> str:
    """In words, what differs between two requests that can give each a cache of its own."""
    found = []
    if _differ(parent.usage.model, request.model):
        found.append(f"model {short_model(parent.usage.model)} to {short_model(request.model)}")
    if _differ(parent.version, request.version):
        found.append(f"client {parent.version} to {request.version}")
    if _has_effort_of_its_own(parent, request):
        found.append(f"effort {parent.effort} to {request.effort}")
    return ", ".join(found)


def _reported_change(request: Request, clients_causes: list[str]) -> str:
    if request.diagnosis not in NO_EVIDENCE:
        cause = "model" if request.diagnosis == "model_changed" else request.diagnosis
    else:
        cause = next((ours for theirs, ours in _CHANGES_SEEN_BY_CLIENT.items() if theirs in clients_causes), "")
    if cause == "messages_changed" and request.after in ("microcompact", "rewind"):
        return request.after  # it says what changed them
    return cause


def _own_evidence(parent: Parent, request: Request) -> str:
    if request.fast and not parent.usage.fast:  # turning it off keeps the cache
        return "speed"
    if _has_effort_of_its_own(parent, request):
        return "effort"
    if _differ(parent.version, request.version):
        return "version"
    return "tools_changed" if request.after == "tool_search" else request.after


def _clients_last_word(causes: list[str]) -> str:
    if any(each.endswith("_changed") for each in causes):
        return "options_changed"
    return "server_side" if "likely_server_side" in causes else "unknown"


def _has_effort_of_its_own(parent: Parent, request: Request) -> bool:
    if not _differ(parent.effort, request.effort):
        return False
    if request.version and version_numbers(request.version) < _FIRST_CLIENT_TO_KEEP_IT:
        return True
    families = _FIRST_TO_KEEP_CACHE_ON_EFFORT.items()
    model = request.model
    return not any(model.startswith(family) and version_numbers(model) >= first for family, first in families)


def _differ(was: str, current: str) -> bool:
    return was != current and "" not in (was, current)
