"""Sums of requests, and the time slots that they are kept in."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from sidemeter.events import Kind, Origin
from sidemeter.ledger.requests import Entry
from sidemeter.units import MINUTE, SECOND

SLOT = 15 * MINUTE
"""Every time zone's midnight falls on a slot's edge, so one set of sums serves them all."""
PULSE = 10 * SECOND
"""The finer slot that the live graphs draw from."""

K = TypeVar("K", bound=Hashable)

KIND_NAMES: dict[Kind, str] = {
    "main": "main thread",
    "agent": "agents",
    "summary": "summaries",
    "compaction": "compaction",
    "side": "side requests",
    "unitemised": "unitemised",
}
ORIGIN_NAMES: dict[Origin, str] = {
    "notification": "agent notifications",
    "scheduled": "scheduled tasks",
    "peer": "other sessions",
    "teammate": "teammates",
}


class Tally(NamedTuple):
    requests: int = 0
    cost: int = 0
    input: int = 0
    output: int = 0
    read: int = 0
    write: int = 0
    write_1h: int = 0
    summaries: int = 0
    summary_cost: int = 0
    misses: int = 0
    miss_cost: int = 0
    estimated: int = 0
    """How many requests were priced from their tokens."""
    unpriced: int = 0
    unattended_cost: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.read + self.write

    @property
    def hit_rate(self) -> float | None:
        return self.read / self.prompt if self.prompt > 0 else None

    @property
    def summary_share(self) -> float | None:
        return self.summary_cost / self.cost if self.cost > 0 else None


class Bucket(NamedTuple):
    """What a tally is kept under."""

    thread: str
    slot: int
    session: str
    kind: Kind
    model: str
    origin: Origin


def total(tallies: Iterable[Tally]) -> Tally:
    rows = list(tallies)
    return rows[0] if len(rows) == 1 else Tally(*map(sum, zip(*rows, strict=True)))


def negated(tally: Tally) -> Tally:
    return Tally(*(-figure for figure in tally))


def grouped(rows: Iterable[tuple[Bucket, Tally]], key: Callable[[Bucket], K]) -> dict[K, Tally]:
    groups: dict[K, list[Tally]] = {}
    for bucket, tally in rows:
        groups.setdefault(key(bucket), []).append(tally)
    return {group: total(tallies) for group, tallies in groups.items()}


def tallies(entries: Iterable[Entry], slot: int) -> list[tuple[Bucket, Tally]]:
    """Sum entries into slots. An advisor's part goes under its own model."""
    groups: dict[tuple[str, int, str, Kind, str, Origin], list[Entry]] = defaultdict(list)
    for entry in entries:
        request = entry.request
        key = (
            request.thread,
            request.at - request.at % slot,
            request.session,
            request.kind,
            request.usage.model,
            request.origin,
        )
        groups[key].append(entry)
    rows: list[tuple[Bucket, Tally]] = []
    for key, group in groups.items():
        bucket = Bucket(*key)
        requests = cost = fresh = output = read = write = write_1h = misses = miss_cost = estimated = unpriced = 0
        for entry in group:
            usage = entry.request.usage
            requests += 1
            cost += entry.cost
            fresh += usage.input
            output += usage.output
            read += usage.read
            write += usage.write
            write_1h += usage.write_1h
            if entry.basis == "estimated":
                estimated += 1
            elif entry.basis == "unpriced":
                unpriced += 1
            if entry.miss:
                misses += 1
                miss_cost += entry.miss.extra
            if entry.advisor_costs:
                cost -= sum(entry.advisor_costs)
                rows += _advisors(entry, bucket)
        summaries = (requests, cost) if bucket.kind == "summary" else (0, 0)
        tokens = (fresh, output, read, write, write_1h)
        unattended = cost if bucket.origin else 0
        rows.append(
            (bucket, Tally(requests, cost, *tokens, *summaries, misses, miss_cost, estimated, unpriced, unattended))
        )
    return rows


def _advisors(entry: Entry, bucket: Bucket) -> Iterable[tuple[Bucket, Tally]]:
    for usage, cost in zip(entry.request.advisors, entry.advisor_costs, strict=True):
        tally = Tally(0, cost, usage.input, usage.output, usage.read, usage.write, usage.write_1h)
        yield (
            bucket._replace(model=usage.model, kind="side"),
            tally._replace(unattended_cost=cost * bool(bucket.origin)),
        )
