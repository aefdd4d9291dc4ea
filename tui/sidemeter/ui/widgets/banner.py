"""One line for the most urgent thing, which opens what it speaks of."""

from collections.abc import Sequence

from textual.reactive import reactive

from sidemeter.layout import Line, bar, styled, width_of
from sidemeter.ledger.alerts import miss_messages
from sidemeter.ledger.snapshot import Alert, Snapshot
from sidemeter.store.sums import Query
from sidemeter.ui.pages.limits import LimitsPage
from sidemeter.ui.pages.log import LogPage
from sidemeter.ui.pages.page import Page
from sidemeter.ui.pages.requests import MissesPage, RequestPage
from sidemeter.ui.pages.spend import page_of
from sidemeter.ui.widgets.lines import LineView, Open
from sidemeter.ui.widgets.pane import name_of
from sidemeter.units import MINUTE, SECOND, clock_time, plural

_ALERT_LEADS_FOR = 15 * SECOND
_SET_OFF_WITHIN = 6 * SECOND
_ALERT_SHOWN_FOR = 10 * MINUTE


class Banner(LineView):
    snapshot = reactive[Snapshot | None](None, repaint=False, always_update=True, init=False)
    notice = reactive[Line](list, repaint=False, init=False)
    """The answer to something that the user just did."""

    def watch_snapshot(self) -> None:
        self.redraw()

    def watch_notice(self) -> None:
        self.redraw()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.highlighted_line = 0 if has_focus else -1
        self.redraw()

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        if self.notice:
            return [[(" ", "text"), *self.notice]]
        return [_most_urgent(self.snapshot, width)[0]] if self.snapshot else ()

    def activate(self) -> None:
        if self.snapshot:
            self.post_message(Open(_most_urgent(self.snapshot, self.size.width)[1]))

    def on_click(self) -> None:
        self.activate()


def _most_urgent(snapshot: Snapshot, width: int) -> tuple[Line, Page]:
    """A fault outranks all but the newest alert."""
    at, news, page = _latest(snapshot, width)
    if snapshot.now - at < _ALERT_LEADS_FOR:
        return news, page
    if snapshot.problems:
        others = len(snapshot.problems) - 1
        more = f" (and {others} more in the Log)" if others else ""
        return styled(f" ✗ {snapshot.problems[0]}{more}", "warn"), LogPage()
    if snapshot.loading is not None:
        return [(f" Loading history {snapshot.loading:.0%} ", "dim"), (bar(snapshot.loading, 16), "accent")], LogPage()
    if snapshot.now - at < _ALERT_SHOWN_FOR:
        return news, page
    is_quiet = snapshot.recent.requests and not snapshot.recent.misses
    calm = f" ✓ no cache miss in the last {plural(snapshot.recent.requests, 'request')}" if is_quiet else ""
    return styled(calm, "dim"), MissesPage()


def _latest(snapshot: Snapshot, width: int) -> tuple[int, Line, Page]:
    alert = snapshot.alerts[0] if snapshot.alerts else Alert("", 0, "")
    # A warning that a cache will go cold is here only for as long as it holds, and so is always fresh.
    at, forms, page = snapshot.now if alert.kind == "expiry" else alert.at, [alert.message], _page_of(alert, snapshot)
    for miss in snapshot.misses[-1:]:
        if miss.at + _SET_OFF_WITHIN > alert.at:  # it leads even over an alert that it set off a moment later
            at, forms, page = miss.at, [*miss_messages(miss, name_of(miss.thread, snapshot))], RequestPage(miss)
    when = f"{clock_time(at, snapshot.now)} " if at and (width >= 70 or snapshot.now - at > MINUTE) else ""
    message = next((form for form in forms if width_of(styled(form)) <= width - 3 - len(when)), forms[-1])
    return at, [(" ▲ ", "bad"), (when, "dim"), (message, "bad")], page


def _page_of(alert: Alert, snapshot: Snapshot) -> Page:
    if "limit" in alert.kind:
        return LimitsPage()
    if alert.kind.startswith("miss"):
        return MissesPage()
    return page_of("agent", alert.thread, name_of(alert.thread, snapshot), Query()) if alert.thread else LogPage()
