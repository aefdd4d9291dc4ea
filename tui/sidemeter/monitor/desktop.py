"""Getting an alert to the desktop once: through a terminal that can show it, or else the system's own notifier."""

import html
import os
import sys
from contextlib import suppress
from typing import Literal

from sidemeter.clients.programs import find_program, run_program
from sidemeter.errors import SidemeterError, StoreError
from sidemeter.monitor.collector import Collector
from sidemeter.monitor.presence import announce, is_first, running

Route = Literal["terminal", "system", "unknown terminal", "none"]

_SHOWING_PROGRAMS = ("iTerm.app", "WezTerm", "ghostty")
_SHOWING_TERMS = ("xterm-kitty", "xterm-ghostty", "foot")
"""Terminals that are known to show OSC 9."""


def route_here(has_terminal: bool) -> Route:
    """Where there is no notifier to use, as over SSH, any terminal is worth a try."""
    is_known = os.environ.get("TERM_PROGRAM") in _SHOWING_PROGRAMS or os.environ.get("TERM") in _SHOWING_TERMS
    if has_terminal and is_known and "TMUX" not in os.environ:
        return "terminal"
    if _has_desktop():
        return "system"
    return "unknown terminal" if has_terminal else "none"


class Desktop:
    """Every monitor learns of every alert. A known terminal comes before the notifier, and only one of either acts."""

    def __init__(self, collector: Collector, route: Route) -> None:
        self._collector, self._route = collector, route

    async def announce(self) -> None:
        await self._collector.in_store(announce, self._collector.writer.database, _topic(self._route))

    def is_by_terminal(self) -> bool:
        return self._route == "unknown terminal" or (self._route == "terminal" and self._is_our_turn())

    async def notify(self, message: str) -> None:
        if self._route != "system" or not self._is_our_turn():
            return
        command, problem = notifier_command(message), ""
        try:
            await run_program(*command)
        except SidemeterError:  # its text would repeat the alert
            problem = f"{command[0]} could not show an alert; `notify = false` turns it off"
        self._collector.report("notifier", problem)

    def _is_our_turn(self) -> bool:
        """If the store cannot say, twice is better than never."""
        reader = self._collector.reader
        with suppress(StoreError), reader.database.explained():
            if self._route == "system" and running(reader, _topic("terminal")):
                return False
            return is_first(reader, _topic(self._route))
        return True


def _topic(route: Route) -> str:
    return f"notifies by {route}"


def notifier_command(message: str) -> list[str]:
    """The message, which holds task names, is never script, an option or markup."""
    if sys.platform == "darwin":
        script = ("on run argv", 'display notification (item 1 of argv) with title "sidemeter"', "end run")
        return ["osascript", *(word for line in script for word in ("-e", line)), "--", message]
    plain = html.escape(message, quote=False).replace("\\", "\\\\")
    return ["notify-send", "--app-name=sidemeter", "--", "sidemeter", plain]


def _has_desktop() -> bool:
    if os.environ.get("SSH_CONNECTION") or not find_program(notifier_command("")[0]):
        return False
    sessions = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform == "darwin" or any(map(os.environ.get, sessions))
