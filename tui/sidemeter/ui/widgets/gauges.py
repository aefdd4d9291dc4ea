"""The head of the screen: today's cost, the rate, and a gauge for the budget and each plan limit."""

from collections.abc import Sequence

from textual import events
from textual.geometry import Size
from textual.reactive import reactive

from sidemeter.layout import Line, Role, bar, ends, fit, joined, styled, width_of
from sidemeter.ledger.limits import Outlook, limit_name
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.reports.cells import cost_text
from sidemeter.store.sums import Query
from sidemeter.ui.pages.limits import WindowPage
from sidemeter.ui.pages.page import Page
from sidemeter.ui.pages.spend import page_of
from sidemeter.ui.widgets.lines import LineView, Open
from sidemeter.units import DOLLAR, clock_time, local, money

_NEARING = 0.8
_A_GAUGE = 56
"""The width that one needs to stand beside another."""
_WIDEST_GAUGE = 72
_SHORT_SCREEN = 28


class Gauges(LineView):
    snapshot = reactive[Snapshot | None](None, repaint=False, always_update=True, init=False)

    def __init__(self, daily_budget: int, connect_key: str) -> None:
        super().__init__("gauges")
        self._budget, self._connect_key, self._chosen = daily_budget, connect_key, 0

    def watch_snapshot(self) -> None:
        self.redraw()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self._chosen = 1
        self.redraw()

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        if self.snapshot is None:
            return [styled(" Starting…", "dim")]
        lines = [self._today(self.snapshot, width)]
        rows = self._rows(self.snapshot, width)
        names = {
            outlook: limit_name(outlook.limit, (each.limit for each in self.snapshot.limits))
            for row in rows
            for outlook in row
        }
        indent = max(map(len, names.values()), default=0)
        for row in rows:
            room = min(_WIDEST_GAUGE, width // len(row))
            gauges = (_limit(outlook, names[outlook].ljust(indent), self.snapshot.now, room) for outlook in row)
            lines.append([span for gauge in gauges for span in fit(gauge, room)])
        self._chosen = min(self._chosen, len(rows))
        self.highlighted_line = self._chosen if self.has_focus else -1
        self.virtual_size = Size(0, len(lines))
        return lines

    def move(self, lines: int) -> None:
        self._chosen = max(0, self._chosen + lines)
        self.redraw()

    def activate(self) -> None:
        self._open(self._chosen, 0)

    def on_click(self, event: events.Click) -> None:
        self._open(event.y, event.x)

    def _open(self, line: int, x: int) -> None:
        if (snapshot := self.snapshot) is None:
            return
        rows = self._rows(snapshot, self.size.width)
        page: Page = page_of("day", str(local(snapshot.now).date()), "Today", Query())
        if 0 < line <= len(rows):
            row = rows[line - 1]
            limit = row[min(len(row) - 1, x // max(1, min(_WIDEST_GAUGE, self.size.width // len(row))))].limit
            page = WindowPage(limit.window, limit.account, limit_name(limit, (each.limit for each in snapshot.limits)))
        self.post_message(Open(page))

    def _rows(self, snapshot: Snapshot, width: int) -> list[Sequence[Outlook]]:
        """A short screen has one line, for those that press most."""
        a_line, limits = max(1, width // _A_GAUGE), snapshot.limits
        if self.app.size.height < _SHORT_SCREEN:
            pressing = sorted(limits, key=lambda each: (each.verdict not in ("full", "fills"), -each.limit.percent))[
                :a_line
            ]
            limits = tuple(each for each in limits if each in pressing)
        return [limits[start : start + a_line] for start in range(0, len(limits), a_line)]

    def _today(self, snapshot: Snapshot, width: int) -> Line:
        spent: Line = [(f" {cost_text(snapshot.today, sign=True)}", "strong"), (" today", "dim")]
        now: Line = styled("not spending ", "dim") if not _is_any_at_work(snapshot) else []
        if (rate := snapshot.rate) is not None:
            figure = (
                f"{'~' * bool(snapshot.recent.estimated)}${rate / DOLLAR:,.0f}"
                if rate >= 10 * DOLLAR
                else money(rate, bool(snapshot.recent.estimated))
            )
            now = [(f"{figure}/h", "strong"), (" now ", "dim")]
        extras = [self._budget_gauge(snapshot, width), self._attention(snapshot)]
        if snapshot.limits:
            extras.append(styled("at list price", "dim"))
        return ends(joined([spent, *extras], width - width_of(now) - 1, " "), now, width)

    def _budget_gauge(self, snapshot: Snapshot, width: int) -> Line:
        if not self._budget:
            return []
        share = snapshot.today.cost / self._budget
        return [
            *_gauge(share, _gauge_width(width), _role(share)),
            (f" of {money(self._budget).removesuffix('.00')}", "dim"),
        ]

    def _attention(self, snapshot: Snapshot) -> Line:
        """A source takes room only when something should be done about it."""
        if failed := [name for name, state in snapshot.health if state == "failed"]:
            return styled(f"✗ {', '.join(failed)} failed", "bad")
        return styled(f"· press {self._connect_key} to connect", "warn") if snapshot.needs_setup else []


def _is_any_at_work(snapshot: Snapshot) -> bool:
    return any(row.state in ("working", "tool") for row in snapshot.rows())


def _limit(outlook: Outlook, name: str, now: int, width: int) -> Line:
    limit = outlook.limit
    role = "warn" if outlook.full_at else _role(limit.percent / 100)
    forecast = {"full": "limit hit", "lasts": "will last"}.get(outlook.verdict, "")
    if outlook.full_at:
        forecast = f"full by {clock_time(outlook.full_at, now)}"
    resets = f"resets {clock_time(limit.resets, now)}" if limit.resets else ""
    start: Line = [(f" {name} ", "dim"), (f"{limit.percent:3.0f}% ", "strong")]
    start += _gauge(limit.percent / 100, _gauge_width(width), role)
    words = joined(
        [styled(forecast, role) if forecast else [], styled(resets, "dim")], width - width_of(start) - 1, ", "
    )
    return [*start, (" ", "text"), *words]


def _gauge_width(width: int) -> int:
    return max(5, min(20, width - 45))


def _role(share: float) -> Role:
    if share >= 1:
        return "bad"
    return "warn" if share >= _NEARING else "good"


def _gauge(share: float, width: int, role: Role) -> Line:
    filled = bar(share, width)
    return [(filled, role), ("─" * (width - len(filled)), "border")]
