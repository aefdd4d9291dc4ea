"""The questions asked before a stop. They follow what their targets do while they are open."""

from collections.abc import Callable, Sequence
from functools import partial

from sidemeter.control.plan import Target, idle_targets, rechecked
from sidemeter.control.question import by_stake, consequences, particulars
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.actions import Keymap
from sidemeter.ui.dialogs import Button, Dialog, paragraphs
from sidemeter.ui.themes import Palette
from sidemeter.units import plural


def _describe(target: Target, now: int, width: int) -> list[Line]:
    lines: list[Line] = []
    for row in target.ending or [target.row]:
        lead = "└ " if target.row in target.ending and row is not target.row else ""
        doing, *prices = particulars(target, row, now)
        indent = " " * (len(lead) + 2)
        lines += wrapped(row.shown_name, width, "strong", lead)
        lines += wrapped(doing, width, "warn" if row.is_idle else "dim", indent)
        for price in prices if row.alive else ():
            lines += wrapped(price, width, "text", indent)
    return lines


def _confirm(keymap: Keymap, action: str, text: str) -> Button:
    """The key that asked also confirms, so that a stop is one key pressed twice."""
    return Button(("y", "enter", *keymap.keys[action]), text, "stop")


def _heading(target: Target) -> str:
    if process := target.process:
        return "Stop this background session?" if process.job else "Stop this `claude -p` run?"
    if target.row.kind in ("workflow", "schedule"):
        return f"Stop this {target.row.kind}?"
    are_agents = all(row.is_agent for row in target.ending)
    return f"Stop {plural(len(target.ending), 'agent')}?" if are_agents else "Stop all that runs in this session?"


def ask_to_stop(
    target: Target, latest: Callable[[], Snapshot], keymap: Keymap, palette: Callable[[], Palette]
) -> Dialog:
    has_pane = target.session.client and target.session.client.tmux
    jump = [Button(keymap.keys["jump"], "go to pane", "jump")] if has_pane and keymap.keys["jump"] else []
    if target.obstacle:
        why = [f"{target.row.shown_name}: {target.obstacle}."]
        return Dialog("Cannot stop", lambda width, _: paragraphs(why, width), jump, keymap, palette)

    def text(width: int, _: list[int]) -> list[Line]:
        [current] = rechecked([target], latest(), for_idleness=False)
        notes = [f"It will not be stopped: {current.obstacle}."] if current.obstacle else consequences([current])
        described = _describe(current, latest().now, width)
        return [*described, [], *paragraphs(notes, width)] if notes else described

    buttons = [_confirm(keymap, "stop", "stop"), *(jump if target.row.kind == "session" else [])]
    return Dialog(_heading(target), text, buttons, keymap, palette)


class IdleList(Dialog):
    """An agent that wakes is unticked. One that turns idle is added unticked, so a yes covers only what was seen."""

    def __init__(self, snapshot: Snapshot, keymap: Keymap, palette: Callable[[], Palette]) -> None:
        self.targets = by_stake(idle_targets(snapshot))
        self._now = snapshot.now
        buttons = [_confirm(keymap, "stop_idle", "stop ticked")]
        super().__init__("Stop idle agents?", self._notes, buttons, keymap, palette, self._as_choices(self.targets))

    def show(self, snapshot: Snapshot) -> None:
        current = rechecked(self.targets, snapshot, for_idleness=True)
        self.ticked = [index for index in self.ticked if not current[index].changed and current[index].row.alive]
        listed = {row.key for target in current for row in (target.row, *target.ending)}
        newcomers = [target for target in idle_targets(snapshot) if target.row.key not in listed]
        self.targets = [*(target._replace(changed="") for target in current), *newcomers]
        self._now = snapshot.now
        self.choices = self._as_choices(self.targets)
        super().show(snapshot)

    def _as_choices(self, targets: Sequence[Target]) -> list[Callable[[int], list[Line]]]:
        return [partial(_describe, target, self._now) for target in targets]

    def _notes(self, width: int, ticked: list[int]) -> list[Line]:
        chosen = [self.targets[index] for index in ticked]
        obstacles = [f"{each.row.shown_name} cannot be stopped: {each.obstacle}." for each in chosen if each.obstacle]
        notes = [*obstacles, *consequences(each for each in chosen if not each.obstacle)]
        return [[], *paragraphs(notes, width)] if notes else []
