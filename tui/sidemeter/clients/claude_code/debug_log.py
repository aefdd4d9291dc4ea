"""Claude Code's debug log: each summary tick, the summary's tokens where logged, and how agents ended."""

import os
import re
from datetime import datetime

from msgspec import Struct, msgpack
from msgspec.structs import asdict

from sidemeter.events import Activity, Event, Label, Tick
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.values import MOST_TOKENS, clean
from sidemeter.ledger.names import unlabelled
from sidemeter.request import Request, Usage
from sidemeter.units import MINUTE, SECOND, millis

# A record may span lines and hold any hook's output, so only one that starts a line counts.
_RECORD = re.compile(
    rb"^(\d{4}-\d\d-\d\dT[\d:.]{8,18}Z) \[\w+\] "
    rb"((?:\[AgentSummary\] |Forked agent \[agent_summary\] finished|\[Stall\] agent_completion )[^\r\n]{0,600})",
    re.MULTILINE,
)
_ID = r"([\w-]{1,99})"
_FIRED = re.compile(rf"\[AgentSummary\] Timer fired for agent {_ID}")
_SENT = re.compile(r"\[AgentSummary\] (?:(Forking) for summary|Asking \S+ for summary)")
_SKIPPED = re.compile(rf"\[AgentSummary\] Skipping summary for {_ID}: ([a-z ]+)")
_OFF = re.compile(rf"\[AgentSummary\] No progress summaries for {_ID}")
_TOKENS = re.compile(r"Forked agent .*totalUsage: input=(\d+) output=(\d+) cacheRead=(\d+) cacheCreate=(\d+)", re.ASCII)
_RESULT = re.compile(rf"\[AgentSummary\] Summary result for {_ID}")
_COMPLETION = re.compile(rf"\[Stall\] agent_completion agentId={_ID} .*?exitPath=(completed|cancelled)\b")
_SESSION = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Memory(Struct):
    """Lines that name no agent belong to a neighbour, which may lie in another read."""

    fired: str = ""
    sent_at: dict[str, int] = {}
    unclaimed: list[tuple[int, Usage]] = []


def parse_debug_log(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    state = msgpack.decode(memory, type=_Memory) if memory else _Memory()
    name = os.path.basename(file.path).removesuffix(".txt")
    session = name if _SESSION.fullmatch(name) else ""
    events: list[Event] = []
    skipped, plausible = 0, file.plausible
    for record in _RECORD.finditer(data):
        try:
            at = millis(datetime.fromisoformat(record[1].decode()))
        except ValueError:
            at = 0
        if at not in plausible:
            skipped += 1
        elif event := _interpret(record[2].decode(errors="replace"), at, session, state):
            events.append(event)
    agents = {event.thread for event in events if isinstance(event, Request | Tick)}
    events += [Label(agent, account=file.account) for agent in agents if file.account]
    return Parsed(events, msgpack.encode(state), skipped)


def _interpret(text: str, at: int, session: str, state: _Memory) -> Event | None:
    if found := _FIRED.match(text):
        state.fired = unlabelled(found[1])
    elif (found := _SENT.match(text)) and state.fired:
        agent, state.fired = state.fired, ""
        state.sent_at[agent] = at
        return Tick(agent, at, "whole" if found[1] else "notes")
    elif found := _SKIPPED.match(text):
        state.fired = ""
        return Tick(unlabelled(found[1]), at, "skipped", clean(found[2], 40))
    elif found := _OFF.match(text):
        return Tick(unlabelled(found[1]), at, "off")
    elif found := _TOKENS.match(text):
        fresh, output, read, write = map(int, found.groups())
        if max(fresh, output, read, write) <= MOST_TOKENS:
            state.unclaimed = [*_still_fresh(state, at), (at, Usage("", fresh, output, read, write))]
    elif found := _RESULT.match(text):
        return _summary(unlabelled(found[1]), at, session, state)
    elif found := _COMPLETION.match(text):
        state.sent_at.pop(unlabelled(found[1]), None)
        cancelled = found[2] == "cancelled"
        return Activity(unlabelled(found[1]), at, "stopped" if cancelled else "finished", verdict=cancelled)
    return None


def _still_fresh(state: _Memory, at: int) -> list[tuple[int, Usage]]:
    """A summary that came back empty logs tokens and no result. They must not pass to the next agent."""
    return [(logged, usage) for logged, usage in state.unclaimed[-50:] if at - logged < SECOND // 4]


def _summary(agent: str, at: int, session: str, state: _Memory) -> Request | None:
    duration = at - state.sent_at.pop(agent, at)
    state.unclaimed = _still_fresh(state, at)
    if not state.unclaimed:
        return None
    _, usage = state.unclaimed.pop(0)
    duration = duration if 0 < duration < 10 * MINUTE else 0
    return Request(
        "debug", f"summary {agent} {at}", "", session, agent, at, "summary", duration=duration, **asdict(usage)
    )
