"""OpenCode's processes, and what sidemeter's plugin says from inside each."""

import re

from msgspec import Struct

from sidemeter.clients import processes
from sidemeter.clients.mailbox import Mailbox
from sidemeter.clients.processes import Found
from sidemeter.ingest.outside_json import read_json

_PROGRAM = re.compile(r"(?:^|/)\.?opencode(?:-cli)?(?:\.exe)?$")


class Report(Struct):
    pid: int
    run: str
    """Differs for each load of the plugin, of which a process has one for each project. A stop request must name it."""
    at: int
    sessions: dict[str, str] = {}
    """The status of each that has run there: busy, retry or idle."""
    asking: list[str] = []
    answers: dict[str, dict[str, str]] = {}
    """By stop request and session: why the stop was refused, or nothing."""


def running_processes() -> list[Found]:
    return processes.without_launchers(processes.running(_PROGRAM))


def live_reports(mailbox: Mailbox, found: list[Found] | None = None) -> list[Report]:
    """A report outlives its process, whose pid can pass to another."""
    reports = []
    for each in running_processes() if found is None else found:
        for path in mailbox.reports.glob(f"{each.process.pid}-*.json"):
            if (report := read_json(path, Report)) and each.was_running(report.at):
                reports.append(report)
    return reports
