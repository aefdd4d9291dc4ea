"""The plan limits that Codex notes after each request."""

from collections.abc import Iterator

from sidemeter.clients.codex.files import CODEX
from sidemeter.clients.codex.lines import LimitWindow, RateLimits
from sidemeter.events import Limit
from sidemeter.ingest.values import clean
from sidemeter.units import DAY, MINUTE, SECOND

_WINDOWS = {300: "five_hour", 10080: "seven_day"}
_LATEST_RESET = 400 * DAY


def readings(limits: RateLimits, at: int, account: str) -> Iterator[Limit]:
    """A limit other than the plan's own is of some models alone, and carries its name."""
    whose = "" if limits.limit_id in (None, CODEX) else f"_{clean(limits.limit_id or '', 30)}"
    for rank, window in (("primary", limits.primary), ("secondary", limits.secondary)):
        if window:
            name = _window_name(window.window_minutes) or rank
            yield Limit(name + whose, at, window.used_percent, _resets(window, at), account, client=CODEX)


def _window_name(minutes: int | None) -> str:
    if not minutes:
        return ""
    hours = round(minutes / 60)  # some clients give 299 and 10,079
    return _WINDOWS.get(hours * 60) or (f"{hours}_hour" if hours else f"{minutes}_minute")


def _resets(window: LimitWindow, at: int) -> int | None:
    resets = None
    if isinstance(window.resets_at, int):
        resets = window.resets_at * SECOND
    elif window.resets_in_seconds is not None:
        resets = (at + window.resets_in_seconds * SECOND) // MINUTE * MINUTE
    return resets if resets and resets < at + _LATEST_RESET else None
