"""Spend in fine steps over the last minutes, for the graphs and the rates. Only steps that changed are read again."""

from collections import defaultdict
from operator import itemgetter

from sidemeter.ledger.recent import RECENT, recent
from sidemeter.ledger.snapshot import Period, Split
from sidemeter.ledger.tally import SLOT, STEP, Tally, grouped, total
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query, Sums
from sidemeter.units import FOREVER, HOUR

LONGEST = HOUR
"""A longer period is drawn from the rollup."""

Slots = dict[str, dict[int, Tally]]


class Window:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._by_source: dict[int, Sums] = {}
        """Each step's sums by kind and model."""
        self._by_thread: Slots = {}
        self._stamps: dict[int, str] = {}

    def refresh(self, now: int, length: int) -> None:
        length = length if length <= LONGEST else RECENT
        start = (now - length) // STEP * STEP
        stamps = self._reader.requests.step_stamps(start, now)
        if stamps != self._stamps:
            changed = [step for step, _ in stamps.items() ^ self._stamps.items() if step >= start]
            self._stamps = stamps
            self._read(start, min(changed, default=FOREVER))

    def recent(self, thread: str, now: int) -> Tally:
        return recent(self._by_thread.get(thread, {}).items(), now)

    def threads(self) -> set[str]:
        return set(self._by_thread)

    def overall(self, now: int) -> Tally:
        steps = ((step, tally) for step, sums in self._by_source.items() for _, tally in sums)
        return recent(steps, now)

    def period(self, now: int, length: int) -> Period:
        step = STEP if length <= LONGEST else SLOT
        until = now // step * step + step
        since = until - length
        if step == STEP:
            sums = [row for start, rows in self._by_source.items() if since <= start < until for row in rows]
            by_thread = self._by_thread
        else:
            sums = self._reader.sums.by(Query(since, until), "slot", "kind", "model", "thread")
            by_thread = _slots_of_each(sums, 3)
        splits: dict[Split, Slots] = {
            "agent": by_thread,
            "source": _slots_of_each(sums, 1),
            "model": _slots_of_each(sums, 2),
        }
        slots = grouped(sums, itemgetter(0))
        return Period(since, until, step, slots, splits, total(slots.values()))

    def _read(self, start: int, since: int) -> None:
        sums = self._reader.sums.by_step(since, "kind", "model", "thread")
        by_source = defaultdict(list, {step: rows for step, rows in self._by_source.items() if start <= step < since})
        for key, tally in grouped(sums, itemgetter(0, 1, 2)).items():
            by_source[key[0]].append((key, tally))
        by_thread: defaultdict[str, dict[int, Tally]] = defaultdict(dict)
        for thread, steps in self._by_thread.items():
            if kept := {step: tally for step, tally in steps.items() if start <= step < since}:
                by_thread[thread] = kept
        for (step, thread), tally in grouped(sums, itemgetter(0, 3)).items():
            by_thread[thread][step] = tally
        self._by_source, self._by_thread = by_source, by_thread


def _slots_of_each(sums: Sums, index: int) -> Slots:
    """By the value at that place in the keys, which begin with their slot."""
    found: Slots = {}
    for (slot, value), tally in grouped(sums, itemgetter(0, index)).items():
        found.setdefault(value, {})[slot] = tally
    return found
