"""Asks a session's plugin to stop things, and waits for the evidence that each has stopped."""

import asyncio
import glob
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import json
from msgspec.structs import replace

from sidemeter import units
from sidemeter.control.plan import WITHOUT_PLUGIN
from sidemeter.errors import SidemeterError
from sidemeter.events import Doing
from sidemeter.ledger.names import unlabelled
from sidemeter.ledger.snapshot import Row
from sidemeter.places import Places
from sidemeter.running import Client
from sidemeter.sources.agent_files import JOURNAL, VERDICTS, WorkflowOutcome, ended_in_journal
from sidemeter.sources.commands import is_running
from sidemeter.sources.outside_json import read_json
from sidemeter.sources.plugin_report import STATES, VERSION, Report
from sidemeter.sources.values import clean
from sidemeter.units import DAY, SECOND

TIMEOUT = 5 * SECOND
POLL_S = 0.02

_REPORTS_KEPT = 7 * DAY
_ALREADY_OVER = "it had already finished"
_UNANSWERED = "the plugin did not answer in time; `sidemeter doctor` checks it"
_UNCONFIRMED = "Claude Code took the request, but has not confirmed it"
_NOT_FOUND = ("No task found", "No scheduled job", "is not running")


class Errand:
    """One request to one session's plugin."""

    def __init__(
        self, places: Places, session: str, rows: Sequence[Row], clients: Mapping[str, Client], runs: Mapping[str, str]
    ) -> None:
        """`runs` gives the workflow of each row that is an agent of one."""
        self._places, self._session, self._rows, self._runs = places, session, rows, runs
        self._processes: dict[str, psutil.Process] = {}
        for row in rows:
            if row.has_own_process and (client := clients.get(row.key)):
                with suppress(psutil.Error):
                    self._processes[row.key] = psutil.Process(client.pid)
        self._journals: dict[str, list[str]] = {}

    async def run(self) -> dict[str, str]:
        """Why each row that did not stop did not."""
        report_file = self._places.plugin_reports / f"{Path(self._session).name}.json"
        loop = asyncio.get_running_loop()
        deadline = loop.time() + TIMEOUT / SECOND
        failures = {row.key: _UNANSWERED for row in self._rows}
        pending, request = list(self._rows), None
        try:
            while pending and loop.time() < deadline:
                if report := read_json(report_file, Report):
                    if request is None:
                        pending = [_as_listed(row, report) for row in pending]
                        request = self._ask(report.run, pending)
                    answers = report.answers.get(request.name, {})
                    for row in [row for row in pending if row.stop_id in answers]:
                        failures[row.key] = self._failure(row, answers[row.stop_id], report)
                        if failures[row.key] != _UNCONFIRMED:
                            pending.remove(row)
                await asyncio.sleep(POLL_S if pending else 0)
        finally:
            if request:
                request.unlink(missing_ok=True)
        return failures

    def _ask(self, run: str, rows: Sequence[Row]) -> Path:
        folder = self._places.stop_requests
        if not run.isalnum():
            raise SidemeterError(WITHOUT_PLUGIN)
        request = folder / f"{run}-{secrets.token_hex(6)}.json"
        draft = request.with_name(f".{request.name}")
        wanted = {
            "agents": [row.stop_id for row in rows if row.kind != "schedule"],
            "schedules": [row.stop_id for row in rows if row.kind == "schedule"],
            "expires": units.now() + TIMEOUT,
        }
        try:
            if not is_owner_only(self._places.mailbox):
                raise SidemeterError(f"other users can reach {self._places.mailbox}; `sidemeter setup` mends that")
            draft.write_bytes(json.encode(wanted))
            draft.replace(request)
        except OSError as error:
            raise SidemeterError(f"cannot write to {folder}: {error.strerror}") from error
        return request

    def _failure(self, row: Row, refusal: str, report: Report) -> str:
        """A stop is confirmed by what Claude Code then shows, never by the call having returned."""
        state = self._state(row, report)
        listed_as_killed = state == "stopped" and row.kind == "agent" and row.key not in self._runs
        if state == "stopped" and (listed_as_killed or not refusal):
            return ""
        is_unknown = any(words in refusal for words in _NOT_FOUND)
        if is_unknown and state is None and row.key in self._runs:
            return "this version of Claude Code stops a workflow only whole; stop the workflow"
        if is_unknown or state in ("finished", "failed"):
            return _ALREADY_OVER
        if refusal:
            return f"Claude Code refused: {clean(re.sub('</?tool_use_error>', '', refusal), 200)}"
        return _UNCONFIRMED

    def _state(self, row: Row, report: Report) -> Doing | None:
        """By the evidence that suits its kind; None where there is none yet."""
        if row.kind == "schedule":
            is_gone = report.schedules and all(job.id != row.stop_id for job in report.schedules.jobs)
            return "stopped" if is_gone else None
        if row.kind == "workflow":
            paths = self._in_projects(self._session, "workflows", f"{row.key}.json")
            outcomes = filter(None, (read_json(path, WorkflowOutcome) for path in paths))
            # A resumed run leaves its last outcome in place until it ends again.
            return next((VERDICTS.get(each.status) for each in outcomes if each.task_id == row.stop_id), None)
        if row.key in self._runs:
            return self._state_in_journal(row.key)
        if row.key in self._processes and is_running(self._processes[row.key]):
            return None
        listed = {agent.id: STATES.get(agent.status) for agent in report.agents}
        has_left = row.kind == "teammate" and row.stop_id not in listed and "listing agents" not in report.faults
        return "stopped" if has_left else listed.get(row.stop_id)

    def _state_in_journal(self, agent: str) -> Doing | None:
        run = self._runs[agent]
        if run not in self._journals:  # it stays with the session that launched the run, which /clear may have ended
            where = ("subagents", "workflows", run, JOURNAL)
            self._journals[run] = self._in_projects(self._session, *where) or self._in_projects(None, *where)
        for path in self._journals[run]:
            with suppress(OSError):
                if state := ended_in_journal(Path(path).read_bytes()).get(agent):
                    return "stopped" if state == "failed" else state
        return None

    def _in_projects(self, session: str | None, *names: str) -> list[str]:
        """In one session's folder, or in any."""
        top, folder = glob.escape(str(self._places.claude / "projects")), glob.escape(session) if session else "*"
        return glob.glob(os.path.join(top, "*", folder, *map(glob.escape, names)))


def _as_listed(row: Row, report: Report) -> Row:
    """An outdated plugin knows an agent only by its whole id, words and all."""
    whole = (agent.id for agent in report.agents if unlabelled(agent.id) == row.stop_id)
    return replace(row, stop_id=next(whole, row.stop_id))


def is_owner_only(folder: Path) -> bool:
    status = folder.stat()
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def tidy(places: Places, running: set[str]) -> None:
    """Remove the reports of sessions long gone, and requests that a killed sidemeter left.

    An outdated plugin's report can hold a name that repeats a prompt, so that goes as soon as its session has.
    """
    for path in places.mailbox.glob("*/*.json"):
        report = read_json(path, Report)
        is_outdated = report and report.version < VERSION and report.session not in running
        with suppress(OSError):
            if is_outdated or (
                units.now() - path.stat().st_mtime * SECOND > _REPORTS_KEPT and path.stem not in running
            ):
                path.unlink()
