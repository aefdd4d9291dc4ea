"""Walks one thread's requests in order, and gives each its dimensions, its price and its verdict on the cache."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from sidemeter.ledger.cache import CacheWalk
from sidemeter.ledger.merge import in_order
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.threads import Inherited
from sidemeter.request import UNATTRIBUTED, WORK, Request

_ROUNDING = 1000
"""A reported cost may be in whole micro-dollars."""
_WORKS_LOOKED_BACK = 2
"""A verdict rests on so many working requests before it."""


class Change(NamedTuple):
    """To one thread's stored requests."""

    thread: str
    leaving: Set[tuple[str, str]]
    """By key and source."""
    arriving: Sequence[Request]
    until: int
    """The time of the last of either."""


def judge(
    earlier: Sequence[Request], requests: Sequence[Request], inherited: Inherited, prices: Prices
) -> list[Request]:
    """`earlier` is already judged, and reaches back two working requests where there are that many."""
    cache = CacheWalk(prices, mixed=any(request.thread.endswith(UNATTRIBUTED) for request in requests[:1]))
    for request in earlier:
        cache.remember(request)
    # A title or a summary can finish before the first working request, which then lends it what it lacks.
    works = (request for request in chain(reversed(earlier), requests) if request.kind in WORK)
    work = next(works, None)
    judged = []
    for request in requests:
        if request.source != "transcript":
            request = _with_lifetime_paid_for(_with_context_of(work, request), prices)
        cost, basis, client_cost = prices.price(request)
        lifetime, lifetime_fell, miss = cache.verdict(request)
        is_main = request.thread == request.session
        request = replace(
            request,
            project=request.project or inherited.project,
            turn=request.turn if is_main or request.thread.endswith(UNATTRIBUTED) else inherited.turn,
            account=inherited.account,
            agent_type=inherited.agent_type,
            cost=cost,
            basis=basis,
            client_cost=client_cost or 0,
            client_cost_known=client_cost is not None,
            lifetime=lifetime,
            lifetime_fell=lifetime_fell,
        )
        if miss.cause or request.miss_cause:
            request = replace(
                request,
                miss_cause=miss.cause,
                miss_tokens=miss.lost,
                miss_cost=miss.extra,
                miss_gap=miss.gap,
                miss_parent=miss.parent,
            )
        cache.remember(request)
        if request.kind in WORK:
            work = request
        judged.append(request)
    return judged


def rejudge(
    before: Iterable[Request], after: Iterator[Request], change: Change, inherited: Inherited, prices: Prices
) -> tuple[list[Request], list[Request]]:
    """The stored requests that a change affects, and those to put in their place.

    `before` runs backwards from the start of the change and `after` forwards. Each is read only as far as it matters.
    """
    looked_back = 0 if change.thread.endswith(UNATTRIBUTED) else _WORKS_LOOKED_BACK
    earlier, stored = last_works(before, looked_back), []
    if looked_back and not any(request.carries_on for request in earlier):
        earlier, stored = [], earlier  # they still lack what the first working request lends them

    def judged() -> list[Request]:
        staying = [request for request in stored if (request.key, request.source) not in change.leaving]
        return judge(earlier, sorted([*staying, *change.arriving], key=in_order), inherited, prices)

    works_wanted = looked_back
    for request in after:
        stored.append(request)
        if request.at > change.until:
            works_wanted -= request.carries_on
            if works_wanted <= 0:
                break
    requests = judged()
    # Past two working requests that stay as they were, so does the rest.
    if works_wanted <= 0 and last_works(reversed(requests), looked_back) != last_works(reversed(stored), looked_back):
        stored += after
        requests = judged()
    unchanged = set(stored).intersection(requests) if stored else set()
    if not unchanged:
        return stored, requests
    return [each for each in stored if each not in unchanged], [each for each in requests if each not in unchanged]


def last_works(newest_first: Iterable[Request], count: int) -> list[Request]:
    """Oldest first, as far back as so many working requests."""
    found: list[Request] = []
    for request in newest_first if count else ():
        found.append(request)
        count -= request.carries_on
        if count == 0:
            break
    return found[::-1]


def _with_context_of(work: Request | None, request: Request) -> Request:
    """Only a transcript says where a request was made. The debug log gives a summary's tokens and nothing else."""
    if work is None or request.kind in WORK:
        return replace(request, project="", branch="")
    skill = work.skill if request.kind == "summary" else request.skill
    request = replace(request, project=work.project, branch=work.branch, skill=skill)
    if request.source == "debug" and not request.is_reported:
        write_1h = request.write if work.write_1h else 0
        request = replace(request, session=work.session, model=work.model, fast=work.fast, write_1h=write_1h)
    return request


def _with_lifetime_paid_for(request: Request, prices: Prices) -> Request:
    """Older telemetry does not say how long a write lasts, but its cost can."""
    if request.lifetime_known or not (request.write and request.reported_cost):
        return request
    rates, for_an_hour = prices.rates(request, request.at, listed=True), replace(request, write_1h=request.write)
    is_that_price = rates and abs(rates.cost(for_an_hour) - request.reported_cost) <= _ROUNDING
    return for_an_hour if is_that_price else replace(request, write_1h=0)
