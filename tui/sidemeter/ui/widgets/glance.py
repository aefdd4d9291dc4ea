"""The Agents view: the live tree and the three panes, sharing the room."""

from typing import get_args

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.reactive import reactive
from textual.widget import Widget

from sidemeter.clients.registry import CLIENTS
from sidemeter.ledger.snapshot import Snapshot, Split
from sidemeter.ui.actions import Keymap
from sidemeter.ui.listing import following
from sidemeter.ui.preferences import Preferences
from sidemeter.ui.tree import SORTS
from sidemeter.ui.widgets.agent_list import AgentList
from sidemeter.ui.widgets.cache_pane import CachePane
from sidemeter.ui.widgets.cost_pane import CostPane
from sidemeter.ui.widgets.lines import LineView
from sidemeter.ui.widgets.pane import Pane
from sidemeter.ui.widgets.summaries_pane import SummariesPane, lanes
from sidemeter.ui.widgets.table_view import TableView
from sidemeter.units import SECOND

_SIDE_BY_SIDE = 76
_BORDER = 2
_LEAST_COST, _LEAST_OTHER = 7, 3
_LEAST_TREE = 9
_LARGE_SHARE = 0.25
"""Summaries that are this much of spend get more lanes without being asked."""


class Glance(Container):
    snapshot = reactive[Snapshot | None](None, repaint=False, always_update=True, init=False)

    def __init__(self, preferences: Preferences, keymap: Keymap) -> None:
        super().__init__(id="glance")
        self._preferences, self._keymap = preferences, keymap
        self.agents = AgentList(preferences.sort, id="agents")
        self.cost = CostPane(preferences.colours, id="cost")
        self.cache, self.summaries = CachePane(id="cache"), SummariesPane(id="summaries")
        self.panes: tuple[Pane, ...] = (self.cost, self.cache, self.summaries)
        self._below = Container(self.cost, Container(self.cache, self.summaries, id="minor"), id="panes")
        self._wanted: Pane | None = None

    @property
    def rows(self) -> AgentList:
        return self.agents

    @property
    def filter(self) -> str:
        return self.agents.listed.filter

    @property
    def subject(self) -> str:
        """The thread of the selected row."""
        item = self.agents.item
        return item.row.key if item and item.shape != "more" else ""

    @property
    def copyable(self) -> str:
        return self.subject

    def compose(self) -> ComposeResult:
        yield self.agents
        yield self._below

    def watch_snapshot(self, before: Snapshot | None, snapshot: Snapshot) -> None:
        self.agents.if_empty = self._if_no_agents()
        self.agents.snapshot = snapshot
        # The graphs move once a second, and at once for a miss or a new range.
        if before is None or _beat(before) != _beat(snapshot):
            for pane in self.panes:
                pane.snapshot = snapshot
        self.share_room()

    def on_resize(self) -> None:
        self.share_room()
        self.agents.relist()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self.screen.focused:
            self._preferences.focus = event.widget.id or ""
            self.give_room_to(event.widget)

    def on_table_view_heading_clicked(self, event: TableView.HeadingClicked) -> None:
        self.sort_by(event.column)

    def last_focused(self) -> LineView:
        return next((pane for pane in self.panes if pane.id == self._preferences.focus), self.agents)

    def sort_by(self, sort: str | None = None) -> None:
        """By default, by the next."""
        self._preferences.sort = sort or following(tuple(SORTS), self.agents.listed.sort)
        self.agents.sort_by(self._preferences.sort)

    def recolour(self) -> None:
        self._preferences.colours = self.cost.split = following(get_args(Split), self.cost.split)
        self.cost.forget_colours()
        self.cost.redraw()

    def filter_by(self, text: str) -> None:
        self.agents.listed.filter = text
        self.agents.if_empty = self._if_no_agents()
        self.agents.filter_by(text)
        self.share_room()

    def fold(self, everything: bool) -> None:
        if everything:
            self.agents.fold_all()
        else:
            self.agents.fold()
        self.share_room()

    def give_room_to(self, widget: Widget) -> None:
        """In a small screen, a pane shows only while it has the focus."""
        self._wanted = widget if isinstance(widget, Pane) else None
        self.share_room()

    def share_room(self) -> None:
        """The tree takes what it needs of all but the least that the panes can do with."""
        (width, height), agents = self.size, self.agents
        if not height or self.snapshot is None:
            return
        is_wide = width >= _SIDE_BY_SIDE
        self.set_class(is_wide, "-wide")
        panes = self.panes if _may_have_summaries(self.snapshot) or self._wanted else (self.cost, self.cache)
        cache, summaries = self._minor_heights(self.snapshot, height)
        summaries *= self.summaries in panes
        cost = max(_LEAST_COST, height // 5)
        least = max(cost, cache + summaries) if is_wide else cost + cache + summaries
        shown = list(panes)
        if height - least < min(_LEAST_TREE, height - 1):
            fits_beside = height - _LEAST_COST >= len(self.snapshot.rows()) + len(self.snapshot.sessions) + _BORDER + 1
            shown = (
                [self._wanted] if self._wanted else [self.cost] * (fits_beside or height >= _LEAST_TREE + _LEAST_COST)
            )
            least = cache = summaries = min(_LEAST_COST, height // 2 + 1) if shown else 0
        if not (self.snapshot.sessions or any(self.snapshot.period.total) or self._wanted):
            shown, least = [], 0  # the room goes to saying what to do
        room = max(1, height - least - _BORDER - 1)
        if room != agents.room:
            agents.room = room
            agents.relist()
        needed = len(agents.table.rows) + _BORDER + 1 if agents.table.rows else _LEAST_TREE
        agents.styles.height = min(needed, height - least) if shown else height
        for pane in self.panes:
            pane.display = pane in shown
        self.set_class(len(shown) == 1, "-one-pane")
        self.set_class(self.cost not in shown, "-no-cost")
        self.set_class(shown == [self.cost], "-only-cost")
        spare = 0 if len(shown) < len(panes) else max(0, height - needed - least)
        if is_wide and len(shown) > 1:
            spare += least - cache - summaries
        more_lanes = min(spare // 2, max(0, len(lanes(self.snapshot)) + _BORDER + 1 - summaries)) if is_wide else 0
        self.summaries.styles.height = "1fr" if len(shown) == 1 else summaries + more_lanes
        self.cache.styles.height = "1fr" if is_wide or len(shown) == 1 else cache + min(2, spare // 4)

    def _if_no_agents(self) -> str:
        key = self._keymap.shown
        if self.filter:
            return f"Nothing matches “{self.filter}”.\nPress {key('back')} to clear the filter."
        text = "No session is running.\nStart `claude`, `codex`, `opencode` or `gemini`, and it appears here."
        if self.snapshot and self.snapshot.needs_setup:
            text += f"\nPress {key('setup')} first to connect it, for summaries, exact costs and stopping."
            text += "\nOr quit, and try `sidemeter demo`."
        return text

    def _minor_heights(self, snapshot: Snapshot, height: int) -> tuple[int, int]:
        count, is_roomy = len(lanes(snapshot)), height >= 30
        if self._wanted is self.summaries:
            lines = min(count + 1, height // 3)
        else:
            is_large = (snapshot.period.total.summary_share or 0) >= _LARGE_SHARE
            lines = min(count, (4 if is_large else 2) if is_roomy else 1)
        cache = _LEAST_OTHER + is_roomy + 2 * (self._wanted is self.cache)
        return cache, _BORDER + max(1, lines)


def _may_have_summaries(snapshot: Snapshot) -> bool:
    sessions = snapshot.sessions
    return not sessions or any(CLIENTS[session.main.client].sends_summaries for session in sessions)


def _beat(snapshot: Snapshot) -> tuple[object, ...]:
    period = snapshot.period
    return snapshot.now // SECOND, period.until - period.since, len(period.misses), snapshot.loading
