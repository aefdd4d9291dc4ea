"""What the screen needs of a thread's latest requests, kept small and brought up to date from the end."""

from collections.abc import Sequence
from typing import NamedTuple

from sidemeter.events import Tick
from sidemeter.ledger.cache import WORK
from sidemeter.ledger.cadence import Call, as_call, cadence, next_request_costs
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.requests import Entry
from sidemeter.ledger.snapshot import Cache, Cadence

MOST_KEPT = 200


class Trail(NamedTuple):
    calls: Sequence[Call] = ()
    ticks: Sequence[Tick] = ()
    unreported: Sequence[int] = ()
    """The times of the working requests that telemetry has not had."""
    last_request: int = 0
    model: str = ""
    cache: Cache | None = None
    cadence: Cadence = Cadence()

    @property
    def last_was_reported(self) -> bool:
        """Telemetry had its latest working request."""
        return self.last_request > max(self.unreported, default=0)

    def renewed(
        self, oldest: int, since: int, latest: Sequence[Entry], ticks: Sequence[Tick], prices: Prices
    ) -> "Trail":
        """Forget what is before `oldest`, and take all from `since` on afresh.

        `latest` is oldest first, and also reaches back two working requests.
        """
        fresh = [entry for entry in latest if entry.request.at >= since]
        calls = [call for call in self.calls if oldest <= call.at < since]
        calls += [as_call(entry) for entry in fresh if entry.request.kind == "summary"]
        ticks = [*(tick for tick in self.ticks if oldest <= tick.at < since), *ticks]
        unreported = [at for at in self.unreported if oldest <= at < since]
        unreported += [entry.request.at for entry in fresh if entry.request.kind in WORK and not entry.is_reported]

        works = [entry for entry in latest if entry.request.kind in WORK]
        work = next((entry for entry in reversed(works) if entry.carries_on), None)
        costs = next_request_costs(work, prices) if work else None
        return Trail(
            calls[-MOST_KEPT:],
            ticks,
            unreported[-MOST_KEPT:],
            works[-1].request.at if works else 0,
            works[-1].request.usage.model if works else "",
            _cache(work, latest, costs) if work else None,
            cadence(calls[-MOST_KEPT:], ticks, costs),
        )


def _cache(work: Entry, latest: Sequence[Entry], costs: tuple[int, int] | None) -> Cache:
    last_used = max(entry.request.started for entry in latest if entry.lifetime)
    warm_cost, wake_cost = costs or (None, None)
    return Cache(work.request.context.prompt, last_used + work.lifetime, wake_cost, work.lifetime_fell, warm_cost)
