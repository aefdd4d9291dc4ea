"""One line for tmux or Claude Code's status line."""

from sidemeter.ledger.recent import RECENT, rate
from sidemeter.reports.cells import cost_text, limit_text
from sidemeter.store.database import EVERYONE
from sidemeter.store.reader import Reader
from sidemeter.units import money, percent


def status_line(reader: Reader, now: int) -> str:
    """It holds no task name, so nothing in it can be taken for a tmux format."""
    with reader.database.transaction():
        today, lately = reader.today(now), reader.recent(EVERYONE, now).tally
        started = min((thread.first_at for thread in reader.threads_active(now - RECENT).values()), default=now)
        limits = reader.limits(now)
    parts = [f"{cost_text(today, sign=True)} today"]
    if lately.requests:
        if (hourly := rate(lately.cost, started, now)) is not None:
            parts.append(f"{money(hourly, bool(lately.estimated))}/h")
        parts.append(f"cache {percent(lately.hit_rate)}")
    if lately.misses:
        parts.append(f"▲{lately.misses} +{money(lately.miss_cost)}")
    return " · ".join([*parts, *(limit_text(limit, now) for limit in limits)])
