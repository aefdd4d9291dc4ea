"""Stops agents without asking, on fresh evidence alone, and says so whenever it cannot."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import compress

from sidemeter.clients.registry import CLIENTS
from sidemeter.config import Guards
from sidemeter.control.plan import Target
from sidemeter.control.stop import Outcome
from sidemeter.errors import StoreError
from sidemeter.ledger.guards import guard_reason, guard_trouble
from sidemeter.ledger.snapshot import Session, Snapshot
from sidemeter.monitor.alarm import Alarm
from sidemeter.monitor.collector import Collector
from sidemeter.monitor.presence import claim
from sidemeter.pace import until_next_second
from sidemeter.units import MINUTE, SECOND, Clock

_LOOK_GOOD_FOR = 2 * SECOND
_TRIED_AGAIN_AFTER = MINUTE
_CLAIM_HOLDS_FOR, _CLAIM_WAIT_S = 10 * SECOND, 0.3


def guard_targets(snapshot: Snapshot, guards: Guards) -> list[tuple[Target, str]]:
    return [
        (Target(session, row), reason)
        for session in snapshot.sessions
        for row in session.rows
        if (reason := guard_reason(session, row, guards))
    ]


class Guard:
    def __init__(
        self,
        guards: Guards,
        collector: Collector,
        alarm: Alarm,
        look: Callable[[], Awaitable[Snapshot]],
        stop: Callable[[Sequence[Target], str], Awaitable[list[Outcome]]],
        clock: Clock,
    ) -> None:
        self._guards, self._collector, self._alarm = guards, collector, alarm
        self._look, self._stop, self._clock = look, stop, clock
        self._left_alone_until: dict[str, int] = {}

    async def run(self, latest: Callable[[], Snapshot | None]) -> None:
        """What the monitor shows only raises a suspicion. While its store is failing, it shows nothing of use."""
        while True:
            await asyncio.sleep(until_next_second())
            snapshot = latest()
            if snapshot is None or self._collector.is_behind or self._due(snapshot):
                snapshot = await self._look()
                due = self._due(snapshot)
                claimed = await asyncio.gather(*(self._claim(target) for target, _ in due))
                # A pause between the look and the stop would make it old evidence after all.
                if self._clock() - snapshot.now < _LOOK_GOOD_FOR:
                    for target, reason in compress(due, claimed):
                        self._left_alone_until[target.row.key] = snapshot.now + _TRIED_AGAIN_AFTER
                        self._collector.spawn(self._stop_and_tell(target, reason))
            troubles = [self._trouble(session, snapshot.now) for session in snapshot.sessions if session.alive]
            self._collector.report("guards", "; ".join(filter(None, troubles)))

    async def _claim(self, target: Target) -> bool:
        """So that only one monitor acts. If the store cannot say, a stop twice over is better than none."""
        collector, key, now = self._collector, target.row.key, self._clock()
        with suppress(StoreError, TimeoutError):
            asking = collector.in_store(claim, collector.writer.database, key, now, _CLAIM_HOLDS_FOR)
            if not await asyncio.wait_for(asking, _CLAIM_WAIT_S):
                self._left_alone_until[key] = now + _CLAIM_HOLDS_FOR
                return False
        return True

    def _trouble(self, session: Session, now: int) -> str:
        return guard_trouble(session, self._guards, CLIENTS[session.main.client].obstacle_to_guards(session, now))

    def _due(self, snapshot: Snapshot) -> list[tuple[Target, str]]:
        self._left_alone_until = {key: at for key, at in self._left_alone_until.items() if at > snapshot.now}
        return [each for each in guard_targets(snapshot, self._guards) if each[0].row.key not in self._left_alone_until]

    async def _stop_and_tell(self, target: Target, reason: str) -> None:
        outcomes = await self._stop([target], reason)
        for outcome in outcomes:
            self._alarm.raise_once("guard", f"{outcome.message(outcome.row.name)} ({reason})", outcome.row.key)
        if not any(outcome.failure for outcome in outcomes):  # if it is resumed, it is guarded again at once
            self._left_alone_until[target.row.key] = self._clock() + 3 * SECOND
