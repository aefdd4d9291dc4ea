"""Which agents a guard stops, and which it cannot judge."""

from sidemeter.config import Guards
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.units import money, nanos, span


def guard_reason(session: Session, row: Row, guards: Guards) -> str:
    """Why a guard stops this agent; nothing if none does."""
    if not (row.is_agent and row.alive) or row.state == "stopping":
        return ""
    cost = max(row.own.cost, row.reported_cost)
    if 0 < (most := nanos(guards.agent_cost_usd)) <= cost:
        return f"guard: cost {money(cost)}, past {money(most)}"
    if row.idle_for is not None and 0 < guards.agent_idle <= row.idle_for and _commands_are_seen(session, row):
        return f"guard: idle {span(row.idle_for)}, past {span(guards.agent_idle)}"
    return ""


def guard_trouble(session: Session, guards: Guards, obstacle: str) -> str:
    """Why a guard cannot do its work in a session; nothing if all can. `obstacle` keeps any stop from working."""
    agents = [row for row in session.rows if row.is_agent and row.alive]
    if not agents:
        return ""
    name = session.main.name
    if obstacle:
        return f"guards cannot stop agents in {name}: {obstacle}"
    if session.unread and guards.agent_idle:
        return f"the idle guard is on hold in {name}: {session.unread}"
    if session.unread and not all(row.reported_cost for row in agents):
        return f"the cost guard may be late in {name}: {session.unread}"
    if guards.agent_idle and any(row.is_idle and not _commands_are_seen(session, row) for row in agents):
        return f"the idle guard is on hold in {name}: its commands cannot be seen from here"
    if guards.agent_cost_usd and any(row.own.unpriced and not row.reported_cost for row in agents):
        return f"the cost guard may be late in {name}: a model there has no price"
    return ""


def _commands_are_seen(session: Session, row: Row) -> bool:
    instance = session.instances.get(row.session)
    return bool(instance and instance.checked)
