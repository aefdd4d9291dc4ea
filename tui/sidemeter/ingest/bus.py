"""One bounded queue from every source to the store. A slow consumer slows the senders and drops nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from sidemeter.events import Event

_MOST_BATCHES = 64
_MOST_EVENTS_AT_ONCE = 512


class _Batch(NamedTuple):
    events: Sequence[Event]
    stored: asyncio.Future[None]


class Bus:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[_Batch] = asyncio.Queue(_MOST_BATCHES)

    async def publish(self, events: Sequence[Event]) -> None:
        """Return once the events are stored, or raise what kept them from it."""
        if events:
            batch = _Batch(events, asyncio.get_running_loop().create_future())
            await self._queue.put(batch)
            await batch.stored

    async def deliver(self, consume: Callable[[list[Event]], Awaitable[None]]) -> None:
        """Hand over all that is waiting at once, so that a burst shares one commit."""
        while True:
            batches = [await self._queue.get()]
            events = list(batches[0].events)
            while not self._queue.empty() and len(events) < _MOST_EVENTS_AT_ONCE:
                batches.append(self._queue.get_nowait())
                events += batches[-1].events
            failure = None
            try:
                await consume(events)
            except Exception as error:  # it belongs to the senders, who decide whether to try again
                failure = error
            for batch in batches:
                if batch.stored.cancelled():
                    continue
                if failure:
                    batch.stored.set_exception(failure)
                else:
                    batch.stored.set_result(None)
