"""What Claude Code's own total for a session has beyond the requests that any source itemised.

Its count carries on across a resume, restarts at /clear, forgets a run that crashed, and in a fork
starts from the parent's figure.
"""

from collections.abc import Iterable, Sequence

from sidemeter.events import SessionTotal

_ROUNDING = 1000  # a micro-dollar


def fullest(totals: Iterable[SessionTotal]) -> SessionTotal:
    return max(totals, key=lambda total: (total.cost, -total.until))


def counts(totals: Sequence[SessionTotal]) -> list[SessionTotal]:
    """The fullest total of each of a session's counts, in order. Only a crash before any exit starts another."""
    latest = max(total.started for total in totals)
    first_exit = min((total.started for total in totals if not total.live), default=latest)
    crashed = sorted((total for total in totals if total.started < first_exit), key=lambda total: total.started)
    return [*crashed, fullest(total for total in totals if total not in crashed)]


def inherited(own: SessionTotal, relatives: Iterable[SessionTotal], first_request: int) -> int:
    """The part of a fork's total that another session of the same count had spent before the fork's first request."""
    return max((other.cost for other in relatives if other.at < first_request and other.cost <= own.cost), default=0)


def shortfall(spent: int, itemised: int) -> int:
    return spent - itemised if spent - itemised >= _ROUNDING else 0


def adjustments(booked: Sequence[tuple[int, int]], wanted: int, slot: int) -> list[tuple[int, int]]:
    """Changes by slot that bring what is booked to `wanted`.

    Growth goes to the slot where it was seen and shrinkage comes off the latest, so that past days stay as they were.
    """
    change = wanted - sum(cost for _, cost in booked)
    if change > 0:
        return [(slot, change)]
    changes = []
    for booked_slot, cost in sorted(booked, reverse=True):
        if taken := min(cost, -change):
            changes.append((booked_slot, -taken))
            change += taken
    return changes
