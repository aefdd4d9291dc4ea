"""Carries out stops, each in the way that suits its kind, and waits for each to be confirmed."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec import Struct, json

from sidemeter.control.mailbox import POLL_S, TIMEOUT, Errand
from sidemeter.control.plan import Target
from sidemeter.control.programs import run_program
from sidemeter.control.question import woken_by
from sidemeter.errors import SidemeterError
from sidemeter.events import Stop
from sidemeter.ledger.snapshot import Row
from sidemeter.places import Places
from sidemeter.running import Client
from sidemeter.sources.commands import is_running
from sidemeter.sources.outside_json import UNREADABLE
from sidemeter.sources.sessions import Sessions
from sidemeter.units import SECOND, Clock


class Outcome(NamedTuple):
    row: Row
    failure: str = ""

    def message(self, name: str) -> str:
        """The caller chooses the name, since one that repeats a prompt may be shown and not kept."""
        return f"Could not stop {name}: {self.failure}" if self.failure else f"Stopped {name}"


class _Job(Struct):
    id: str = ""
    state: str = ""


class Stopper:
    def __init__(self, places: Places, record: Callable[[list[Stop]], None], clock: Clock) -> None:
        """`record` must neither wait nor fail: a full disk is no reason to let an agent go on spending."""
        self._places, self._record, self._clock = places, record, clock

    async def stop(self, targets: Sequence[Target], reason: str) -> list[Outcome]:
        results = await asyncio.gather(*(self._stop(target, reason) for target in targets))
        return [outcome for outcomes in results for outcome in outcomes]

    async def _stop(self, target: Target, reason: str) -> list[Outcome]:
        rows, asked_at = target.ending, self._clock()
        if not rows or target.changed:
            return [Outcome(target.row, target.obstacle)]
        self._record([Stop(row.key, asked_at, "stopping", reason) for row in rows])
        try:
            failures = await self._carry_out(target)
        except SidemeterError as error:
            failures = {row.key: str(error) for row in rows}
        outcomes = [Outcome(row, failures.get(target.holder_of(row).key, "")) for row in rows]
        steps = []
        for row, failure in outcomes:
            if failure:
                steps.append(Stop(row.key, self._clock(), "failed", failure))
            else:
                parent = woken_by(target, row)
                steps.append(Stop(row.key, self._clock(), "stopped", reason, asked_at, parent.key if parent else ""))
        self._record(steps)
        return outcomes

    async def _carry_out(self, target: Target) -> dict[str, str]:
        """Why each row that was asked to stop did not."""
        if process := target.process:
            await (self._stop_job(process.job, process.folder) if process.job else self._terminate(process))
            return {}
        failures = {row.key: target.obstacle_to(row) for row in target.asked}
        by_plugin: dict[str, list[Row]] = {}
        for row in target.asked:
            if not failures[row.key]:
                by_plugin.setdefault(target.plugin_for(row), []).append(row)
        workflows = {row.key for row in target.session.rows if row.kind == "workflow"}
        runs = {row.key: row.parent for row in target.asked if row.parent in workflows}
        places = self._places.of_folder(target.session.client.folder) if target.session.client else self._places
        errands = [Errand(places, key, rows, target.session.clients, runs) for key, rows in by_plugin.items()]
        for result in await asyncio.gather(*(errand.run() for errand in errands)):
            failures |= result
        return failures

    async def _terminate(self, client: Client) -> None:
        sessions = Sessions(self._places)
        sessions.changes(self._clock())
        process = sessions.headless_process(client)
        if process is None:
            raise SidemeterError("its process has gone, or is no longer certain to be this session's")
        try:
            process.terminate()  # psutil checks once more that the pid has not passed to another process
        except psutil.Error as error:
            raise SidemeterError(f"process {client.pid} cannot be signalled ({type(error).__name__})") from error
        deadline = asyncio.get_running_loop().time() + TIMEOUT / SECOND
        while is_running(process):
            if asyncio.get_running_loop().time() > deadline:
                raise SidemeterError(f"process {client.pid} was sent SIGTERM, and has not ended yet")
            await asyncio.sleep(POLL_S)

    async def _stop_job(self, job: str, folder: str) -> None:
        if not job.isalnum():
            raise SidemeterError(f"{job!r} is not a background session's id")
        # Each folder has a supervisor of its own. Naming the default one would move the client's other files too.
        env = {key: value for key, value in os.environ.items() if key != "CLAUDE_CONFIG_DIR"}
        if os.environ.get("CLAUDE_CONFIG_DIR") == folder or folder != os.path.expanduser("~/.claude"):
            env["CLAUDE_CONFIG_DIR"] = folder
        await run_program("claude", "stop", job, env=env)
        deadline = asyncio.get_running_loop().time() + TIMEOUT / SECOND
        while asyncio.get_running_loop().time() < deadline:
            with suppress(*UNREADABLE):
                listed = json.decode(await run_program("claude", "agents", "--json", "--all", env=env), type=list[_Job])
                if any(each.id == job and each.state in ("stopped", "done", "failed") for each in listed):
                    return
            await asyncio.sleep(POLL_S)
        raise SidemeterError("`claude agents` does not show it as stopped")
