"""One request, however many sources observed it, in whatever order and however often."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter

from msgspec.structs import replace

from sidemeter.ledger.names import unlabelled
from sidemeter.request import PERHAPS_COPIED, UNATTRIBUTED, Request
from sidemeter.units import MINUTE, SECOND

TWIN_WINDOW = MINUTE
"""How far apart two observations that share no id may be, and still be of one request."""
_SUMMARY_TWIN_WINDOW = 5 * SECOND

_UNJUDGED = {
    **dict.fromkeys(("account", "agent_type", "miss_cause"), ""),
    **dict.fromkeys(("cost", "client_cost", "lifetime", "miss_tokens", "miss_cost", "miss_gap"), 0),
    "basis": "unpriced",
    "miss_parent": None,
}

in_order: Callable[[Request], tuple[int, str]] = attrgetter("at", "key")

_Pair = tuple[int, str, str]
"""How unlike two observations are, the key of the files', and the key of telemetry's."""


def merge(stored: Iterable[Request], observed: Iterable[Request]) -> list[Request]:
    """Keep each source's best observation of each request, then pair the files' with telemetry's.

    A stored request stands for its own observations, since whatever the ledger added to it is worked out again.
    """
    local: dict[str, Request] = {}
    reported: dict[str, Request] = {}
    for request in (*stored, *observed):
        for observation in request.observations or (request,):
            best = reported if observation.source == "otlp" else local
            rival = best.setdefault(observation.key, observation)
            if rival is not observation:
                _keep_better(best, rival, observation)
    _drop_former(local)
    if not (local and reported):
        return [*local.values(), *reported.values()]

    joined = []
    for candidates in (_same_id, _twins):
        for _, local_key, reported_key in sorted(candidates(local, reported)):
            if local_key in local and reported_key in reported:
                joined.append(_join(local.pop(local_key), reported.pop(reported_key)))
    return [*joined, *local.values(), *reported.values()]


def former_key(observation: Request) -> str:
    """A reply with no request id is known by its message id and its time. Format 2 stored it under the id alone."""
    message_id, has_time, _ = observation.key.partition(" at ")
    return message_id if has_time and observation.counted else ""


def fingerprint(observation: Request) -> tuple[bool, int, int, int]:
    """What twins have in common."""
    return observation.kind == "summary", observation.input, observation.read, observation.write


def _keep_better(best: dict[str, Request], rival: Request, observation: Request) -> None:
    """They have one key. A fork's copy keeps its request id, and a side question's replay keeps its session."""
    key = observation.key
    ids = {rival.request_id, observation.request_id} - {""}
    if len(ids) > 1 and rival.session != observation.session:  # a gateway gives every reply one message id
        key = f"{key} {observation.request_id}"
        rival = best.setdefault(key, observation)
    if rival.reader != observation.reader:
        older, newer = sorted((rival, observation), key=attrgetter("reader"))
        rival, observation = older, _with_claim_of(older, newer)
    best[key] = max(rival, observation, key=_rank)


def _with_claim_of(older: Request, newer: Request) -> Request:
    """A file that was moved since an older reader had it looks like a later copy of itself."""
    is_same_thread = unlabelled(older.thread) == unlabelled(newer.thread)
    has_same_marks = older.claim // PERHAPS_COPIED == newer.claim // PERHAPS_COPIED
    return replace(newer, claim=min(older.claim, newer.claim)) if is_same_thread and has_same_marks else newer


def _drop_former(local: dict[str, Request]) -> None:
    for each in [each for each in local.values() if not each.request_id]:
        former = local.get(former_key(each))
        if former and not former.request_id and (former.thread == each.thread or former.at == each.at):
            del local[former.key]


def _rank(each: Request) -> tuple[object, ...]:
    """The maker of a request beats a copy; then the line with final usage wins, whole; then the newer reader."""
    is_fuller = each.output, each.prompt, each.reader, each.reported_cost or 0
    is_final = each.basis != "pending", each.kind == "compaction"
    tie_break = each.at, not each.unfinished, each.thread, each.duration, each.origin, each.after
    return -each.claim, *is_fuller, *is_final, *tie_break


def _same_id(local: Mapping[str, Request], reported: Mapping[str, Request]) -> Iterator[_Pair]:
    for key, ours in local.items():
        if theirs := reported.get(ours.request_id):
            yield abs(ours.prompt - theirs.prompt), key, theirs.key


def _twins(local: Mapping[str, Request], reported: Mapping[str, Request]) -> Iterator[_Pair]:
    """Pair observations by their tokens and time, where either has no request id."""
    by_tokens = defaultdict(list)
    for theirs in reported.values():
        by_tokens[fingerprint(theirs)].append(theirs)
    for key, ours in local.items():
        for theirs in by_tokens.get(fingerprint(ours), ()):
            if (ours.request_id and theirs.request_id) or not ours.counted:
                continue
            apart = abs(ours.at - theirs.at)
            if ours.kind == "summary":
                near = apart <= _SUMMARY_TWIN_WINDOW
            else:
                near = apart <= TWIN_WINDOW and theirs.session in (ours.session, "")
            if near and (ours.thread == theirs.thread or theirs.thread.endswith(UNATTRIBUTED)):
                yield apart, key, theirs.key


def _join(local: Request, reported: Request) -> Request:
    """Telemetry has the final figures. The files know who asked, where and why."""
    local, reported = _as_observed(local), _as_observed(reported)
    return replace(
        local,
        request_id=reported.request_id or local.request_id or reported.key,
        session=reported.session or local.session,
        at=reported.at,
        duration=reported.duration or local.duration,
        model=reported.model,
        input=reported.input,
        output=reported.output,
        read=reported.read,
        write=reported.write,
        write_1h=reported.write_1h or min(reported.write, local.write_1h),
        tier=reported.tier,
        fast=reported.fast,
        version=local.version or reported.version,
        effort=local.effort or reported.effort,
        after=reported.after or local.after,
        client_cause=reported.client_cause,
        turn=local.turn or reported.turn,
        reported_cost=reported.reported_cost,
        unfinished=False,
        observations=(local, reported),
    )


def _as_observed(request: Request) -> Request:
    """Without what the ledger added, if it had been stored alone."""
    if request.source == "debug" or not request.lifetime_known:
        request = replace(request, write_1h=0)
    return replace(request, **_UNJUDGED)
