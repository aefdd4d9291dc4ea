"""The one thing worth saying of a row of the live tree beyond its columns."""

from sidemeter.layout import Line, styled
from sidemeter.ledger.snapshot import Row
from sidemeter.reports.cells import situation, warmth
from sidemeter.units import DOLLAR, money, plural

_DEAR_TO_WAKE = DOLLAR // 2


def note_on(row: Row, now: int) -> Line:
    if row.alive and row.stop and row.stop.step == "failed":
        return styled(f"not stopped: {row.stop.reason}", "bad")
    if row.is_unseen:
        return styled(situation(row, now), "bad")
    if row.state == "needs_you":
        return styled(situation(row, now), "warn")
    if row.state == "limited" or (row.state == "failed" and row.detail):
        return styled(situation(row, now), "bad")
    if row.alive and row.timetable and row.timetable.daily_cost is not None:
        daily, runs = money(row.timetable.daily_cost, estimated=True), plural(row.timetable.runs, "run")
        return [(f"{daily} a day if left running", "warn"), (f"; {runs} so far", "dim")]
    if row.is_idle and row.cache:
        return styled(warmth(row.cache, now), "warn")
    if row.recent.misses and row.below is None:
        return styled(f"{plural(row.recent.misses, 'cache miss')}, +{money(row.recent.miss_cost)}", "bad")
    if row.state == "waiting" and row.cache and row.cache.expires and (row.cache.wake_cost or 0) >= _DEAR_TO_WAKE:
        return styled(warmth(row.cache, now), "dim")
    return []
