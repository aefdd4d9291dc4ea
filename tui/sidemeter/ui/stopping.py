"""The questions asked before a stop."""

from collections.abc import Callable, Sequence
from functools import partial

from sidemeter.control.plan import Target, consequences, situation
from sidemeter.layout import Line, wrapped
from sidemeter.ui.actions import Keymap
from sidemeter.ui.dialogs import Button, Dialog, paragraphs
from sidemeter.ui.themes import Palette
from sidemeter.units import plural


def _describe(target: Target, now: int, width: int) -> list[Line]:
    lines: list[Line] = []
    for row in target.ending:
        lead = "└ " if target.row.is_agent and row is not target.row else ""
        lines += wrapped(row.name, width, "strong", lead)
        lines += wrapped(situation(row, now), width, "warn" if row.is_idle else "dim", " " * (len(lead) + 2))
    return lines


def _confirm(keymap: Keymap, action: str, text: str) -> Button:
    """The key that asked also confirms, so that a stop is one key pressed twice."""
    return Button(("y", "enter", *keymap.keys[action]), text, "stop")


def ask_to_stop(target: Target, now: int, keymap: Keymap, palette: Callable[[], Palette]) -> Dialog:
    client = target.session.client
    jump = [Button(keymap.keys["jump"], "go to pane", "jump")] if client and client.tmux and keymap.keys["jump"] else []
    if target.obstacle:
        why = [f"{target.row.name}: {target.obstacle}."]
        return Dialog("Cannot stop", lambda width, _: paragraphs(why, width), jump, keymap, palette)
    count = plural(len(target.agents), "agent")
    heading = "Stop this background session?" if target.job else f"Stop {count}?"

    def text(width: int, _: list[int]) -> list[Line]:
        return [*_describe(target, now, width), [], *paragraphs(consequences([target]), width)]

    buttons = [_confirm(keymap, "stop", "stop"), *([] if target.row.is_agent else jump)]
    return Dialog(heading, text, buttons, keymap, palette)


def ask_to_stop_idle(targets: Sequence[Target], now: int, keymap: Keymap, palette: Callable[[], Palette]) -> Dialog:
    def text(width: int, ticked: list[int]) -> list[Line]:
        chosen = [targets[index] for index in ticked]
        obstacles = [f"{target.row.name} cannot be stopped: {target.obstacle}." for target in chosen if target.obstacle]
        return [[], *paragraphs([*obstacles, *consequences(t for t in chosen if not t.obstacle)], width)]

    choices = [partial(_describe, target, now) for target in targets]
    return Dialog("Stop idle agents?", text, [_confirm(keymap, "stop_idle", "stop ticked")], keymap, palette, choices)
