"""The findings that doctor has for more than one client."""

from collections.abc import Sequence

from sidemeter.clients.base import Change, Finding
from sidemeter.units import span


def last_heard(at: int | None, now: int, topic: str, remedy: str) -> Finding:
    if at is None:
        return Finding("note", topic, "no event yet", remedy)
    return Finding("ok", topic, f"last event {span(now - at)} ago")


def setup_findings(changes: Sequence[Change], topic: str, without: str, client: str) -> list[Finding]:
    """From what setup would do now. It is optional, so that it has not been run is no fault."""
    findings = []
    for change in changes:
        if change.lines:
            findings.append(Finding("note", topic, without, f"Run `sidemeter setup {client}`."))
        else:
            findings.append(Finding("note", topic, change.notes[0]) if change.notes else Finding("ok", topic, "set up"))
    return findings
