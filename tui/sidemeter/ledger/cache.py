"""Whether a request missed its thread's prompt cache, why, and what that cost."""

from typing import NamedTuple

from sidemeter.ledger.causes import Lapse, automatic_cause, cause_of, changes
from sidemeter.ledger.prices import Prices, Rates, to_nanos
from sidemeter.ledger.providers import automatic_lifetime, provider_of
from sidemeter.request import LONG_LIFETIME, SHORT_LIFETIME, WORK, Billed, Parent, Request

_LEAST_LOST = 2000  # with the next line, Claude Code's own threshold
_LEAST_LOST_SHARE = 0.05
_SMALLEST_CACHEABLE = 4096


class Miss(NamedTuple):
    cause: str = ""
    lost: int = 0
    extra: int = 0
    gap: int = 0
    parent: Parent | None = None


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
        if provider_of(request.model, request.client) != "anthropic":
            return automatic_lifetime(request.model), False, self._automatic_miss(previous, request)

        if context.write_1h:
            lifetime = LONG_LIFETIME
        elif context.write and request.lifetime_known:
            lifetime = SHORT_LIFETIME
        else:
            lifetime = self._lifetime if self._lifetime in (SHORT_LIFETIME, LONG_LIFETIME) else 0
        fell = lifetime == SHORT_LIFETIME and (self._lifetime_fell or self._lifetime == LONG_LIFETIME)
        miss = _HIT
        if previous and not self._compacted and request.after != "compaction":
            before = previous.last_pass or previous
            if request.parent and request.parent.key != previous.key:
                miss = self._miss_on_branch(request.parent, previous, request, fell)
            elif before.read + before.write - context.read >= _LEAST_LOST or not context.read:
                miss = self._miss(previous.as_parent(), request, fell, self._last_used)
        return lifetime or SHORT_LIFETIME, fell, miss

    def _automatic_miss(self, previous: Request | None, request: Request) -> Miss:
        """Such a provider caches the whole of each prompt, and need not report that as a write."""
        if previous is None or self._compacted or request.after == "compaction":
            return _HIT
        before, context = previous.context, request.context
        was_cached = bool(before.read or before.write)
        may_have_no_cache = provider_of(request.model, request.client) == "other" and not was_cached
        lost = _lost(before.prompt, request)
        if not lost or before.prompt < _SMALLEST_CACHEABLE or may_have_no_cache:
            return _HIT
        gap, parent = max(0, request.started - self._last_used), previous.as_parent()
        is_again = self._before_previous is not None and not (was_cached or context.read or context.write)
        return self._priced(Miss(automatic_cause(parent, request, gap, is_again), lost, 0, gap, parent), request)

    def _priced(self, miss: Miss, request: Request) -> Miss:
        rates = self._prices.rates_of(request)
        return miss._replace(extra=_extra_cost(miss.lost, request.context, rates)) if rates else miss

    def _miss_on_branch(self, parent: Parent, latest: Request, request: Request, fell: bool) -> Miss:
        """The other branch kept what they share warm, unless it has a cache of its own."""
        return self._miss(parent, request, fell, parent.started if changes(parent, latest) else self._last_used)

    def _miss(self, parent: Parent, request: Request, fell: bool, last_used: int) -> Miss:
        before, context = parent.usage, request.context
        expected = before.read + before.write
        never_cached = not (expected or context.read or context.write) and before.input >= _SMALLEST_CACHEABLE
        if never_cached:
            expected = before.input
        if not (lost := _lost(expected, request)):
            return _HIT
        gap = max(0, request.started - last_used)
        lapse = Lapse(gap, self._lifetime, fell, fell_just_now=fell and not self._lifetime_fell)
        cause = "gateway" if never_cached else cause_of(parent, request, lapse)
        return self._priced(Miss(cause, lost, 0, gap, parent), request)


def _lost(expected: int, request: Request) -> int:
    """How many of the tokens that it should have read it did not, if that is enough to make a miss."""
    context = request.context
    lost = min(expected, context.prompt) - context.read
    # What is left after a micro-compaction was all cached before. After any other cut, that is not known.
    history_was_cut = 2 * context.prompt < expected and request.after != "microcompact"
    return 0 if history_was_cut or lost < _LEAST_LOST or lost <= expected * _LEAST_LOST_SHARE else lost


def may_miss(request: Request) -> bool:
    """By its own tokens, without the request before it."""
    uncached = request.input + request.write
    return uncached >= _LEAST_LOST and uncached > request.read * _LEAST_LOST_SHARE


def _extra_cost(lost: int, usage: Billed, rates: Rates) -> int:
    """The lost tokens were paid for as cache writes as far as those go, and then as plain input."""
    as_1h = min(lost, usage.write_1h)
    as_5m = min(lost, usage.write) - as_1h
    paid = as_1h * rates.write_1h + as_5m * rates.write + (lost - as_1h - as_5m) * rates.input
    return max(0, to_nanos(paid - lost * rates.read))
