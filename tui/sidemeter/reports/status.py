"""One line for tmux or Claude Code's status line."""

from sidemeter.ledger.recent import RECENT, rate, recent
from sidemeter.ledger.tally import STEP
from sidemeter.reports.cells import cost_text, limit_text
from sidemeter.store.reader import Reader
from sidemeter.units import money, percent


def status_line(reader: Reader, now: int) -> str:
    """It holds no task name, so nothing in it can be taken for a tmux format."""
    with reader.database.transaction():
        steps = reader.sums.by_step((now - RECENT) // STEP * STEP, "thread")
        today, lately = reader.today(now), recent(((step, tally) for (step, _), tally in steps), now).tally
        spenders = reader.threads.described(thread for (_, thread), _ in steps)
        started = min((thread.first_at for thread in spenders.values()), default=now)
        limits = reader.limits(now)
    parts = [f"{cost_text(today, sign=True)} today"]
    if lately.requests:
        if (hourly := rate(lately.cost, started, now)) is not None:
            parts.append(f"{money(hourly, bool(lately.estimated))}/h")
        parts.append(f"cache {percent(lately.hit_rate)}")
    if lately.misses:
        parts.append(f"▲{lately.misses} +{money(lately.miss_cost)}")
    return " · ".join([*parts, *(limit_text(limit, limits, now) for limit in limits)])
