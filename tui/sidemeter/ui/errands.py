"""What the screen does through a dialog or outside itself: help, stopping, connecting, and going to a tmux pane."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from textual.screen import Screen

from sidemeter.clients import registry
from sidemeter.clients.programs import jump_to_pane
from sidemeter.control.plan import Target, idle_targets
from sidemeter.errors import SidemeterError
from sidemeter.layout import Role
from sidemeter.monitor.monitor import Monitor
from sidemeter.ui.actions import Keymap
from sidemeter.ui.help import help_lines
from sidemeter.ui.screens.dialog import Dialog, telling
from sidemeter.ui.screens.stopping import IdleList, StopQuestion


class Errands:
    def __init__(self, screen: Screen[Any], monitor: Monitor, keymap: Keymap, say: Callable[[str, Role], None]) -> None:
        self._screen, self._monitor, self._keymap, self._say = screen, monitor, keymap, say

    async def ask_to_stop(self, target: Target | str, on_yes: Callable[[], None]) -> None:
        """In place of a target there may be the reason why there is none."""
        if isinstance(target, str):
            return self._say(target, "text")

        async def answered(answer: str | None) -> None:
            if answer == "jump":
                await self.jump(target)
            elif answer:
                on_yes()
                self._monitor.collector.spawn(self._stop([target], for_idleness=False))

        question = StopQuestion(target, self._monitor.current(), self._keymap.shown("jump"))
        await self._screen.app.push_screen(question, answered)
        return None

    async def ask_to_stop_idle(self, on_yes: Callable[[], None]) -> None:
        if not idle_targets(self._monitor.current()):
            return self._say("No agent is idle", "text")
        question = IdleList(self._monitor.current())

        def answered(answer: str | None) -> None:
            if answer and question.ticked:
                on_yes()
                self._monitor.collector.spawn(self._stop(question.ticked, for_idleness=True))

        await self._screen.app.push_screen(question, answered)
        return None

    async def help(self) -> None:
        await self._screen.app.push_screen(Dialog("Help", partial(help_lines, self._keymap)))

    async def jump(self, target: Target | str) -> None:
        instance = None if isinstance(target, str) else target.session.instances.get(target.row.session)
        try:
            if not (instance and instance.tmux):
                raise SidemeterError("That session is not in a tmux pane")
            await jump_to_pane(instance.tmux)
        except SidemeterError as error:
            self._say(str(error), "warn")

    async def connect(self) -> None:
        """One folder of one client at a time."""
        places, receiver = self._monitor.places, self._monitor.config.receiver
        clients = [client for client, _ in registry.found(places)] or [registry.DEFAULT]
        try:
            plans = [
                (each, plan)
                for each in clients
                for plan in each.connect(places.folders[each.name], receiver, os.environ)
            ]
        except SidemeterError as error:
            return await self._tell("Cannot connect", [str(error)])
        client, change = next((plan for plan in plans if plan[1].lines), plans[0])
        if not change.lines:
            return await self._tell("Connected", ["Already set up; nothing to change.", *change.notes])

        async def answered(answer: str | None) -> None:
            try:
                if answer:
                    change.apply()
                    undo = (
                        "sidemeter setup --undo"
                        if client is registry.DEFAULT
                        else f"sidemeter setup {client.name} --undo"
                    )
                    await self._tell("Connected", [f"Done. {client.after_setup}", f"`{undo}` reverses it."])
            except SidemeterError as error:
                await self._tell("Cannot connect", [str(error)])

        question = telling(f"Connect {client.title}?", [*change.lines, *change.notes], [("yes", "y connect")])
        await self._screen.app.push_screen(question, answered)
        return None

    async def _stop(self, targets: Sequence[Target], for_idleness: bool) -> None:
        """It is the monitor's task, so that it is seen through whatever becomes of the screen."""
        try:
            outcomes = await self._monitor.stop(targets, for_idleness, "idle, " * for_idleness + "from the screen")
        except SidemeterError as error:
            self._screen.call_later(self._tell, "Not stopped", [str(error)])
            return
        if any(outcome.failure for outcome in outcomes):
            told = [f"{outcome.message(outcome.row.shown_name)}." for outcome in outcomes]
            self._screen.call_later(self._tell, "Not stopped", told)
        else:
            names = ", ".join(outcome.row.shown_name for outcome in outcomes)
            self._screen.call_later(self._say, f"■ Stopped {names}", "good")

    async def _tell(self, heading: str, texts: Sequence[str]) -> None:
        await self._screen.app.push_screen(telling(heading, texts))
