"""Loops and wake-ups, as the transcript and the plugin both tell of them."""

import re

from sidemeter.events import Event, Label, Schedule
from sidemeter.ingest.values import clean, plausible_times
from sidemeter.units import DAY

WAKE_UP = "wakeup"
"""Each wake-up is a new job. A session's share this in place of their ids, so that a self-paced loop is one row."""

_TIME_OF_DAY = re.compile(r"\d+ \d+ \* \* \*")
_FARTHEST = 400 * DAY


def schedule_key(session: str, job: str) -> str:
    """A job's id alone is not enough: a fork, and each session of a project, can hold the same job."""
    return f"{clean(job, 40)}-{session[:8]}"


def is_wake_up(cron: str, recurring: bool) -> bool:
    """Any other job that runs once names its day."""
    return not recurring and bool(_TIME_OF_DAY.fullmatch(cron))


def schedule_events(
    session: str, at: int, *, key: str, job: str, cron: str, words: str, recurring: bool, next_run: object
) -> list[Event]:
    if key == schedule_key(session, WAKE_UP):
        name = "Scheduled wake-up"
    elif recurring:
        name = words if words not in ("", cron) else f"Loop at {cron}"
    else:
        name = "One scheduled run"
    due = None
    if isinstance(next_run, int | float) and plausible_times().start <= next_run < at + _FARTHEST:
        due = int(next_run)
    return [
        Label(key, session, clean(name), at=at, role="schedule"),
        Schedule(key, at, clean(job, 40), clean(cron), recurring, due),
    ]
