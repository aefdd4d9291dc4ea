"""Stopping through Codex's daemon, which speaks JSON-RPC over a WebSocket.

It is connected to for nothing else, since Codex passes the name of each of its clients on to OpenAI.
"""

import asyncio
import os
from collections.abc import Sequence
from itertools import count
from typing import Any

from aiohttp import ClientError, ClientSession, ClientWebSocketResponse, UnixConnector

from sidemeter.clients.mailbox import STOP_TIMEOUT
from sidemeter.clients.stopping import ALREADY_OVER, tries, unconfirmed
from sidemeter.errors import SidemeterError
from sidemeter.ingest.values import clean
from sidemeter.ledger.snapshot import Row
from sidemeter.units import SECOND

_RUNNING = "inProgress"


class _Daemon:
    def __init__(self, socket: ClientWebSocketResponse) -> None:
        self._socket, self._numbers = socket, count()

    async def greet(self) -> None:
        await self.call(
            "initialize", clientInfo={"name": "sidemeter", "version": "1"}, capabilities={"experimentalApi": True}
        )
        await self._socket.send_json({"method": "initialized"})

    async def call(self, method: str, **params: object) -> Any:
        number = next(self._numbers)
        async with asyncio.timeout(STOP_TIMEOUT / SECOND):
            await self._socket.send_json({"id": number, "method": method, "params": params})
            reply: dict[str, Any] = {}
            while reply.get("id") != number or "method" in reply:  # its own requests and notices are not for us
                reply = await self._socket.receive_json()
        if "error" in reply:
            raise SidemeterError(f"Codex refused: {clean(str(reply['error']['message']), 200)}")
        return reply["result"]

    async def latest_turn(self, thread: str) -> tuple[str, str]:
        """Its id and its status."""
        turns = (await self.call("thread/turns/list", threadId=thread, limit=1))["data"]
        return (turns[0]["id"], turns[0]["status"]) if turns else ("", "")


async def stop(folder: str, rows: Sequence[Row]) -> dict[str, str]:
    """Parents come first, so that none launches another agent meanwhile."""
    path = os.path.realpath(os.path.join(folder, "app-server-control", "app-server-control.sock"))
    failures: dict[str, str] = {}
    try:
        async with ClientSession(connector=UnixConnector(path)) as session:
            async with asyncio.timeout(STOP_TIMEOUT / SECOND):
                socket = await session.ws_connect("http://localhost/", max_msg_size=0)
            daemon = _Daemon(socket)
            await daemon.greet()
            for row in rows:
                failures[row.key] = await _stop_thread(daemon, row.key)
    except (ClientError, OSError, TypeError, LookupError, ValueError, AttributeError) as error:
        problem = f"Codex's daemon did not answer as expected ({type(error).__name__})"
        return {row.key: failures.get(row.key, problem) for row in rows}
    return failures


async def _stop_thread(daemon: _Daemon, thread: str) -> str:
    """An interrupt leaves the thread's commands running, so they are ended apart."""
    try:
        turn, status = await daemon.latest_turn(thread)
        if status != _RUNNING:
            return ALREADY_OVER
        await daemon.call("turn/interrupt", threadId=thread, turnId=turn)
        try:
            await daemon.call("thread/backgroundTerminals/clean", threadId=thread)
        except SidemeterError as error:
            return f"its turn was interrupted, but its commands may still run. {error}"
        async for _ in tries():
            if (status := (await daemon.latest_turn(thread))[1]) != _RUNNING:
                return "" if status == "interrupted" else ALREADY_OVER
    except SidemeterError as error:
        return str(error)
    return unconfirmed("Codex")
