"""What to say before a stop: what each target is doing, and what leaving it and stopping it would cost."""

from collections.abc import Iterable

from sidemeter.control.plan import Target
from sidemeter.ledger.snapshot import Row
from sidemeter.reports.cells import situation
from sidemeter.units import countdown, money


def by_stake(targets: Iterable[Target]) -> list[Target]:
    """The most money at stake first."""
    return sorted(targets, key=lambda target: -sum(map(_cost_if_left, target.ending)))


def _cost_if_left(row: Row) -> int:
    if row.timetable:
        return row.timetable.daily_cost or row.timetable.run_cost or 0
    return (row.cache and row.cache.wake_cost) or 0


def woken_by(target: Target, row: Row) -> Row | None:
    """The parent that makes a request because a row is stopped."""
    parent = target.session.row(row.parent)
    is_woken = parent and parent not in target.ending and target.client.is_woken(target.session, parent, row)
    return parent if is_woken else None


def particulars(target: Target, row: Row, now: int) -> list[str]:
    """What a row is doing, and then its prices."""
    lines = [situation(row, now)]
    instance = target.session.instances.get(row.session)
    if row.idle_for is not None and not (instance and instance.pid):
        lines.append("its commands cannot be seen from here, and may be at work")
    if left := _if_left(row, now):
        lines.append(f"if left: {left}")
    if parent := woken_by(target, row):
        cost = parent.cache.cost_at(now) if parent.cache else None
        price = "one request" if cost is None else money(cost, estimated=True)
        is_cold = bool(parent.cache and parent.cache.is_cold(now))
        lines.append(f"if stopped now: its parent, {parent.shown_name}, wakes for {price}{' (cold)' * is_cold}")
    return lines


def _if_left(row: Row, now: int) -> str:
    if times := row.timetable:
        if times.daily_cost is not None:
            return f"{money(times.daily_cost, estimated=True)} a day"
        return "" if times.run_cost is None else f"{money(times.run_cost, estimated=True)} when it runs"
    if row.kind == "workflow":
        return f"{money(row.rate, estimated=True)} an hour" if row.rate else ""
    cache = row.cache
    if cache is None or cache.wake_cost is None or cache.warm_cost is None:
        return ""
    cold, warm = money(cache.wake_cost, estimated=True), money(cache.warm_cost, estimated=True)
    if cache.expires is None:
        return f"{warm} to wake while its cache lasts, and {cold} after"
    if cache.is_cold(now):
        return f"{cold} to wake, its cache being cold"
    return f"{warm} to wake now, {cold} once cold in {countdown(cache.expires - now)}"


def consequences(targets: Iterable[Target]) -> list[str]:
    notes = []
    for target in targets:
        if process := target.process:
            notes.append(target.client.whole_stop(process)[1])
        elif target.row.kind in ("session", "schedule"):
            notes.append(f"The session {target.session.main.shown_name} stays open.")
        parent = target.session.row(target.row.parent)
        if target.row.kind == "workflow":
            notes.append("The run ends, and none of its queued agents starts.")
        elif parent and parent.kind == "workflow":
            notes.append(f"The workflow {parent.name} carries on with its next agent; stop it to end the run.")
    return list(dict.fromkeys(notes))
