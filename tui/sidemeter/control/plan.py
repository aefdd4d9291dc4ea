"""Works out exactly what a stop would end."""

from collections.abc import Iterable
from typing import NamedTuple

from sidemeter.clients.base import Client
from sidemeter.clients.registry import CLIENTS
from sidemeter.errors import SidemeterError
from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.running import Instance

_NEVER_ENDED = "it is an interactive session with nothing running in it, and sidemeter never ends one; type /exit there"


class Target(NamedTuple):
    session: Session
    row: Row
    changed: str = ""
    """How it came to differ from what the user agreed to."""

    @property
    def client(self) -> Client:
        return CLIENTS[self.session.main.client]

    @property
    def interrupts(self) -> bool:
        """It is a session in the middle of a turn, which its client can end and leave the session open."""
        instance = self.session.instance
        is_in_a_turn = self.row.kind == "session" and self.row.state in ("working", "tool", "needs_you")
        return bool(is_in_a_turn and instance and instance.is_interruptible)

    @property
    def process(self) -> Instance | None:
        """Set for a session with no terminal, which stops whole. An interactive one is never ended."""
        instance = self.session.instance
        stops_whole = instance and self.row.kind == "session" and (instance.job or instance.headless)
        return instance if stops_whole else None

    @property
    def ending(self) -> list[Row]:
        """All that is running and ends with it, parents first."""
        below = [row for row in self.session.descendants(self.row.key) if row.alive]
        ends_itself = self.process or self.interrupts or (self.row.alive and self.row.kind != "session")
        return [self.row, *below] if ends_itself else below

    @property
    def asked(self) -> list[Row]:
        """Those of `ending` that are stopped one by one. The rest end with the run or the process that holds them."""
        return [row for row in self.ending if self.holder_of(row) is row]

    def holder_of(self, row: Row) -> Row:
        """The outermost workflow or process that ends with the stop and holds this row; or else the row itself."""
        holder, seen = row, {row.key}
        while row.key != self.row.key and (parent := self.session.row(row.parent)) and parent.key not in seen:
            row = parent
            seen.add(row.key)
            if row.kind == "workflow" or (row.has_own_process and (row.kind != "session" or self.process)):
                holder = row
        return holder

    @property
    def last_request(self) -> int:
        return max((row.last_request for row in self.ending), default=0)

    @property
    def obstacle(self) -> str:
        """Why it cannot be stopped, if it cannot."""
        if self.changed:
            return f"{self.changed} while the question was open"
        if self.process:
            return ""
        if not self.ending:
            if self.row.alive:
                return (self.session.instance and self.session.instance.obstacle) or _NEVER_ENDED
            return "no running session has it" if self.row.state == "no_signal" else "it is not running"
        obstacles = [self.obstacle_to(row) for row in self.asked]
        return obstacles[0] if all(obstacles) else ""

    def obstacle_to(self, row: Row) -> str:
        return "" if self.process else self.client.obstacle(self.session, row)


def named_targets(snapshot: Snapshot, names: Iterable[str]) -> list[Target]:
    """Each name is an id, a task name, a teammate's name, or the start of just one of those."""
    everything = [
        Target(session, row)
        for session in snapshot.sessions
        for row in (session.main, *session.rows)
        if row.kind != "remainder"
    ]
    return without_overlap([_named(everything, name) for name in names])


def _named(everything: list[Target], name: str) -> Target:
    wanted = name.strip().casefold()
    exact, begun = [], []
    for target in everything:
        row = target.row
        known_as = [text.casefold() for text in (row.key, row.name, row.shown_name, *row.aliases)]
        if wanted in known_as:
            exact.append(target)
        elif any(text.startswith(wanted) for text in known_as):
            begun.append(target)
    matches = exact or begun
    matches = [target for target in matches if target.row.alive] or matches
    if not (matches and wanted):
        raise SidemeterError(f"no running agent or session matches {name!r}; `sidemeter agents` lists them")
    if len(matches) > 1:
        options = ", ".join(f"{target.row.shown_name} ({target.row.key})" for target in matches[:6])
        raise SidemeterError(f"{name!r} matches more than one ({len(matches)}): {options}{', …' * (len(matches) > 6)}")
    return matches[0]


def idle_targets(snapshot: Snapshot, at_least: int | None = None) -> list[Target]:
    idle = (
        Target(session, row)
        for session in snapshot.sessions
        for row in session.rows
        if row.idle_for is not None and (row.is_idle if at_least is None else row.idle_for >= at_least)
    )
    return without_overlap(list(idle))


def rechecked(asked: Iterable[Target], snapshot: Snapshot, for_idleness: bool) -> list[Target]:
    """The same targets as they are now. A yes covers only what the question named."""
    targets = []
    for old in asked:
        found = snapshot.find(old.row.key)
        new = Target(*found) if found else old
        targets.append(new._replace(changed=_change(old, new, for_idleness) if found else "it ended"))
    return targets


def _change(old: Target, new: Target, for_idleness: bool) -> str:
    # A workflow starts its queued agents all the time, and a yes covers the run.
    newcomers = [row for row in new.ending if new.holder_of(row).kind != "workflow" or row.kind == "workflow"]
    if {row.key for row in newcomers} - {row.key for row in old.ending}:
        return "it started another agent"
    if old.process and new.process and old.process.pid != new.process.pid:
        return "it moved to another process"
    if not (for_idleness and new.row.alive):
        return ""
    if new.row.state == "needs_you":
        return "it asked for you"
    if new.last_request > old.last_request or new.row.busy or new.row.state == "working":
        return "it woke"
    return "it stopped being certain that it is idle" if new.row.idle_for is None else ""


def without_overlap(targets: list[Target]) -> list[Target]:
    below = {row.key for target in targets for row in target.ending if row is not target.row}
    return list({target.row.key: target for target in targets if target.row.key not in below}.values())
