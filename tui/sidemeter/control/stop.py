"""Carries out stops, each through its client, and records each step."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sidemeter.control.plan import Target
from sidemeter.control.question import woken_by
from sidemeter.errors import SidemeterError
from sidemeter.events import Stop
from sidemeter.ledger.snapshot import Row
from sidemeter.units import Clock


class Outcome(NamedTuple):
    row: Row
    failure: str = ""

    def message(self, name: str) -> str:
        """The caller chooses the name, since one that repeats a prompt may be shown and not kept."""
        return f"Could not stop {name}: {self.failure}" if self.failure else f"Stopped {name}"


class Stopper:
    def __init__(self, record: Callable[[list[Stop]], None], clock: Clock) -> None:
        """`record` must neither wait nor fail: a full disk is no reason to let an agent go on spending."""
        self._record, self._clock = record, clock

    async def stop(self, targets: Sequence[Target], reason: str) -> list[Outcome]:
        results = await asyncio.gather(*(self._stop(target, reason) for target in targets))
        return [outcome for outcomes in results for outcome in outcomes]

    async def _stop(self, target: Target, reason: str) -> list[Outcome]:
        rows, asked_at = target.ending, self._clock()
        if not rows or target.changed:
            return [Outcome(target.row, target.obstacle)]
        self._record([Stop(row.key, asked_at, "stopping", reason) for row in rows])
        try:
            failures = await self._carry_out(target)
        except SidemeterError as error:
            failures = {row.key: str(error) for row in rows}
        outcomes = [Outcome(row, failures.get(target.holder_of(row).key, "")) for row in rows]
        steps = []
        for row, failure in outcomes:
            if failure:
                steps.append(Stop(row.key, self._clock(), "failed", failure))
            else:
                parent = woken_by(target, row)
                steps.append(Stop(row.key, self._clock(), "stopped", reason, asked_at, parent.key if parent else ""))
        self._record(steps)
        return outcomes

    async def _carry_out(self, target: Target) -> dict[str, str]:
        """Why each row that was asked to stop did not."""
        failures = {row.key: target.obstacle_to(row) for row in target.asked}
        if stoppable := [row for row in target.asked if not failures[row.key]]:
            failures |= await target.client.stop(target.session, stoppable)
        return failures
