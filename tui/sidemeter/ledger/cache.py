"""Walks one thread's requests in order, pricing each and judging whether it missed the cache."""

from collections.abc import Sequence

from msgspec.structs import replace

from sidemeter.events import UNATTRIBUTED, Request, Usage
from sidemeter.ledger.prices import Prices, Rates, to_nanos
from sidemeter.ledger.requests import Basis, Entry, Miss
from sidemeter.units import HOUR, MINUTE

SHORT_LIFETIME = 5 * MINUTE
LONG_LIFETIME = HOUR
WORK = frozenset({"main", "agent"})
"""The kinds of request that carry a conversation forward."""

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


def judge(earlier: Sequence[Entry], entries: Sequence[Entry], prices: Prices) -> list[Entry]:
    """`earlier` is already judged, and reaches back two working requests where there are that many."""
    walk = _Walk(prices, mixed=any(entry.request.thread.endswith(UNATTRIBUTED) for entry in entries[:1]))
    for entry in earlier:
        walk.remember(entry)
    # A summary can finish before the first request that names its agent's model.
    first_work = next((entry.request for entry in entries if entry.request.kind in WORK), None)
    judged = []
    for entry in entries:
        if entry.request.source == "debug" and len(entry.sightings) < 2:
            entry = _with_agents_model(entry.seen[0], walk.previous or first_work)
        judged.append(walk.judge(entry))
    return judged


def _with_agents_model(sighting: Request, work: Request | None) -> Entry:
    """The debug log gives a summary's tokens alone. It runs with the settings of the agent that it describes."""
    if work is None:
        return Entry(sighting)
    usage = replace(
        sighting.usage,
        model=work.usage.model,
        fast=work.usage.fast,
        write_1h=sighting.usage.write if work.usage.write_1h else 0,
    )
    return Entry(replace(sighting, usage=usage, session=work.session), (sighting,))


class _Walk:
    """Every request passes through here, so the usual path spells out `context` and the like to spare the calls."""

    def __init__(self, prices: Prices, mixed: bool) -> None:
        """A `mixed` thread holds several conversations, and so has no one cache."""
        self.prices, self.mixed = prices, mixed
        self.previous: Request | None = None
        self.before_previous: Request | None = None
        self.last_used = 0
        self.lifetime = 0
        self.lifetime_fell = False
        self.compacted = False

    def remember(self, entry: Entry) -> None:
        request = entry.request
        if entry.lifetime:
            self.last_used = request.at - request.duration
            if request.kind in WORK:
                self.before_previous, self.previous = self.previous, request
                self.lifetime, self.lifetime_fell, self.compacted = entry.lifetime, entry.lifetime_fell, False
        elif request.kind == "compaction":
            self.compacted = True

    def judge(self, entry: Entry) -> Entry:
        request = entry.request
        context = request.last_pass or request.usage
        basis: Basis
        if request.reported_cost is not None:
            cost, basis = request.reported_cost, "reported"
        elif rates := self.prices.rates(context, request.at):
            cost, basis = rates.cost(request.usage), "estimated"
        else:
            cost, basis = 0, "unpriced"
        lifetime, fell, miss = self._use_cache(request, context)
        entry = Entry(request, entry.sightings, cost, basis, lifetime, fell, miss)
        if request.advisors:
            entry = self._with_advisors(entry)
        self.remember(entry)
        return entry

    def _with_advisors(self, entry: Entry) -> Entry:
        """A reported cost has them in it already."""
        advisors = entry.request.advisors
        rates = [self.prices.rates(usage, entry.request.at) for usage in advisors]
        costs = tuple(each.cost(usage) if each else 0 for each, usage in zip(rates, advisors, strict=True))
        if entry.basis == "reported":
            return replace(entry, advisor_costs=costs if sum(costs) <= entry.cost else (0,) * len(costs))
        basis = entry.basis if all(rates) else "unpriced"
        return replace(entry, cost=entry.cost + sum(costs), basis=basis, advisor_costs=costs)

    def _use_cache(self, request: Request, context: Usage) -> tuple[int, bool, Miss | None]:
        previous, prompt = self.previous, context.input + context.read + context.write
        if request.kind == "summary":
            # It forks the conversation as it stood when it started, and a reply may have overtaken it.
            if previous and previous.at > request.started:
                previous = self.before_previous
            if not (context.read or context.write) and not (previous and 2 * prompt >= previous.context.prompt):
                return 0, False, None  # short notes, not the conversation
        elif request.kind not in WORK:
            return 0, False, None
        if not prompt or self.mixed:
            return 0, False, None

        short_write = context.write and request.lifetime_known
        lifetime = LONG_LIFETIME if context.write_1h else SHORT_LIFETIME if short_write else self.lifetime
        fell = lifetime == SHORT_LIFETIME and (self.lifetime_fell or self.lifetime == LONG_LIFETIME)
        miss = None
        if previous and not self.compacted and request.after != "compaction":
            before = previous.last_pass or previous.usage
            if before.read + before.write - context.read >= _LEAST_LOST or not context.read:
                miss = self._miss(previous, request, fell)
        return lifetime or SHORT_LIFETIME, fell, miss

    def _miss(self, previous: Request, request: Request, fell: bool) -> Miss | None:
        before, context = previous.context, request.context
        expected = before.read + before.write
        never_cached = not (expected or context.read or context.write) and before.input >= _SMALLEST_CACHEABLE
        if never_cached:
            expected = before.input
        lost = min(expected, context.prompt) - context.read
        history_was_cut = 2 * context.prompt < expected  # a rewind, or cleared tool results
        if history_was_cut or lost < _LEAST_LOST or lost <= expected * _LEAST_LOST_SHARE:
            return None
        gap = max(0, request.started - self.last_used)
        cause = "gateway" if never_cached else self._cause(previous, request, gap, fell)
        rates = self.prices.rates(context, request.at)
        return Miss(lost, _extra_cost(lost, context, rates) if rates else 0, cause, gap)

    def _cause(self, previous: Request, request: Request, gap: int, fell: bool) -> str:
        expired = gap > self.lifetime
        if fell and gap <= LONG_LIFETIME and (expired or not self.lifetime_fell):
            return "lifetime_fell"
        if expired:
            return "resume" if request.after == "resume" else "expired"
        for cause, was, current in (
            ("model", previous.usage.model, request.usage.model),
            ("speed", previous.usage.fast, request.usage.fast),
            ("effort", previous.effort, request.effort),
            ("version", previous.version, request.version),
        ):
            if was != current and "" not in (was, current):
                return cause
        return request.diagnosis or request.after or "unknown"


def _extra_cost(lost: int, usage: Usage, rates: Rates) -> int:
    """The lost tokens were paid for as cache writes as far as those go, and then as plain input."""
    as_1h = min(lost, usage.write_1h)
    as_5m = min(lost, usage.write) - as_1h
    paid = as_1h * rates.write_1h + as_5m * rates.write + (lost - as_1h - as_5m) * rates.input
    return max(0, to_nanos(paid - lost * rates.read))
