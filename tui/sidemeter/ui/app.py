"""The Textual app: it joins keys and clicks to the dashboard and the monitor."""

import asyncio
import os
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual.app import App, ComposeResult, SystemCommand
from textual.screen import Screen
from textual.timer import Timer
from textual.worker import Worker

from sidemeter.control import setup
from sidemeter.control.plan import Target, idle_targets
from sidemeter.control.programs import jump_to_pane
from sidemeter.errors import SidemeterError
from sidemeter.layout import Role, styled
from sidemeter.ledger.snapshot import Alert, Snapshot
from sidemeter.monitor.alarm import terminal_signals
from sidemeter.monitor.monitor import Monitor
from sidemeter.monitor.viewer import RANGES
from sidemeter.ui.actions import ACTIONS, Keymap
from sidemeter.ui.canvas import Canvas
from sidemeter.ui.dashboard import Dashboard
from sidemeter.ui.dialogs import Answer, Button, Dialog, paragraphs
from sidemeter.ui.help import help_lines
from sidemeter.ui.pages import load_page
from sidemeter.ui.stopping import IdleList, ask_to_stop
from sidemeter.ui.themes import COLOURLESS, Palette, Themes
from sidemeter.ui.tree import SORTS

T = TypeVar("T")

_NOTICE_S = 4
_PAGE_REFRESH_S = 1
_RECEIVER_WAITS_S = 1


class _Main(Screen[None], inherit_bindings=False):
    """Without the stock bindings, which would take Tab."""


