"""Getting an alert to the desktop once: through a terminal that can show it, or else the system's own notifier."""

import html
import os
import sys
from typing import Literal

from sidemeter.clients.programs import find_program
from sidemeter.monitor.presence import is_first, running
from sidemeter.store.reader import Reader

Route = Literal["terminal", "system", "none"]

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
    return "terminal" if has_terminal else "none"


def topic_of(route: Route) -> str:
    """Under which a monitor announces how it notifies."""
    return f"notifies by {route}"


def is_ours_to_send(reader: Reader) -> bool:
    """Every monitor learns of every alert. A terminal comes first, and then just one of those that use the notifier."""
    return not running(reader, topic_of("terminal")) and is_first(reader, topic_of("system"))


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
