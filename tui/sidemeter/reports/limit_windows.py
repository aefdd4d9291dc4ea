"""The windows of a plan's limits, present and past, with what was spent here in each."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from sidemeter.events import Limit, LimitHit
from sidemeter.ledger.limits import LEAST_RISE, is_same_window, was_used_elsewhere, window_start
from sidemeter.ledger.tally import Tally
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import DAY, FOREVER, SECOND

_READING_LAGS = 10 * SECOND


class Window(Struct):
    readings: list[Limit]
    """Oldest first. A refused request counts as a reading of 100."""
    hits: list[int] = []
    """When a request was refused."""

    @property
    def last(self) -> Limit:
        return self.readings[-1]

    @property
    def start(self) -> int:
        """For a window of unknown length, its first reading."""
        return window_start(self.last) or self.readings[0].at

    @property
    def peak(self) -> float:
        return max(reading.percent for reading in self.readings)


def windows(reader: Reader, since: int) -> tuple[list[Window], list[LimitHit]]:
    """Those that had not reset by a time, and the hits since then that do not say which window they were of."""
    found: list[Window] = []
    for reading in sorted(reader.limit_readings(since), key=lambda each: (each.account, each.window, each.resets or 0)):
        if not (found and is_same_window(found[-1].last, reading)):
            found.append(Window([]))
        found[-1].readings.append(reading)
    for window in found:
        window.readings.sort(key=lambda reading: reading.at)
    hits = {hit.at: hit for hit in reader.marks(LimitHit, None, since - 7 * DAY)}  # a fork copies the line
    for hit in hits.values():
        as_reading = Limit(hit.window, hit.at, 100, hit.resets, hit.account)
        for window in found:
            if is_same_window(window.last, as_reading):
                window.hits.append(hit.at)
    unplaced = [hit for hit in hits.values() if not (hit.window and hit.resets)]
    return found, [hit for hit in unplaced if hit.at >= since and reader.covers(hit.account)]


def spending_in(window: Window, models: Sequence[str]) -> Query:
    """A window that is named after a family of models, such as `seven_day_opus`, counts only those."""
    limit = window.last
    query = Query(window.start, limit.resets or FOREVER)
    if family := [model for model in models if f"-{limit.window.rpartition('_')[2]}-" in model]:
        query = query.narrowed(model=family)
    return query.narrowed(account=[limit.account]) if limit.account else query


def used_elsewhere(reader: Reader, window: Window, spending: Query, spent: Tally) -> float:
    """The points by which it rose with no spend here."""
    readings, points = window.readings, 0.0
    if window_start(window.last):
        readings = [replace(window.last, at=window.start, repeated_at=0, percent=0), *readings]
    for before, after in pairwise(readings):
        rise = after.percent - before.percent
        if rise >= LEAST_RISE and after.at not in window.hits:
            between = spending._replace(since=before.seen_at - _READING_LAGS, until=after.at + _READING_LAGS)
            if was_used_elsewhere(rise, after.at - before.seen_at, reader.sums.total(between), window.peak, spent):
                points += rise
    return points
