"""The main screen: it lays the widgets out, and passes each key to the one that it is meant for.

Dialogs are imported when they are first opened, so that the first frame does not wait for them.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.events import Click
from textual.reactive import reactive
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Input, Tab, Tabs

from sidemeter.control.plan import Target
from sidemeter.ingest.values import clean
from sidemeter.layout import Role, styled
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.monitor.monitor import Monitor
from sidemeter.monitor.viewer import RANGES
from sidemeter.store.sums import Query
from sidemeter.ui.actions import ACTIONS, VIEWS, Keymap, binding
from sidemeter.ui.listing import following
from sidemeter.ui.loader import Loader
from sidemeter.ui.pages.advice import AdvicePage
from sidemeter.ui.pages.context import ContextPage
from sidemeter.ui.pages.limits import LimitsPage
from sidemeter.ui.pages.log import LogPage
from sidemeter.ui.pages.page import Page, PeriodPage
from sidemeter.ui.pages.requests import MissesPage
from sidemeter.ui.pages.spend import SPLITS, SpendPage, page_of_row
from sidemeter.ui.preferences import Preferences
from sidemeter.ui.widgets.banner import Banner
from sidemeter.ui.widgets.browser import Browser
from sidemeter.ui.widgets.gauges import Gauges
from sidemeter.ui.widgets.glance import Glance
from sidemeter.ui.widgets.key_hints import KeyHints
from sidemeter.ui.widgets.lines import LineView, Open
from sidemeter.units import nanos

if TYPE_CHECKING:
    from sidemeter.ui.errands import Errands


_NOTICE_S = 4
_WHILE_TYPING = ("open", "back", "move", "page")


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [binding(action.name) for action in ACTIONS]

    snapshot = reactive[Snapshot | None](None, repaint=False, always_update=True, init=False)

    def __init__(self, monitor: Monitor, keymap: Keymap, preferences: Preferences) -> None:
        super().__init__()
        self._monitor, self._keymap, self._preferences = monitor, keymap, preferences
        self._notice_timer: Timer | None = None
        self.is_paused = False
        self.gauges = Gauges(nanos(monitor.config.alerts.daily_budget_usd), keymap.shown("setup"))
        self.banner, self.glance = Banner(id="banner"), Glance(preferences, keymap)
        self.browser = Browser(Loader(monitor.places, monitor.current, lambda: self.is_paused), preferences.list_sorts)
        self._tabs = Tabs(*(Tab(view.capitalize(), id=f"tab-{view}") for view in VIEWS))
        self._typing = Input(placeholder="filter: enter keeps it, esc clears it", compact=True, max_length=80)
        self._tabs.can_focus = self._typing.display = self.browser.display = False

    @property
    def is_browsing(self) -> bool:
        return bool(self.browser.pages)

    @property
    def shown(self) -> Browser | Glance:
        return self.browser if self.is_browsing else self.glance

    def compose(self) -> ComposeResult:
        yield from (self.gauges, self.banner, self._tabs, self.glance, self.browser, self._typing)
        yield KeyHints(self._keymap, self._hints)

    def on_mount(self) -> None:
        self._show_glance()
        self.call_later(self.refresh_bindings)

    def watch_snapshot(self, snapshot: Snapshot) -> None:
        self.gauges.snapshot = self.banner.snapshot = snapshot
        if not self.is_browsing:
            self.glance.snapshot = snapshot

    def say(self, text: str, role: Role = "text") -> None:
        if self._notice_timer:
            self._notice_timer.stop()
        self._notice_timer = self.set_timer(_NOTICE_S, partial(self.say, "")) if text else None
        paused = styled(f"PAUSED. Press {self._keymap.shown('pause')} to go on", "warn") if self.is_paused else []
        self.banner.notice = styled(text, role) if text else paused

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A key does nothing where it does not apply, and is then not in the footer."""
        page = self.browser.page if self.is_browsing else None
        if not self.is_mounted:
            return False
        if self._typing.display:
            return action in _WHILE_TYPING
        if action == "period":
            return bool(page and page.stepped(0))
        if action == "split":
            return page is None or bool(page.splits)
        if action == "range":
            return page is None or isinstance(page, PeriodPage)
        return action != "back" or bool(page or self.glance.filter or self.focused is not self.glance.agents)

    def _hints(self) -> Sequence[str]:
        if self._typing.display:
            return ()
        if not self.is_browsing:
            stop = [] if self._is_in_a_pane else ["stop"]
            return "back", *stop, "stop_idle", "open", "help", "pane", "filter", "sort", "range", "quit"
        target = self._target_to_stop()
        stop = ["stop"] if isinstance(target, Target) and target.row.alive else []
        return "back", *stop, "open", "split", "copy", "help", "sort", "range", "earlier", "later", "filter", "quit"

    def on_open(self, event: Open) -> None:
        self._browse(event.page, "" if isinstance(event.page, PeriodPage) else "Agents")

    def on_table_view_opened(self) -> None:
        if not self.is_browsing:
            self._open_agent()

    def on_click(self, event: Click) -> None:
        """Tabs sends no message for the tab that is already active, which must go back to the top of its view."""
        for tab in self._tabs.query(Tab):
            if tab.region.contains_point(event.screen_offset):
                self.action_view((tab.id or "").removeprefix("tab-"))

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._typing.display:
            self.shown.filter_by(clean(event.value))

    def action_view(self, view: str) -> None:
        item = self.glance.agents.item
        pages: dict[str, Callable[[], Page]] = {
            "misses": MissesPage,
            "context": partial(ContextPage, *((item.session.main.key, item.row.key) if item else ())),
            "advice": AdvicePage,
            "history": partial(SpendPage, "History", Query()),
            "log": LogPage,
        }
        if view in pages:
            self._browse(pages[view]())
        else:
            self._show_glance()

    def action_limits(self) -> None:
        self._browse(LimitsPage())

    def action_open(self) -> None:
        if self._typing.display:
            self._end_typing(keep=True)
        elif self.focused is self.glance.agents:
            self._open_agent()
        elif self.is_browsing and self.focused not in (self.gauges, self.banner):
            self.browser.open_selected()
        elif isinstance(self.focused, LineView):
            self.focused.activate()

    def action_back(self) -> None:
        if self._typing.display:
            self._end_typing(keep=False)
        elif self.shown.filter:
            self.shown.filter_by("")
        elif not self.is_browsing:
            self._focus(self.glance.agents)
        elif not self.browser.leave():
            self._show_glance()
        self.refresh_bindings()

    def action_move(self, lines: int) -> None:
        """The cost and cache panes have nothing to move through, so there the keys go back to the tree."""
        target = self.focused
        if self._typing.display or target in (self.banner, self.glance.cost, self.glance.cache, None):
            target = self.shown.rows
            if not self._typing.display:
                self._focus(target)
        if isinstance(target, LineView):
            target.move(lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height // 2))

    def action_step(self, steps: int) -> None:
        if self.is_browsing:
            self.browser.step_split(steps)
        elif isinstance(self.focused, LineView):
            self.focused.step(steps)

    def action_pane(self, steps: int) -> None:
        in_glance: list[LineView] = [self.glance.agents, *self.glance.panes, self.gauges, self.banner]
        order = self.browser.scrolling_panels() if self.is_browsing else in_glance
        if order:
            place = order.index(self.focused) if self.focused in order else -1
            self._focus(order[(place + steps) % len(order)])

    def action_period(self, steps: int) -> None:
        self.browser.step_period(steps)

    async def action_split(self) -> None:
        if not self.is_browsing:
            self.glance.recolour()
            return self.say(f"Cost is coloured by {self.glance.cost.split}")
        from sidemeter.ui.screens.menu import Menu

        page = self.browser.page
        splits = SPLITS if isinstance(page, SpendPage) else page.splits
        menu = Menu("Split by", {split: split.replace("-", " ") for split in splits}, page.listing)
        await self.app.push_screen(
            menu, lambda chosen: self.browser.split_by(chosen) if chosen and self.is_browsing else None
        )
        return None

    def action_sort(self) -> None:
        self.shown.sort_by()
        if not self.is_browsing:
            self.say(f"Sorted by {self._preferences.sort}")

    def action_filter(self) -> None:
        self._typing.value = self.shown.filter
        self._typing.display = True
        self.set_focus(self._typing)

    def action_range(self) -> None:
        if self.is_browsing:
            self.browser.lengthen()
        else:
            self._preferences.length = self._monitor.length = following(RANGES, self._monitor.length)
            self.unpause()

    def action_fold(self, everything: bool = False) -> None:
        if not self.is_browsing:
            self.glance.fold(everything)

    def action_pause(self) -> None:
        self.is_paused = not self.is_paused
        self.say("")
        self._monitor.refresh()

    def unpause(self) -> None:
        self.is_paused = True
        self.action_pause()

    def action_copy(self) -> None:
        if text := self.shown.copyable:
            self.app.copy_to_clipboard(text)
        self.say(f"Copied {text}" if text else "There is nothing to copy here")

    async def action_help(self) -> None:
        await self._errands.help()

    async def action_setup(self) -> None:
        await self._errands.connect()

    async def action_stop(self) -> None:
        await self._errands.ask_to_stop(self._target_to_stop(), self.unpause)

    async def action_stop_idle(self) -> None:
        await self._errands.ask_to_stop_idle(self.unpause)

    async def action_jump(self) -> None:
        await self._errands.jump(self._target())

    @cached_property
    def _errands(self) -> "Errands":
        from sidemeter.ui.errands import Errands

        return Errands(self, self._monitor, self._keymap, self.say)

    @property
    def _view(self) -> str:
        title = (self.browser.origin or self.browser.pages[0].title).lower() if self.is_browsing else ""
        return title if title in VIEWS else "agents"

    @property
    def _is_in_a_pane(self) -> bool:
        """What it names can change at any moment, and is not the selected row."""
        return self.focused in (*self.glance.panes, self.gauges, self.banner)

    def _target(self) -> Target | str:
        """As it is now, which a paused screen does not show; or why there is none."""
        if self._is_in_a_pane:
            return f"Open it with {self._keymap.shown('open')} first, or select an agent"
        found = self._monitor.current().find(key := self.shown.subject)
        if found and found[1].kind != "remainder":
            return Target(*found)
        return "That is not running" if key else "Select an agent or a session first"

    def _target_to_stop(self) -> Target | str:
        """One request or turn of a main thread must not stand for all the agents of its session."""
        target = self._target()
        if not self.is_browsing or isinstance(target, str) or target.row.kind != "session" or target.process:
            return target
        page = self.browser.selected_page
        return target if page and page.is_whole_session else "Select an agent or a whole session first"

    def _open_agent(self) -> None:
        agents = self.glance.agents
        if (item := agents.item) and item.shape == "more":
            self.action_fold()
        elif item:
            agents.hold_selection()
            self._browse(
                page_of_row(self._monitor.collector.reader, item.session, item.row, item.shape == "session"), "Agents"
            )

    def _browse(self, page: Page, origin: str = "") -> None:
        self._typing.display = self.glance.display = False
        self.browser.display = True
        self.browser.start(page, origin)
        self._tabs.active = f"tab-{self._view}"

    def _show_glance(self) -> None:
        self.browser.close()
        self.browser.display, self.glance.display, self._tabs.active = False, True, "tab-agents"
        if self.snapshot:
            self.watch_snapshot(self.snapshot)
        self._focus(self.glance.last_focused())

    def _focus(self, widget: LineView) -> None:
        if not self.is_browsing:
            self.glance.give_room_to(widget)
        self.set_focus(widget, scroll_visible=False)

    def _end_typing(self, keep: bool) -> None:
        self._typing.display = False
        self.shown.filter_by(clean(self._typing.value) if keep else "")
        self._focus(self.shown.rows)
