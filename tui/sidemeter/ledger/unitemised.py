"""What a client's own total for a session has beyond the requests that any source itemised.

Each process of a session is a *run*, which takes the count up from the last total written at an exit. So a run that
crashes is forgotten, runs side by side each miss the other's spend, and a fork starts from its parent's figure.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sidemeter.events import SessionTotal
from sidemeter.ledger.tally import SLOT
from sidemeter.request import UNITEMISED, Request

_ROUNDING = 1000  # a micro-dollar


class Stretch(NamedTuple):
    """A time in which one run spent, or several that overlapped."""

    since: int
    until: int
    spent: int
    seen_at: int


class Shortfall(NamedTuple):
    seen_at: int
    cost: int


def fullest(totals: Iterable[SessionTotal]) -> SessionTotal:
    return max(totals, key=lambda total: (total.cost, -total.until))


def run_at_exit(cost: int, number: int = 0) -> str:
    """An exit names no process, so its run is known by its cost; and by a number, should two have the same."""
    return f"{cost} {number}"


def combined(known: SessionTotal, news: SessionTotal) -> SessionTotal:
    """Two reports of one run."""
    base = known.base if news.base is None else news.base
    return replace(fullest([known, news]), base=base, since=max(known.since, news.since))


def stretches(own: Sequence[SessionTotal], relatives: Sequence[SessionTotal], first_request: int) -> list[Stretch]:
    """Oldest first. `relatives` are the totals of other sessions that share a count with this one."""
    runs = _runs(own, relatives, first_request)
    found: list[Stretch] = []
    for run in sorted(runs, key=lambda run: (run.since, run.until)):
        spent = run.cost - (run.base or 0)
        if found and run.since < found[-1].until:
            last = found.pop()
            found.append(Stretch(last.since, max(last.until, run.until), last.spent + spent, max(last.seen_at, run.at)))
        else:
            found.append(Stretch(run.since, run.until, spent, run.at))
    return found


def shortfalls(spending: Iterable[Stretch], itemised: Callable[[int, int], int]) -> list[Shortfall]:
    """Oldest first, and at most one to a slot.

    A request made just as a run starts can seem to belong to the run before, so a surplus passes to the next.
    """
    found: list[Shortfall] = []
    surplus = 0
    for stretch in spending:
        difference = stretch.spent - itemised(stretch.since, stretch.until) - surplus
        surplus = max(0, -difference)
        shortfall = Shortfall(stretch.seen_at, difference if difference >= _ROUNDING else 0)
        if found and shortfall.seen_at // SLOT <= found[-1].seen_at // SLOT:
            last = found.pop()
            shortfall = Shortfall(max(last.seen_at, shortfall.seen_at), last.cost + shortfall.cost)
        found.append(shortfall)
    return found


def balanced(stored: Sequence[Request], wanted: Sequence[Shortfall], blank: Callable[[int], Request]) -> list[Request]:
    """A session's unitemised rows, oldest first, with each run's brought to its shortfall. `blank` makes a row."""
    if sum(row.cost for row in stored) == sum(each.cost for each in wanted):
        return list(stored)
    rows, remaining = list[Request](), stored
    for each in wanted:
        own = [row for row in remaining if each is wanted[-1] or row.at // SLOT <= each.seen_at // SLOT]
        remaining = remaining[len(own) :]
        if own or each.cost:
            rows += _adjusted(own, each.cost, blank(each.seen_at))
    return rows


def _adjusted(stored: Sequence[Request], wanted: int, seen: Request) -> list[Request]:
    """Growth goes to the slot where it was seen and shrinkage comes off the latest, so past days stay as they were."""
    change = wanted - sum(row.cost for row in stored)
    if change > 0:
        in_slot = sum(row.cost for row in stored if row.key == seen.key)
        return [*(row for row in stored if row.key != seen.key), replace(seen, cost=in_slot + change)]
    rows = []
    for row in reversed(stored):
        taken = min(row.cost, -change)
        change += taken
        if taken < row.cost:
            rows.append(replace(row, cost=row.cost - taken))
    return rows[::-1]


def blank_row(session: str, at: int, nearest: Request | None) -> Request:
    """It is put down to where the main thread was working at the time."""
    thread = session + UNITEMISED
    key = f"{thread} {at // SLOT * SLOT}"
    row = Request("total", key, "", session, thread, at, "unitemised", "", basis="reported", counted=False)
    return replace(row, project=nearest.project, branch=nearest.branch, reader=nearest.reader) if nearest else row


def _runs(own: Sequence[SessionTotal], relatives: Sequence[SessionTotal], first_request: int) -> list[SessionTotal]:
    """One total for each run, each with its base and its start."""
    exits = sorted((total for total in own if not total.live), key=lambda total: (total.at, total.cost))
    live = sorted((total for total in own if total.live), key=lambda total: (total.started, total.cost))
    runs: list[SessionTotal] = []
    for total in exits:
        run = total if total.base is not None else _carrying_on(total, runs, relatives, first_request)
        base = run.base or 0
        # The plugin reported the same run while it lasted, and knows better when that began.
        twins = [each for each in live if each.base is not None and base <= each.base < run.cost >= each.cost]
        if twins:
            twin = fullest(twins)
            live.remove(twin)
            run = replace(run, at=max(run.at, twin.at), since=twin.since if twin.base == base else run.since)
        runs.append(run)
    for total in live:
        has_forerunner = any(other.started == total.started for other in (*runs, *relatives))
        was_loaded_late = first_request < total.since and not has_forerunner  # so its base is this run's own spend
        if total.base is not None and not was_loaded_late:
            runs.append(total)
        elif not any(each.started == total.started and each.cost >= total.cost for each in exits):
            runs.append(_carrying_on(total, runs, relatives, first_request))
    return runs


def _carrying_on(
    total: SessionTotal, runs: Sequence[SessionTotal], relatives: Sequence[SessionTotal], first_request: int
) -> SessionTotal:
    """A total that does not say where it started from: the last run of its count, its parent's figure, or nothing."""
    if before := [run for run in runs if run.started == total.started]:
        previous = fullest(before)
        return replace(total, base=min(previous.cost, total.cost), since=min(previous.until, total.until))
    inherited = [
        other.cost
        for other in relatives
        if other.started == total.started and other.at < first_request and other.cost <= total.cost
    ]
    follows_a_crash = any(other.started < total.started for other in runs)
    return replace(total, base=max(inherited, default=0), since=total.started if follows_a_crash else 0)
