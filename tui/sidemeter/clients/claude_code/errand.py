"""Asks a session's plugin to stop things, and waits for the evidence that each has stopped."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from sidemeter.clients.claude_code.agent_files import VERDICTS, WorkflowOutcome, ended_in_journal
from sidemeter.clients.claude_code.files import JOURNAL
from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.plugin_report import STATES, Report
from sidemeter.clients.stopping import ALREADY_OVER, UNANSWERED, tries, unconfirmed
from sidemeter.events import Doing
from sidemeter.ingest.commands import is_running
from sidemeter.ingest.outside_json import read_json
from sidemeter.ingest.values import clean
from sidemeter.ledger.names import unlabelled
from sidemeter.ledger.snapshot import Row
from sidemeter.running import Instance

_UNCONFIRMED = unconfirmed("Claude Code")
_NOT_FOUND = ("No task found", "No scheduled job", "is not running")


class Errand:
    """One request to one session's plugin."""

    def __init__(
        self,
        claude: Folder,
        session: str,
        rows: Sequence[Row],
        instances: Mapping[str, Instance],
        runs: Mapping[str, str],
    ) -> None:
        """`runs` gives the workflow of each row that is an agent of one."""
        self._claude, self._session, self._rows, self._runs = claude, session, rows, runs
        self._processes: dict[str, psutil.Process] = {}
        for row in rows:
            if row.has_own_process and (instance := instances.get(row.key)):
                with suppress(psutil.Error):
                    self._processes[row.key] = psutil.Process(instance.pid)
        self._journals: dict[str, list[str]] = {}

    async def run(self) -> dict[str, str]:
        """Why each row that did not stop did not."""
        mailbox = self._claude.mailbox
        report_file = mailbox.reports / f"{Path(self._session).name}.json"
        failures = {row.key: UNANSWERED for row in self._rows}
        pending, request = list(self._rows), ""
        with ExitStack() as withdrawal:
            async for _ in tries():
                if not (report := read_json(report_file, Report)):
                    continue
                if not request:
                    pending = [_as_listed(row, report) for row in pending]
                    request = withdrawal.enter_context(mailbox.asking(report.run, _wanted(pending)))
                answers = report.answers.get(request, {})
                for row in [row for row in pending if row.stop_id in answers]:
                    failures[row.key] = self._failure(row, answers[row.stop_id], report)
                    if failures[row.key] != _UNCONFIRMED:
                        pending.remove(row)
                if not pending:
                    break
        return failures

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
            return ALREADY_OVER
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
        top, folder = glob.escape(str(self._claude.path / "projects")), glob.escape(session) if session else "*"
        return glob.glob(os.path.join(top, "*", folder, *map(glob.escape, names)))


def _as_listed(row: Row, report: Report) -> Row:
    """An outdated plugin knows an agent only by its whole id, words and all."""
    whole = (agent.id for agent in report.agents if unlabelled(agent.id) == row.stop_id)
    return replace(row, stop_id=next(whole, row.stop_id))


def _wanted(rows: Sequence[Row]) -> dict[str, list[str]]:
    return {
        "agents": [row.stop_id for row in rows if row.kind != "schedule"],
        "schedules": [row.stop_id for row in rows if row.kind == "schedule"],
    }
