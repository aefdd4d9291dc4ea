"""Carries out stops, and waits for Claude Code to confirm each."""

import asyncio
import os
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, json

from sidemeter import units
from sidemeter.control.plan import WITHOUT_PLUGIN, Target
from sidemeter.control.programs import run_program
from sidemeter.errors import SidemeterError
from sidemeter.events import Event, Stop
from sidemeter.ledger.snapshot import Row
from sidemeter.places import Places
from sidemeter.sources.outside_json import UNREADABLE, decode_json
from sidemeter.sources.plugin_report import STATES, Report
from sidemeter.sources.values import clean
from sidemeter.units import DAY, SECOND, Clock

TIMEOUT = 5 * SECOND
_ALREADY_OVER = "it had already finished"
_POLL_S = 0.02
_REPORTS_KEPT = 7 * DAY


class Outcome(NamedTuple):
    key: str
    name: str
    failure: str = ""

    @property
    def message(self) -> str:
        return f"Could not stop {self.name}: {self.failure}" if self.failure else f"Stopped {self.name}"


class _Job(Struct):
    id: str = ""
    state: str = ""


class Stopper:
    def __init__(self, places: Places, record: Callable[[Sequence[Event]], Awaitable[None]], clock: Clock) -> None:
        self._places, self._record, self._clock = places, record, clock

    async def stop(self, targets: Sequence[Target], reason: str) -> list[Outcome]:
        results = await asyncio.gather(*(self._stop(target, reason) for target in targets))
        return [outcome for outcomes in results for outcome in outcomes]

    def tidy(self) -> None:
        """Remove the reports of sessions long gone, and requests that a killed sidemeter left."""
        for path in self._places.mailbox.glob("*/*.json"):
            with suppress(OSError):
                if units.now() - path.stat().st_mtime * SECOND > _REPORTS_KEPT:
                    path.unlink()

    async def _stop(self, target: Target, reason: str) -> list[Outcome]:
        rows = target.ending
        if not rows or target.changed:
            return [Outcome(target.row.key, target.row.name, target.obstacle)]
        await self._note([Stop(row.key, self._clock(), "stopping", reason) for row in rows])
        try:
            if target.obstacle:
                raise SidemeterError(target.obstacle)
            if target.job:
                await self._stop_job(target.job)
            failures = {} if target.job else await self._stop_agents(target.session.main.key, rows)
        except SidemeterError as error:
            failures = dict.fromkeys((row.key for row in rows), str(error))
        outcomes = [Outcome(row.key, row.name, failures.get(row.key, "")) for row in rows]
        await self._note(
            [Stop(o.key, self._clock(), "failed" if o.failure else "stopped", o.failure or reason) for o in outcomes]
        )
        return outcomes

    async def _note(self, steps: Sequence[Stop]) -> None:
        """A full disk is no reason to let an agent go on spending."""
        with suppress(SidemeterError):
            await self._record(steps)

    async def _stop_agents(self, session: str, rows: Sequence[Row]) -> dict[str, str]:
        """Why each agent that did not stop did not."""
        report_file = self._places.plugin_reports / f"{Path(session).name}.json"
        deadline = asyncio.get_running_loop().time() + TIMEOUT / SECOND
        pending = {row.key: "the plugin did not answer in time; `sidemeter doctor` checks it" for row in rows}
        failures: dict[str, str] = {}
        request: Path | None = None
        try:
            while pending and asyncio.get_running_loop().time() < deadline:
                if report := _read_report(report_file):
                    request = request or self._ask(report.run, list(pending))
                    _settle(report, report.answers.get(request.name, {}), pending, failures)
                await asyncio.sleep(_POLL_S if pending else 0)
        finally:
            if request:
                request.unlink(missing_ok=True)
        return failures | pending

    def _ask(self, run: str, agents: list[str]) -> Path:
        folder = self._places.stop_requests
        if not run.isalnum():
            raise SidemeterError(WITHOUT_PLUGIN)
        request = folder / f"{run}-{secrets.token_hex(6)}.json"
        draft = request.with_name(f".{request.name}")
        try:
            if not is_owner_only(self._places.mailbox):
                raise SidemeterError(f"other users can reach {self._places.mailbox}; `sidemeter setup` mends that")
            draft.write_bytes(json.encode({"agents": agents, "expires": units.now() + TIMEOUT}))
            draft.replace(request)
        except OSError as error:
            raise SidemeterError(f"cannot write to {folder}: {error.strerror}") from error
        return request

    async def _stop_job(self, job: str) -> None:
        if not job.isalnum():
            raise SidemeterError(f"{job!r} is not a background session's id")
        await run_program("claude", "stop", job)
        deadline = asyncio.get_running_loop().time() + TIMEOUT / SECOND
        while asyncio.get_running_loop().time() < deadline:
            with suppress(*UNREADABLE):
                listed = json.decode(await run_program("claude", "agents", "--json", "--all"), type=list[_Job])
                if any(each.id == job and each.state in ("stopped", "done", "failed") for each in listed):
                    return
            await asyncio.sleep(_POLL_S)
        raise SidemeterError("`claude agents` does not show it as stopped")


def _read_report(path: Path) -> Report | None:
    try:
        return decode_json(path.read_bytes(), Report)
    except (OSError, *UNREADABLE):
        return None  # it may be half written


def _settle(report: Report, answers: dict[str, str], pending: dict[str, str], failures: dict[str, str]) -> None:
    """A stop is confirmed by the agent's status in Claude Code, never by the call having returned."""
    states = {agent.id: STATES.get(agent.status) for agent in report.agents}
    for key in pending.keys() & answers.keys():
        refusal, state = answers[key], states.get(key)
        if state in ("finished", "failed") or (state is None and "No task found" in refusal):
            failures[key] = _ALREADY_OVER
        elif refusal and state != "stopped":
            failures[key] = f"Claude Code refused: {clean(re.sub('</?tool_use_error>', '', refusal), 200)}"
        elif state != "stopped":
            pending[key] = "Claude Code took the request, but has not confirmed it"
            continue
        del pending[key]


def is_owner_only(folder: Path) -> bool:
    status = folder.stat()
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
