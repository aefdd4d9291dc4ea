"""Asks OpenCode's plugin to abort sessions, and waits until OpenCode shows each as idle."""

from collections.abc import Sequence
from pathlib import Path

from sidemeter.clients.opencode.files import mailbox_of
from sidemeter.clients.opencode.plugin_report import Report, live_reports
from sidemeter.clients.stopping import ALREADY_OVER, UNANSWERED, tries, unconfirmed
from sidemeter.errors import SidemeterError
from sidemeter.ingest.outside_json import read_json
from sidemeter.ingest.values import clean
from sidemeter.ledger.snapshot import Row
from sidemeter.running import Instance

_UNCONFIRMED = unconfirmed("OpenCode")
_WAS_IDLE = "idle"


async def stop(instance: Instance, rows: Sequence[Row]) -> dict[str, str]:
    mailbox = mailbox_of(Path(instance.folder))
    reports = (each for each in live_reports(mailbox) if each.pid == instance.pid and instance.session in each.sessions)
    if (first := next(reports, None)) is None:
        raise SidemeterError(UNANSWERED)
    failures = {row.key: UNANSWERED for row in rows}
    with mailbox.asking(first.run, {"sessions": list(failures)}) as request:
        async for _ in tries():
            if report := read_json(mailbox.reports / f"{first.pid}-{first.run}.json", Report):
                answers = report.answers.get(request, {})
                failures |= {
                    key: _failure(key, answers[key], report) for key in failures if failures[key] and key in answers
                }
            if {UNANSWERED, _UNCONFIRMED}.isdisjoint(failures.values()):
                break
    return failures


def _failure(session: str, refusal: str, report: Report) -> str:
    if refusal:
        return ALREADY_OVER if refusal == _WAS_IDLE else f"OpenCode refused: {clean(refusal, 200)}"
    return "" if report.sessions.get(session) == "idle" else _UNCONFIRMED
