"""Whether a request missed its thread's prompt cache, why, and what that cost."""

from typing import NamedTuple

from sidemeter.ledger.prices import Prices, Rates, to_nanos
from sidemeter.request import WORK, Billed, Request
from sidemeter.units import HOUR, MINUTE

SHORT_LIFETIME = 5 * MINUTE
LONG_LIFETIME = HOUR

_LEAST_LOST = 2000  # with the next line, Claude Code's own threshold
_LEAST_LOST_SHARE = 0.05
_SMALLEST_CACHEABLE = 4096

CAUSES = {
    "expired": ("cache expired", "Stop idle agents, or give them a one-hour cache."),
    "lifetime_fell": ("lifetime fell to 5 min", 'Usage credits shorten it. Set "promptCacheTtl": "1h" to keep it.'),
    "model": ("model changed", "Each model has its own cache. Switch between tasks, after /clear."),
    "effort": ("effort changed", "Change effort between tasks, after /clear."),
    "speed": ("speed changed", "Turn fast mode on or off between tasks, after /clear."),
    "version": ("client updated", "Start a new session after an update, instead of resuming a long one."),
    "resume": ("session resumed", "Start afresh when the old conversation is not needed."),
    "gateway": ("caching stripped", "Nothing is ever cached. Make the gateway pass cache_control through."),
    "tools_changed": ("tools changed", "Connect MCP servers and plugins before the session starts."),
    "system_changed": ("system prompt changed", "Change output style and settings between tasks."),
    "messages_changed": ("earlier messages changed", "Look for a hook or proxy that rewrites the conversation."),
    "unknown": ("unknown", "No source gives evidence of a cause."),
}


def describe_cause(cause: str) -> tuple[str, str]:
    """A cause in words, and its remedy."""
    return CAUSES.get(cause) or (cause.replace("_", " "), "This is the API's own diagnosis.")


class Miss(NamedTuple):
    cause: str = ""
    lost: int = 0
    extra: int = 0
    gap: int = 0


_HIT = Miss()
_NOT_CACHED = (0, False, _HIT)


class CacheWalk:
    """Follows one thread's cache from request to request."""

    def __init__(self, prices: Prices, mixed: bool) -> None:
        """A `mixed` thread holds several conversations, and so has no one cache."""
        self._prices, self._mixed = prices, mixed
        self._previous: Request | None = None
        self._before_previous: Request | None = None
        self._last_used = 0
        self._lifetime = 0
        self._lifetime_fell = False
        self._compacted = False

    def remember(self, judged: Request) -> None:
        if judged.lifetime:
            self._last_used = judged.at - judged.duration
            if judged.kind in WORK:
                self._before_previous, self._previous = self._previous, judged
                self._lifetime, self._lifetime_fell, self._compacted = judged.lifetime, judged.lifetime_fell, False
        elif judged.kind == "compaction":
            self._compacted = True

    def verdict(self, request: Request) -> tuple[int, bool, Miss]:
        """The cache's lifetime after the next request, whether that has fallen from an hour, and any miss."""
        previous, context = self._previous, request.last_pass or request
        prompt = context.input + context.read + context.write
        if request.kind == "summary":
            # It forks the conversation as it stood when it started, and a reply may have overtaken it.
            if previous and previous.at > request.started:
                previous = self._before_previous
            if not (context.read or context.write) and not (previous and 2 * prompt >= previous.context.prompt):
                return _NOT_CACHED  # short notes, not the conversation
        elif request.kind not in WORK:
            return _NOT_CACHED
        if not prompt or self._mixed:
            return _NOT_CACHED

        if context.write_1h:
            lifetime = LONG_LIFETIME
        elif context.write and request.lifetime_known:
            lifetime = SHORT_LIFETIME
        else:
            lifetime = self._lifetime
        fell = lifetime == SHORT_LIFETIME and (self._lifetime_fell or self._lifetime == LONG_LIFETIME)
        miss = _HIT
        if previous and not self._compacted and request.after != "compaction":
            before = previous.last_pass or previous
            if before.read + before.write - context.read >= _LEAST_LOST or not context.read:
                miss = self._miss(previous, request, fell)
        return lifetime or SHORT_LIFETIME, fell, miss

    def _miss(self, previous: Request, request: Request, fell: bool) -> Miss:
        before, context = previous.context, request.context
        expected = before.read + before.write
        never_cached = not (expected or context.read or context.write) and before.input >= _SMALLEST_CACHEABLE
        if never_cached:
            expected = before.input
        lost = min(expected, context.prompt) - context.read
        history_was_cut = 2 * context.prompt < expected  # a rewind, or cleared tool results
        if history_was_cut or lost < _LEAST_LOST or lost <= expected * _LEAST_LOST_SHARE:
            return _HIT
        gap = max(0, request.started - self._last_used)
        cause = "gateway" if never_cached else self._cause(previous, request, gap, fell)
        rates = self._prices.rates(context, request.at)
        return Miss(cause, lost, _extra_cost(lost, context, rates) if rates else 0, gap)

    def _cause(self, previous: Request, request: Request, gap: int, fell: bool) -> str:
        expired = gap > self._lifetime
        if fell and gap <= LONG_LIFETIME and (expired or not self._lifetime_fell):
            return "lifetime_fell"
        if expired:
            return "resume" if request.after == "resume" else "expired"
        for cause, was, current in (
            ("model", previous.model, request.model),
            ("speed", previous.fast, request.fast),
            ("effort", previous.effort, request.effort),
            ("version", previous.version, request.version),
        ):
            if was != current and "" not in (was, current):
                return cause
        return request.diagnosis or request.after or "unknown"


def _extra_cost(lost: int, usage: Billed, rates: Rates) -> int:
    """The lost tokens were paid for as cache writes as far as those go, and then as plain input."""
    as_1h = min(lost, usage.write_1h)
    as_5m = min(lost, usage.write) - as_1h
    paid = as_1h * rates.write_1h + as_5m * rates.write + (lost - as_1h - as_5m) * rates.input
    return max(0, to_nanos(paid - lost * rates.read))
