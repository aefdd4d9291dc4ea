"""Works out exactly what a stop would end, and says it in words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sidemeter.config import Guards
from sidemeter.errors import SidemeterError
from sidemeter.ledger.alerts import guard_reason
from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.units import money, span

WITHOUT_PLUGIN = (
    "its session runs without the sidemeter plugin. Run `sidemeter setup` and restart Claude Code; "
    "for now, type /tasks there and press x on the agent"
)


class Target(NamedTuple):
    session: Session
    row: Row
    changed: str = ""
    """How it came to differ from what the user agreed to."""

    @property
    def job(self) -> str:
        """Set for a background session, which stops whole. An interactive one is never killed."""
        return self.session.client.job if self.session.client and not self.row.is_agent else ""

    @property
    def agents(self) -> list[Row]:
        """The running agents that end with it, parents first."""
        return [row for row in (self.row, *self.session.descendants(self.row.key)) if row.is_agent and row.alive]

    @property
    def ending(self) -> list[Row]:
        return [self.row, *self.agents] if self.job else self.agents

    @property
    def last_request(self) -> int:
        return max((row.last_request for row in self.ending), default=0)

    @property
    def obstacle(self) -> str:
        """Why it cannot be stopped, if it cannot."""
        if self.changed:
            return f"{self.changed} while the question was open"
        if not self.ending:
            if self.row.is_agent or not self.row.alive:
                return "it is not running" if self.row.condition != "silent" else "no running session has it"
            return "it is an interactive session with no running agents, and sidemeter never ends one; type /exit there"
        return "" if self.job or self.session.has_plugin else WITHOUT_PLUGIN


def named_targets(snapshot: Snapshot, names: Iterable[str]) -> list[Target]:
    """Each name is an id, a task name, or the start of just one of either."""
    everything = [
        Target(session, row)
        for session in snapshot.sessions
        for row in (session.main, *session.rows)
        if row.condition != "none"
    ]
    return without_overlap([_named(everything, name) for name in names])


def _named(everything: list[Target], name: str) -> Target:
    wanted = name.strip().casefold()
    exact = [t for t in everything if wanted in (t.row.key.casefold(), t.row.name.casefold())]
    begun = [t for t in everything if any(text.casefold().startswith(wanted) for text in (t.row.key, t.row.name))]
    matches = exact or begun
    matches = [target for target in matches if target.row.alive] or matches
    if not (matches and wanted):
        raise SidemeterError(f"no running agent or session matches {name!r}; `sidemeter report --by agent` lists ids")
    if len(matches) > 1:
        options = ", ".join(f"{target.row.name} ({target.row.key})" for target in matches[:6])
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
        new = Target(*(snapshot.find(old.row.key) or (old.session, old.row)))
        if {row.key for row in new.ending} - {row.key for row in old.ending}:
            new = new._replace(changed="it started another agent")
        elif for_idleness and new.row.alive and (new.row.idle_for is None or new.last_request > old.last_request):
            new = new._replace(changed="it woke")
        targets.append(new)
    return targets


def guard_targets(snapshot: Snapshot, guards: Guards) -> Iterator[tuple[Target, str]]:
    if guards.agent_cost_usd or guards.agent_idle:
        for session in snapshot.sessions:
            for row in session.rows:
                if reason := guard_reason(row, guards, snapshot.now):
                    yield Target(session, row), reason


def without_overlap(targets: list[Target]) -> list[Target]:
    below = {row.key for target in targets for row in target.agents if row is not target.row}
    return list({target.row.key: target for target in targets if target.row.key not in below}.values())


def situation(row: Row, now: int) -> str:
    """How long it has been idle, and on what."""
    waiting_on = row.detail or "its own background work"
    if row.idle_for is not None and row.is_idle:
        return f"idle {span(row.idle_for)}, waiting on {waiting_on}"
    if row.condition in ("tool", "parked"):
        return f"not idle, waiting on {waiting_on} for {span(now - row.since)}"
    return "waiting for you" if row.condition == "waiting" else "not idle, working"


def consequences(targets: Iterable[Target]) -> list[str]:
    notes = []
    for target in targets:
        session = target.session
        if target.job:
            notes.append("A background session keeps its conversation; `claude attach` restarts it.")
            continue
        if not target.row.is_agent:
            notes.append(f"The session {target.row.name} carries on.")
        parent_key = target.row.parent if target.row.is_agent else target.row.key
        parent = next((row for row in session.rows if row.key == parent_key), session.main)
        wake_cost = parent.cache and parent.cache.wake_cost
        cold = f" ({money(wake_cost, estimated=True)} if its cache is cold)" if wake_cost else ""
        notes.append(f"The parent, {parent.name}, will wake for one request{cold}.")
    return list(dict.fromkeys(notes))
