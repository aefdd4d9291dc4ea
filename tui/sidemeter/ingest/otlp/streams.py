"""Reading an HTTP body up to a limit."""

import asyncio

from aiohttp import StreamReader


async def read_at_most(stream: StreamReader, limit: int) -> bytes:
    """Fewer bytes only if the body ends first."""
    try:
        return await stream.readexactly(limit)
    except asyncio.IncompleteReadError as short:
        return short.partial
