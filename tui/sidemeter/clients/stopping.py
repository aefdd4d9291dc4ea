"""What the stops of all clients share: each is confirmed by what its client then shows, within one time limit."""

import asyncio
from collections.abc import AsyncIterator

from sidemeter.clients.mailbox import STOP_TIMEOUT
from sidemeter.units import SECOND

ALREADY_OVER = "it had already finished"
UNANSWERED = "the plugin did not answer in time; `sidemeter doctor` checks it"

_POLL_S = 0.02


def unconfirmed(client: str) -> str:
    return f"{client} took the request, but has not confirmed it"


async def tries() -> AsyncIterator[None]:
    """Often, until the time is up."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + STOP_TIMEOUT / SECOND
    while loop.time() < deadline:
        yield
        await asyncio.sleep(_POLL_S)
