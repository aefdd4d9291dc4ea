"""The one table of actions. It feeds the keys, the footer, help and the command palette."""

from collections.abc import Mapping
from typing import NamedTuple

from textual.binding import Binding
from textual.keys import Keys, format_key

from sidemeter.errors import SidemeterError

VIEWS = ("agents", "misses", "context", "advice", "history", "log")


class Action(NamedTuple):
    name: str
    """As written under [keys] in the config."""
    keys: str
    call: str
    text: str
    hint: str = ""
    """Its word in the footer."""


ACTIONS = (
    Action("stop", "x", "stop", "Stop the selected agent, workflow or loop", "stop"),
    Action("stop_idle", "X", "stop_idle", "Stop idle agents, chosen from a list", "stop idle"),
    Action("open", "enter", "open", "Show the selected agent's requests", "requests"),
    Action("back", "escape", "back", "Go back, or clear the filter", "back"),
    Action("fold", "space", "fold", "Fold or unfold a session, or its finished agents"),
    Action("fold_all", "z", "fold_all", "Fold or unfold every session"),
    Action("sort", "s", "sort", "Sort by the next column", "sort"),
    Action("filter", "/", "filter", "Filter by name, project, model or state", "filter"),
    Action("pause", "p", "pause", "Pause the screen; collecting goes on", "pause"),
    Action("range", "r", "range", "Change the time range", "range"),
    Action("pane", "tab", "pane", "Give the room to the next pane"),
    Action("jump", "g", "jump", "Go to the session's tmux pane"),
    *(Action(view, str(n), f"view('{view}')", f"Show the {view.capitalize()} view") for n, view in enumerate(VIEWS, 1)),
    Action("up", "up,k", "move(-1)", "Move up"),
    Action("down", "down,j", "move(1)", "Move down"),
    Action("page_up", "pageup", "page(-1)", "Move up a page"),
    Action("page_down", "pagedown", "page(1)", "Move down a page"),
    Action("top", "home", "move(-1000000)", "Move to the top"),
    Action("bottom", "end", "move(1000000)", "Move to the bottom"),
    Action("setup", "c", "setup", "Connect Claude Code", "connect"),
    Action("theme", "t", "next_theme", "Switch to the next theme"),
    Action("palette", "ctrl+p,:", "command_palette", "Open the command palette"),
    Action("help", "?", "help", "Explain the keys, columns and marks", "help"),
    Action("quit", "q,ctrl+c", "quit", "Quit", "quit"),
)

_NAMED_KEYS = {key.value for key in Keys}
_MODIFIERS = {"ctrl", "shift", "alt", "meta", "super"}


class Keymap:
    def __init__(self, rebound: Mapping[str, str], where: str) -> None:
        """A key that the user gives to one action is taken from any other."""
        names = [action.name for action in ACTIONS]
        taken: dict[str, str] = {}
        for name, keys in rebound.items():
            if name not in names:
                raise SidemeterError(f"{where}: keys.{name}: no such action; there are {', '.join(names)}")
            for key in _split(keys):
                if not _is_key(key):
                    raise SidemeterError(f"{where}: keys.{name}: {key!r} is not a key; write it like x, f2 or ctrl+k")
                if taken.setdefault(key, name) != name:
                    raise SidemeterError(f"{where}: keys.{name}: {key!r} is also given to {taken[key]}")
        self.keys = {
            action.name: [
                key
                for key in _split(rebound.get(action.name, action.keys))
                if taken.get(key, action.name) == action.name
            ]
            for action in ACTIONS
        }

    def bindings(self) -> list[Binding]:
        written = (Binding(key, action.call) for action in ACTIONS for key in self.keys[action.name])
        return list(Binding.make_bindings(written))  # which gives punctuation the names that key events use

    def shown(self, name: str, every: bool = False) -> str:
        keys = self.keys[name] if every else self.keys[name][:1]
        return " ".join(key if len(key) == 1 or key == "enter" else format_key(key) for key in keys)


def _split(keys: str) -> list[str]:
    return [key.strip() for key in keys.split(",") if key.strip()]


def _is_key(key: str) -> bool:
    *modifiers, base = key.split("+") if len(key) > 1 else [key]
    return set(modifiers) <= _MODIFIERS and (len(base) == 1 or base in _NAMED_KEYS)
