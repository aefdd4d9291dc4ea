"""The totals that Claude Code writes in a transcript as it exits, and what each one's process started from."""

import re
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from sidemeter.events import SessionTotal
from sidemeter.ledger.unitemised import run_at_exit
from sidemeter.units import FOREVER, SECOND


class _Exit(Struct, frozen=True):
    total: SessionTotal
    duration: int
    """Of all the runs that its count has been through."""
    length: int
    """Of its own run, where that is known to have had the session to itself; otherwise zero."""
    leaf: str
    """The last line before it. A process that resumes the session makes its first line a child of that."""


class Totals(Struct):
    """What earlier lines established. Each process takes up the last total that is in the file when it starts."""

    exits: list[_Exit] = []
    resumed: list[int] = []
    """For each process that is known to have resumed and not to have exited, the exit that it started from."""
    last_base: int | None = None

    @property
    def leaf(self) -> str:
        return self.exits[-1].leaf if self.exits else ""

    @property
    def open_since(self) -> int:
        """The time of the last total, if no message has come after it."""
        return self.exits[-1].total.at if self.exits and self.exits[-1].total.until == FOREVER else FOREVER

    def note_resume(self) -> None:
        latest = len(self.exits) - 1
        self.resumed = [*(number for number in self.resumed if number == latest), latest]  # any others crashed

    def close(self, at: int) -> list[SessionTotal]:
        """The session was resumed, so its totals cover nothing from here on."""
        closed = []
        for number, each in enumerate(self.exits):
            if each.total.until == FOREVER:
                closed.append(replace(each.total, until=at))
                self.exits[number] = replace(each, total=closed[-1])
        return closed

    def add(self, total: SessionTotal, duration: int, leaf: str) -> SessionTotal | None:
        """None where it only repeats the last, as after an exit that writes twice or a resume that spent nothing."""
        last = self.exits[-1] if self.exits else None
        if last and total.cost == last.total.cost and last.total.until == FOREVER:
            is_written_twice = abs(duration - last.duration) < SECOND
            if is_written_twice or not self.resumed:
                self.exits[-1] = replace(last, duration=duration, length=last.length if is_written_twice else 0)
                return None
        number = sum(each.total.cost == total.cost for each in self.exits)
        total = replace(total, run=run_at_exit(total.cost, number))
        self.last_base, length = self._base_of(total), 0
        if self.last_base is not None:
            base = self.exits[self.last_base]
            if base is last and not self.resumed:
                length = max(0, duration - base.duration)
            # The run was there at the last line, so what is older than its length is a crashed run's.
            since = max(min(base.total.until, total.at), total.at - length if length else 0)
            total = replace(total, base=base.total.cost, since=since)
        self.exits.append(_Exit(total, duration, length, leaf))
        return total

    def note_exit_time(self, at: int) -> list[SessionTotal]:
        """Where the last total ends the file, the file's time says when its run ended, and so when that began."""
        last = self.exits[-1]
        if not (last.length and last.total.since < at - last.length < last.total.at):  # or the file was copied since
            return []
        self.exits[-1] = replace(last, total=replace(last.total, since=at - last.length))
        return [self.exits[-1].total]

    def _base_of(self, total: SessionTotal) -> int | None:
        """A count never falls, so a total lower than the last is of a process that ran beside the last one's."""
        candidates = [self.resumed.pop() if self.resumed else None, len(self.exits) - 1, self.last_base]
        for number in candidates if self.exits else ():
            base = None if number is None else self.exits[number].total
            if base and base.started == total.started and base.cost <= total.cost:
                return number
        return None


def starts_as_a_fork(path: str, session: str) -> bool:
    """Older clients do not mark the lines that a fork copies from a session that /clear began.

    Both files then name another session in those lines. In the original, an exit comes before any line of its own.
    """
    own_line = re.compile(rf'"session_id": ?"{re.escape(session)}"'.encode())
    with suppress(OSError), open(path, "rb") as file:
        for line in file:
            if b'"cost-state"' in line[:40]:
                return False
            if own_line.search(line):
                return True
    return False
