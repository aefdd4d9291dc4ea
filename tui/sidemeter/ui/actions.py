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
    Action("back", "escape", "back", "Go back, or clear the filter", "back"),
    Action("stop", "x", "stop", "Stop the selected agent, workflow or loop", "stop"),
    Action("stop_idle", "X", "stop_idle", "Stop idle agents, chosen from a list", "stop idle"),
    Action("open", "enter", "open", "Open the selected row, spike or gauge", "why"),
    Action("split", "b", "split", "Split by something else; in Agents, recolour the cost", "split by"),
    Action("help", "?", "help", "Explain the keys, columns and marks", "help"),
    Action("pane", "tab", "pane(1)", "Go to the next pane", "pane"),
    Action("previous_pane", "shift+tab", "pane(-1)", "Go to the banner, or the pane before"),
    Action("filter", "/", "filter", "Filter the list by name, project, model or state", "filter"),
    Action("sort", "s", "sort", "Sort by the next column", "sort"),
    Action("range", "r", "range", "Change the time range", "range"),
    Action("earlier", "[", "period(-1)", "Go to the day, week or month before", "earlier"),
    Action("later", "]", "period(1)", "Go to the day, week or month after", "later"),
    Action("copy", "y", "copy", "Copy the selected id or setting", "copy"),
    Action("limits", "l", "limits", "Show the plan's limits, and who used them"),
    Action("fold", "space", "fold", "Fold a session, or unfold all of it"),
    Action("fold_all", "z", "fold(True)", "Fold every session, or show what matters again"),
    Action("pause", "p", "pause", "Pause the screen; collecting goes on"),
    Action("jump", "g", "jump", "Go to the session's tmux pane"),
    *(Action(view, str(n), f"view('{view}')", f"Show the {view.capitalize()} view") for n, view in enumerate(VIEWS, 1)),
    Action("up", "up,k", "move(-1)", "Move up"),
    Action("down", "down,j", "move(1)", "Move down"),
    Action("left", "left", "step(-1)", "Go to the spike, or the split, before"),
    Action("right", "right", "step(1)", "Go to the next spike, or the next split"),
    Action("page_up", "pageup", "page(-1)", "Move up a page"),
    Action("page_down", "pagedown", "page(1)", "Move down a page"),
    Action("top", "home", "move(-1000000)", "Move to the top"),
    Action("bottom", "end", "move(1000000)", "Move to the bottom"),
    Action("setup", "c", "setup", "Connect a client"),
    Action("theme", "t", "app.next_theme", "Switch to the next theme"),
    Action("palette", "ctrl+p,:", "app.palette", "Open the command palette"),
    Action("quit", "q,ctrl+c", "app.quit", "Quit", "quit"),
)
_BY_NAME = {action.name: action for action in ACTIONS}
_NO_KEY = "f24"
"""For an action whose keys were all given to others."""

_NAMED_KEYS = {key.value for key in Keys}
_MODIFIERS = {"ctrl", "shift", "alt", "meta", "super"}


def binding(name: str, call: str = "") -> Binding:
    """It gets its keys from the keymap. With priority, Textual runs each action before it reads the next key."""
    action = _BY_NAME[name]
    return Binding(f"key of {name}", call or action.call, action.hint, show=bool(action.hint), priority=True, id=name)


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

    def for_textual(self) -> dict[str, str]:
        return {name: ",".join(keys) or _NO_KEY for name, keys in self.keys.items()}

    def shown(self, name: str, every: bool = False) -> str:
        keys = self.keys[name] if every else self.keys[name][:1]
        return " ".join(key if len(key) == 1 or key == "enter" else format_key(key) for key in keys)


def _split(keys: str) -> list[str]:
    return [key.strip() for key in keys.split(",") if key.strip()]


def _is_key(key: str) -> bool:
    *modifiers, base = key.split("+") if len(key) > 1 else [key]
    return set(modifiers) <= _MODIFIERS and (len(base) == 1 or base in _NAMED_KEYS)
