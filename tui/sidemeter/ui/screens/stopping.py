"""The questions asked before a stop. They follow what their targets do while they are open."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Checkbox

from sidemeter.control.plan import Target, idle_targets, rechecked
from sidemeter.control.question import by_stake, consequences, particulars
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.actions import binding
from sidemeter.ui.screens.dialog import Dialog, paragraphs
from sidemeter.ui.widgets.lines import Prose
from sidemeter.units import plural


class StopQuestion(Dialog):
    """The key that asked also confirms, so that a stop is one key pressed twice."""

    BINDINGS: ClassVar[list[BindingType]] = [binding("stop", "answer('yes')"), binding("jump", "answer('jump')")]

    def __init__(self, target: Target, snapshot: Snapshot, jump_key: str) -> None:
        self._target, self._snapshot = target, snapshot
        answers = {} if target.obstacle else {"yes": "y stop"}
        has_pane = target.session.instance and target.session.instance.tmux
        if has_pane and jump_key and (target.obstacle or target.row.kind == "session"):
            answers["jump"] = f"{jump_key} go to pane"
        super().__init__(_heading(target), self._lines, answers.items())

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        super().show(snapshot)

    def _lines(self, width: int) -> list[Line]:
        if self._target.obstacle:
            return paragraphs([f"{self._target.row.shown_name}: {self._target.obstacle}."], width)
        [current] = rechecked([self._target], self._snapshot, for_idleness=False)
        notes = [f"It will not be stopped: {current.obstacle}."] if current.obstacle else consequences([current])
        described = _describe(current, self._snapshot.now, width)
        return [*described, [], *paragraphs(notes, width)] if notes else described


class _Tick(Checkbox):
    """Its mark differs by more than colour."""

    def render(self) -> Content:
        return Content(f"[{'x' if self.value else ' '}] ") + self.label


class IdleList(Dialog):
    """An agent that wakes is unticked. One that turns idle is added unticked, so a yes covers only what was seen."""

    AUTO_FOCUS = "Checkbox"
    BINDINGS: ClassVar[list[BindingType]] = [
        binding("stop_idle", "answer('yes')"),
        Binding("space", "tick", priority=True),
    ]

    def __init__(self, snapshot: Snapshot) -> None:
        self._targets = by_stake(idle_targets(snapshot))
        self._choices: list[tuple[_Tick, Prose]] = []
        self._list = VerticalGroup(*self._new_choices(snapshot.now, is_ticked=True))
        super().__init__("Stop idle agents? Space unticks one", self._notes, [("yes", "y stop ticked")])

    @property
    def ticked(self) -> list[Target]:
        return [target for target, (tick, _) in zip(self._targets, self._choices, strict=True) if tick.value]

    def above_text(self) -> Iterable[Widget]:
        return [self._list]

    def show(self, snapshot: Snapshot) -> None:
        current = rechecked(self._targets, snapshot, for_idleness=True)
        for target, (tick, prose) in zip(current, self._choices, strict=True):
            tick.value = tick.value and target.row.alive and not target.changed
            prose.show(partial(_below_name, target, snapshot.now))
        listed = {row.key for target in current for row in (target.row, *target.ending)}
        newcomers = [target for target in idle_targets(snapshot) if target.row.key not in listed]
        self._targets = [*(target._replace(changed="") for target in current), *newcomers]
        if newcomers:
            self._list.mount_all(self._new_choices(snapshot.now, is_ticked=False))
        super().show(snapshot)

    def action_tick(self) -> None:
        if isinstance(self.focused, Checkbox):
            self.focused.toggle()
            self.prose.show(self._notes)

    def action_move(self, lines: int) -> None:
        """Past the last choice, on through the text."""
        ticks: list[Widget] = [tick for tick, _ in self._choices]
        place = ticks.index(self.focused) if self.focused in ticks else 0
        wanted = max(0, min(len(ticks) - 1, place + lines))
        if wanted == place:
            super().action_move(lines)
        else:
            self.set_focus(ticks[wanted], scroll_visible=False)
            self.body.scroll_to_widget(ticks[wanted], animate=False, top=True)

    def _new_choices(self, now: int, is_ticked: bool) -> list[Widget]:
        added = [
            (_Tick(Content(target.row.shown_name), is_ticked, compact=True), Prose(partial(_below_name, target, now)))
            for target in self._targets[len(self._choices) :]
        ]
        self._choices += added
        return [widget for choice in added for widget in choice]

    def _notes(self, width: int) -> list[Line]:
        obstacles = [
            f"{each.row.shown_name} cannot be stopped: {each.obstacle}." for each in self.ticked if each.obstacle
        ]
        notes = [*obstacles, *consequences(each for each in self.ticked if not each.obstacle)]
        return [[], *paragraphs(notes, width)] if notes else []


def _heading(target: Target) -> str:
    if target.obstacle:
        return "Cannot stop"
    if process := target.process:
        return f"Stop this {target.client.whole_stop(process)[0]}?"
    if target.row.kind in ("workflow", "schedule"):
        return f"Stop this {target.row.kind}?"
    are_agents = all(row.is_agent for row in target.ending)
    return f"Stop {plural(len(target.ending), 'agent')}?" if are_agents else "Stop all that runs in this session?"


def _describe(target: Target, now: int, width: int, with_own_name: bool = True) -> list[Line]:
    lines: list[Line] = []
    for row in target.ending or [target.row]:
        lead = "└ " if target.row in target.ending and row is not target.row else ""
        doing, *prices = particulars(target, row, now)
        indent = " " * (len(lead) + 2)
        if with_own_name or row is not target.row:
            lines += wrapped(row.shown_name, width, "strong", lead)
        lines += wrapped(doing, width, "warn" if row.is_idle else "dim", indent)
        for price in prices if row.alive else ():
            lines += wrapped(price, width, "text", indent)
    return lines


_below_name = partial(_describe, with_own_name=False)
