"""The Textual app. It shows a monitor that is already running, and that outlives it."""

import asyncio
import contextvars
import io
import sys
from contextlib import suppress

from rich.console import Console
from textual import events
from textual.driver import Driver
from textual.screen import Screen
from textual.widgets import Input

from sidemeter.errors import describe
from sidemeter.ledger.snapshot import Alert, Snapshot
from sidemeter.monitor.alarm import terminal_signals
from sidemeter.monitor.monitor import Monitor
from sidemeter.monitor.viewer import RANGES
from sidemeter.ui import terminal
from sidemeter.ui.actions import ACTIONS, Keymap
from sidemeter.ui.preferences import Preferences
from sidemeter.ui.screens.main import MainScreen
from sidemeter.ui.themes import ThemedApp, Themes
from sidemeter.ui.widgets.lines import NewSnapshot

_NOT_IN_THE_PALETTE = ("move", "page", "step", "pane(-1)", "app.palette")
_TYPING_WAIT_S = 1


class SidemeterApp(ThemedApp, inherit_bindings=False):
    TITLE = "sidemeter"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (50, "-roomy")]  # noqa: RUF012
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, monitor: Monitor) -> None:
        self.keymap = Keymap(monitor.config.keys, str(monitor.places.config_file))
        super().__init__(Themes(monitor.places, monitor.config))
        self.monitor, self.failure = monitor, ""
        """What ended the app, if a fault did."""
        self.animation_level = "none"
        # Textual's own report of a fault prints local variables, which can hold a prompt.
        self.error_console = Console(file=io.StringIO())
        self._preferences_file = monitor.places.data / "screen.json"
        self._preferences = Preferences.load(self._preferences_file)
        if self._preferences.length in RANGES:
            monitor.length = self._preferences.length
        self.main = MainScreen(monitor, self.keymap, self._preferences)

    def get_driver_class(self) -> type[Driver]:
        return terminal.Terminal

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def on_mount(self) -> None:
        self.set_keymap(self.keymap.for_textual())
        # Widgets find their app through the context, which the monitor's tasks do not share.
        context = contextvars.copy_context()
        self.monitor.on_snapshot = lambda snapshot: context.run(self._show, snapshot)
        self.monitor.on_alert = self._signal
        self.monitor.refresh()
        for number, problem in enumerate(self.themes.problems):
            self.monitor.collector.report(f"theme {number}", problem)

    def on_unmount(self) -> None:
        self.monitor.on_snapshot = lambda _: None
        self._preferences.save(self._preferences_file)

    async def on_event(self, event: events.Event) -> None:
        """What is typed into a box is text, whatever it is bound to, and takes effect before the next key is read."""
        if not (isinstance(event, events.Key) and isinstance(box := self.focused, Input)) or event.is_forwarded:
            return await super().on_event(event)
        if event.is_printable:
            box.post_message(event)
        else:
            await super().on_event(event)
        if box is self.focused:
            taken = asyncio.Event()
            box.call_later(taken.set)
            with suppress(TimeoutError):
                await asyncio.wait_for(taken.wait(), _TYPING_WAIT_S)
        return None

    async def action_palette(self) -> None:
        from sidemeter.ui.screens.menu import Menu

        offered = [action for action in ACTIONS if not action.call.startswith(_NOT_IN_THE_PALETTE)]
        choices = {action.call: f"{self.keymap.shown(action.name):<6}{action.text}" for action in offered}
        choices |= {
            f"app.use_theme({number})": f"{'':<6}Theme: {name}" for number, name in enumerate(self.themes.palettes)
        }

        async def run(call: str | None) -> None:
            if call:
                await self.run_action(call, self.main)

        await self.push_screen(Menu("Commands", choices), run)

    def action_use_theme(self, number: int) -> None:
        names = list(self.themes.palettes)
        self.theme = names[number % len(names)]
        self.main.say(f"Theme: {self.theme}")

    def action_next_theme(self) -> None:
        self.action_use_theme(list(self.themes.palettes).index(self.theme) + 1)

    def _fatal_error(self) -> None:
        """Textual has no public way to learn what ended an app."""
        self.failure = describe(sys.exc_info()[1])
        self.panic()

    def _show(self, snapshot: Snapshot) -> None:
        """A fault in drawing must not reach the monitor, whose guards would take it for one of their own."""
        problem = ""
        try:
            if self.main.is_mounted and not self.main.is_paused:
                self.main.snapshot = snapshot
            for dialog in self.screen_stack[1:]:
                dialog.post_message(NewSnapshot(snapshot))
        except Exception as error:
            problem = f"part of the screen cannot be drawn ({describe(error)}); collecting goes on"
        self.monitor.collector.report("drawing", problem)

    def _signal(self, alert: Alert) -> None:
        if terminal.Terminal.current:
            signals = terminal_signals(alert, self.monitor.config.alerts, self.monitor.desktop.is_by_terminal())
            terminal.Terminal.current.write(signals)
