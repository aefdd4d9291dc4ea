"""One request, one entry: reconciling what the sources saw, whatever the order and however often."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from sidemeter.events import UNATTRIBUTED, Request
from sidemeter.units import MINUTE, SECOND

TWIN_WINDOW = MINUTE
"""How far apart two sightings that share no id may be, and still be one request."""
_SUMMARY_TWIN_WINDOW = 5 * SECOND

Basis = Literal["reported", "estimated", "unpriced"]


class Miss(Struct, array_like=True, frozen=True, gc=False):
    lost: int
    extra: int
    cause: str
    gap: int
    """Since the cache was last used."""


class Entry(Struct, array_like=True, frozen=True, gc=False):
    """A request with what the ledger worked out about it."""

    request: Request
    sightings: tuple[Request, ...] = ()
    """What `request` was made from, unless it is a single sighting unchanged. Kept so that a join can be undone."""
    cost: int = 0
    basis: Basis = "unpriced"
    lifetime: int = 0
    """Of the thread's cache after this request; zero if the request did not use that cache."""
    lifetime_fell: bool = False
    miss: Miss | None = None
    advisor_costs: tuple[int, ...] = ()
    """The part of `cost` for each of the request's advisors."""

    @property
    def seen(self) -> tuple[Request, ...]:
        return self.sightings or (self.request,)

    @property
    def carries_on(self) -> bool:
        """It took its thread's cached conversation a step further."""
        return self.lifetime > 0 and self.request.kind != "summary"

    @property
    def is_reported(self) -> bool:
        """Telemetry has had it."""
        return self.request.source == "otlp" or len(self.sightings) > 1


time_of: Callable[[Entry], int] = attrgetter("request.at")
in_order: Callable[[Entry], tuple[int, str]] = attrgetter("request.at", "request.key")


def reconcile(sightings: Iterable[Request]) -> list[Entry]:
    """Keep each source's best sighting of each request, then pair the files' with telemetry's."""
    local: dict[str, Request] = {}
    reported: dict[str, Request] = {}
    for sighting in sightings:
        best = reported if sighting.source == "otlp" else local
        rival = best.setdefault(sighting.key, sighting)
        if rival is not sighting and rival != sighting:
            best[sighting.key] = max(rival, sighting, key=_rank)
    if not (local and reported):
        return [Entry(request) for request in (local or reported).values()]

    entries = []
    for candidates in (_same_id, _twins):
        for _, local_key, reported_key in sorted(candidates(local.values(), reported)):
            if local_key in local and reported_key in reported:
                entries.append(_join(local.pop(local_key), reported.pop(reported_key)))
    return entries + [Entry(request) for request in (*local.values(), *reported.values())]


def _rank(sighting: Request) -> tuple[object, ...]:
    """The maker of a request beats a copy; then the line with final usage wins, whole."""
    usage = sighting.usage
    tie_break = repr(astuple(sighting))
    return -sighting.claim, usage.output, usage.prompt, sighting.reported_cost is not None, sighting.at, tie_break


def _same_id(local: Iterable[Request], reported: dict[str, Request]) -> Iterable[tuple[int, str, str]]:
    for ours in local:
        if theirs := reported.get(ours.request_id):
            yield abs(ours.usage.prompt - theirs.usage.prompt), ours.key, theirs.key


def _twins(local: Iterable[Request], reported: dict[str, Request]) -> Iterable[tuple[int, str, str]]:
    """Pair sightings by their tokens and time, where either has no request id."""
    by_tokens = defaultdict(list)
    for theirs in reported.values():
        by_tokens[fingerprint(theirs)].append(theirs)
    for ours in local:
        for theirs in by_tokens.get(fingerprint(ours), ()):
            if ours.request_id and theirs.request_id:
                continue
            apart = abs(ours.at - theirs.at)
            if ours.kind == "summary":
                near = apart <= _SUMMARY_TWIN_WINDOW
            else:
                near = apart <= TWIN_WINDOW and ours.session == theirs.session
            if near and (ours.thread == theirs.thread or theirs.thread.endswith(UNATTRIBUTED)):
                yield apart, ours.key, theirs.key


def fingerprint(sighting: Request) -> tuple[bool, int, int, int]:
    """What twins have in common."""
    return sighting.kind == "summary", sighting.usage.input, sighting.usage.read, sighting.usage.write


def _join(local: Request, reported: Request) -> Entry:
    """Telemetry has the final figures. The files know who asked, and why."""
    usage = reported.usage
    request = replace(
        local,
        request_id=reported.key,
        session=reported.session,
        at=reported.at,
        duration=reported.duration or local.duration,
        usage=replace(
            usage, write_1h=usage.write_1h or min(usage.write, local.usage.write_1h), searches=local.usage.searches
        ),
        version=local.version or reported.version,
        effort=local.effort or reported.effort,
        after=reported.after or local.after,
        reported_cost=reported.reported_cost,
    )
    return Entry(request, (local, reported))