class SidemeterApp(App[None], inherit_bindings=False):
    TITLE = "sidemeter"

    def __init__(self, monitor: Monitor, beside: Callable[[], Awaitable[None]] | None = None) -> None:
        """`beside` runs for as long as the app does."""
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.monitor, self._beside = monitor, beside
        self.keymap = Keymap(monitor.config.keys, str(monitor.places.config_file))
        for binding in self.keymap.bindings():
            self.bind(binding.key, binding.action, show=False)
        self._themes = Themes(monitor.places, monitor.config)
        stock = set(self.available_themes)
        for name, palette in self._themes.palettes.items():
            self.register_theme(palette.for_textual(name))
        self.theme = self._themes.chosen
        for name in stock - self._themes.palettes.keys():
            self.unregister_theme(name)
        self.dashboard = Dashboard(self.keymap)
        self.canvas = Canvas(self.dashboard.draw, self.palette, self.action_move)
        self._notice_timer: Timer | None = None
        self._page_loader: Worker[None] | None = None

    def palette(self) -> Palette:
        return COLOURLESS if self.no_color else self._themes.palettes[self.theme]

    def get_default_screen(self) -> Screen[None]:
        return _Main()

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        self.monitor.on_snapshot, self.monitor.on_alert = self._show, self._signal
        self.monitor.start()
        self.theme_changed_signal.subscribe(self, lambda _: self._adopt_theme())
        for number, problem in enumerate(self._themes.problems):
            self.monitor.collector.report(f"theme {number}", problem)
        self.monitor.collector.spawn(self._start_the_rest())

    async def on_unmount(self) -> None:
        await self.monitor.close()

    def on_resize(self) -> None:
        self.call_after_refresh(self._load_page)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for action in ACTIONS:
            if not action.call.startswith(("move", "page", "command_palette")):
                run = partial(self.call_later, self.run_action, action.call)
                yield SystemCommand(action.text, self.keymap.shown(action.name), run)
        yield SystemCommand("Choose a theme", "from a list", self.action_change_theme)

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which can hold a prompt. It has no public switch."""
        where = "".join(traceback.format_tb(sys.exc_info()[2]))
        self.panic(
            Text(
                f"{where}sidemeter stopped on an unexpected {type(sys.exc_info()[1]).__name__}; nothing stored is lost."
            )
        )

    async def _start_the_rest(self) -> None:
        """The receiver is slow to load, so the agents already running are drawn first."""
        collector = self.monitor.collector
        if self._beside:
            collector.keep_running("demo", self._beside)
        with suppress(TimeoutError):
            await asyncio.wait_for(collector.live_files_read.wait(), _RECEIVER_WAITS_S)
        self.call_after_refresh(collector.start_receiver)

    def _show(self, snapshot: Snapshot) -> None:
        if not self.dashboard.paused:
            self.dashboard.show(snapshot)
            self.canvas.redraw()
        for screen in self.screen_stack:
            if isinstance(screen, Dialog) and screen.is_mounted:
                screen.show(snapshot)

    def _latest(self) -> Snapshot:
        return self.monitor.latest or self.monitor.snapshot()

    def _signal(self, alert: Alert) -> None:
        if self._driver and not self.is_headless:  # `bell` is Textual's only public way to the terminal
            self._driver.write(terminal_signals(alert, self.monitor.config.alerts, "TMUX" in os.environ))

    def _rearrange(self) -> None:
        if self.dashboard.snapshot:
            self.dashboard.show(self.dashboard.snapshot)
        self.canvas.redraw()

    def _say(self, text: str, role: Role = "text") -> None:
        self.dashboard.notice = styled(text, role) if text else []
        self.canvas.redraw()
        if self._notice_timer:
            self._notice_timer.stop()
        self._notice_timer = self.set_timer(_NOTICE_S, partial(self._say, "")) if text else None

    def _tell(self, heading: str, texts: Sequence[str]) -> None:
        self.push_screen(Dialog(heading, lambda width, _: paragraphs(texts, width), [], self.keymap, self.palette))

    def _adopt_theme(self) -> None:
        self._themes.choose(self.theme)
        self.canvas.redraw(everything=True)

    def _load_page(self) -> None:
        if self._page_loader:
            self._page_loader.cancel()
        if self.dashboard.view != "agents":
            self._page_loader = self.run_worker(self._keep_page_fresh)

    async def _keep_page_fresh(self) -> None:
        board, loop = self.dashboard, asyncio.get_running_loop()
        key = board.tree.selected.row.key if board.tree.selected else ""
        while board.view != "agents":
            began = loop.time()
            if (snapshot := board.snapshot) and not (board.paused and board.page):
                chosen, width = snapshot.find(key), max(10, self.canvas.size.width - 2)
                board.page = await asyncio.to_thread(
                    load_page, self.monitor.places, board.view, snapshot, chosen, width
                )
                self.canvas.redraw()
            await asyncio.sleep(max(_PAGE_REFRESH_S, 50 * (loop.time() - began)))  # a costly page refreshes seldom

    def action_view(self, view: str) -> None:
        self.dashboard.view, self.dashboard.page, self.dashboard.scrolled = view, [], 0
        self.dashboard.tree.touched |= view == "requests"  # a stop from there must be of the agent shown
        self._load_page()
        self.canvas.redraw()

    def action_move(self, lines: int) -> None:
        self.dashboard.move(lines)
        self.canvas.redraw()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height // 2))

    def action_pick(self, index: int) -> None:
        """A click selects a row, and a click on the selected row opens it."""
        if index == self.dashboard.tree.cursor:
            self.action_open()
        else:
            self.action_move(index - self.dashboard.tree.cursor)

    def action_open(self) -> None:
        if self.dashboard.view == "agents" and (item := self.dashboard.tree.selected):
            if item.shape == "finished" or not item.open:
                self.action_fold()
            else:
                self.action_view("requests")

    async def action_back(self) -> None:
        if self.dashboard.view == "agents":
            self._filter("")
        self.action_view("agents")

    def action_fold(self) -> None:
        self.dashboard.tree.toggle()
        self._rearrange()

    def action_fold_all(self) -> None:
        self.dashboard.tree.toggle_all()
        self._rearrange()

    def action_sort(self, sort: str = "") -> None:
        self.dashboard.tree.sort_by(sort or _after(list(SORTS), self.dashboard.tree.sort))
        self._rearrange()
        self._say(f"Sorted by {self.dashboard.tree.sort}")

    def action_filter(self) -> None:
        from sidemeter.ui.filter_box import FilterBox

        self.action_view("agents")
        self.push_screen(FilterBox(self.dashboard.tree.filter, self._filter))

    def _filter(self, text: str) -> None:
        self.dashboard.tree.filter = text
        self._rearrange()
        self.dashboard.tree.select_match()
        self.canvas.redraw()

    def action_pause(self) -> None:
        self.dashboard.paused = not self.dashboard.paused
        self.monitor.refresh()
        self.canvas.redraw()

    def action_range(self) -> None:
        self.monitor.length, self.dashboard.paused = _after(RANGES, self.monitor.length), False
        self.monitor.refresh()

    def action_pane(self) -> None:
        self.dashboard.pane_turn += 1
        self.canvas.redraw()

    def action_next_theme(self) -> None:
        self.theme = _after(list(self._themes.palettes), self.theme)
        self._say(f"Theme: {self.theme}")

    def action_help(self) -> None:
        self.push_screen(Dialog("Help", lambda width, _: help_lines(self.keymap, width), [], self.keymap, self.palette))

    def action_setup(self) -> None:
        try:
            plans = [
                (each, setup.plan_setup(each, self.monitor.config.receiver, os.environ))
                for each in self.monitor.places.each()
            ]
            places, change = next((plan for plan in plans if plan[1].lines), plans[0])  # one folder at a time
        except SidemeterError as error:
            return self._tell("Cannot connect", [str(error)])
        if not change.lines:
            return self._tell("Connected", ["Already set up; nothing to change.", *change.notes])

        def answered(answer: Answer | None) -> None:
            try:
                if answer and answer.button:
                    setup.apply(places, change)
                    self._tell("Connected", [setup.AFTER_SETUP, "`sidemeter setup --undo` reverses it."])
            except SidemeterError as error:
                self._tell("Cannot connect", [str(error)])

        texts, buttons = [*change.lines, *change.notes], [Button(("y",), "connect", "yes")]
        dialog = Dialog("Connect Claude Code?", lambda w, _: paragraphs(texts, w), buttons, self.keymap, self.palette)
        self.push_screen(dialog, answered)
        return None

    def _selected(self) -> Target | None:
        """As it is now, which a paused screen does not show."""
        item = self.dashboard.tree.selected
        if item is None or item.shape == "finished" or self.dashboard.view not in ("agents", "requests"):
            return None
        found = self.monitor.latest.find(item.row.key) if self.monitor.latest else None
        return Target(*found) if found and found[1].kind != "remainder" else None

    def action_stop(self) -> None:
        if target := self._selected():
            dialog = ask_to_stop(target, self._latest, self.keymap, self.palette)
            self.push_screen(dialog, lambda answer: self._answered(answer, [target], idle=False))
        else:
            self._say("Select an agent or a session to stop")

    def action_stop_idle(self) -> None:
        if idle_targets(self._latest()):
            dialog = IdleList(self._latest(), self.keymap, self.palette)

            def answered(answer: Answer | None) -> None:
                ticked = [dialog.targets[index] for index in answer.ticked] if answer else []
                self._answered(answer, ticked, idle=True)

            self.push_screen(dialog, answered)
        else:
            self._say("No agent is idle")

    def _answered(self, answer: Answer | None, targets: Sequence[Target], idle: bool) -> None:
        if answer and answer.button == "jump":
            self.call_later(self.action_jump)
        elif answer and answer.button == "stop" and targets:
            self.dashboard.paused = False
            self.monitor.collector.spawn(self._stop(targets, idle))

    async def _stop(self, targets: Sequence[Target], idle: bool) -> None:
        try:
            outcomes = await self.monitor.stop(targets, idle, "idle, from the screen" if idle else "from the screen")
        except SidemeterError as error:
            self._tell("Not stopped", [str(error)])
            return
        if any(outcome.failure for outcome in outcomes):
            self._tell("Not stopped", [f"{outcome.message(outcome.row.shown_name)}." for outcome in outcomes])
        else:
            self._say(f"■ Stopped {', '.join(outcome.row.shown_name for outcome in outcomes)}", "good")

    async def action_jump(self) -> None:
        target = self._selected()
        try:
            client = target.session.clients.get(target.row.session) if target else None
            if not (client and client.tmux):
                raise SidemeterError("That session is not in a tmux pane")
            await jump_to_pane(client.tmux)
            self._say("")
        except SidemeterError as error:
            self._say(str(error), "warn")


def _after(options: Sequence[T], current: T) -> T:
    return options[(options.index(current) + 1) % len(options)]
