"""Sums of requests, and the time slots that they are kept in."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from sidemeter.request import Kind, Origin, Usage
from sidemeter.units import MINUTE, SECOND

SLOT = 15 * MINUTE
"""Every time zone's midnight falls on a slot's edge, so one set of sums serves them all."""
STEP = 10 * SECOND
"""The finer slot that the live graphs draw from."""

G = TypeVar("G")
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
    unitemised_cost: int = 0
    unfinished: int = 0
    """How many requests never got their final count of output tokens."""
    pending: int = 0
    lost: int = 0
    unreported: int = 0
    """How many requests telemetry lacked, of a client that sends summaries."""

    @property
    def prompt(self) -> int:
        return self.input + self.read + self.write

    def as_usage(self, model: str) -> Usage:
        return Usage(model, self.input, self.output, self.read, self.write, self.write_1h)

    @property
    def hit_rate(self) -> float | None:
        return self.read / self.prompt if self.prompt > 0 else None

    @property
    def are_summaries_known(self) -> bool:
        """Transcripts never have them, so none is known to mean none only where telemetry had every request."""
        return self.summaries > 0 or not (self.unreported or self.unitemised_cost)

    @property
    def summary_share(self) -> float | None:
        return self.summary_cost / self.cost if self.cost > 0 else None


def total(tallies: Iterable[Tally]) -> Tally:
    rows = list(tallies)
    return rows[0] if len(rows) == 1 else Tally(*map(sum, zip(*rows, strict=True)))


def grouped(rows: Iterable[tuple[G, Tally]], key: Callable[[G], K]) -> dict[K, Tally]:
    groups: dict[K, list[Tally]] = {}
    for group, tally in rows:
        groups.setdefault(key(group), []).append(tally)
    return {name: total(tallies) for name, tallies in groups.items()}
