"""OTLP over HTTP."""

import asyncio
import gzip
import io
import os
import zlib
from collections.abc import Sequence
from typing import cast

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status

from sidemeter.errors import SidemeterError
from sidemeter.ingest.otlp.decode import JSON, MOST_BYTES, PROTOBUF, BadRequest, Signal, TooLarge
from sidemeter.ingest.otlp.export import Intake
from sidemeter.ingest.otlp.streams import read_at_most

_TOO_LARGE = f"the request is larger than {MOST_BYTES >> 20} MiB"
_MOST_LARGE_BODIES, _SMALL = 4, 256 * 1024
_DESCRIPTORS = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
_MOST_CONNECTIONS = _DESCRIPTORS // 4 if 0 < _DESCRIPTORS < 1024 else 256
"""A process on macOS has 256 descriptors in all."""
_BACKLOG = 32
"""Also how many connections asyncio accepts at once, before we can close any."""
_BODY_TIMEOUT_S = 30


class HttpServer:
    def __init__(self, intake: Intake, token: str) -> None:
        self._intake, self._token = intake, token
        self._room = asyncio.Semaphore(_MOST_LARGE_BODIES)
        app = web.Application()
        app.router.add_post("/v1/{signal:logs|metrics|traces}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=0.1)
        self._listening: list[asyncio.Server] = []
        self._at_work: set[web.RequestHandler] = set()
        """The connections that have sent a whole request, and wait for the answer."""

    async def start(self, hosts: Sequence[str], port: int) -> int:
        await self._runner.setup()
        for host in hosts:
            server = await asyncio.get_running_loop().create_server(self._connect, host, port, backlog=_BACKLOG)
            self._listening.append(server)
            port = server.sockets[-1].getsockname()[1]
        return port

    async def stop(self) -> None:
        for server in self._listening:
            server.close()
        await self._runner.cleanup()

    def _connect(self) -> web.RequestHandler:
        """Past the limit, the oldest connections give way, so that idle ones cannot use up the descriptors."""
        server = cast(web.Server, self._runner.server)
        still_open = [each for each in server.connections if each.transport]
        spare = [each for each in still_open if each not in self._at_work]
        for oldest in spare[: max(0, len(still_open) + 1 - _MOST_CONNECTIONS)]:
            oldest.force_close()
        return server()

    async def _handle(self, request: web.Request) -> web.Response:
        # A browser sends Origin with every POST, and a page can neither drop nor forge it.
        if "Origin" in request.headers:
            return _refusal(request, 403, "web pages may not send telemetry here")
        if not self._intake.admits(request.headers.get("Authorization", ""), self._token):
            return _refusal(request, 401, "a bearer token is required", {"WWW-Authenticate": "Bearer"})
        if request.content_type not in (JSON, PROTOBUF):
            return _refusal(request, 415, f"the content type must be {PROTOBUF} or {JSON}")
        if (encoding := request.headers.get("Content-Encoding", "").lower()) not in ("", "identity", "gzip"):
            return _refusal(request, 415, "the content encoding must be gzip or none")
        if (request.content_length or 0) > MOST_BYTES:
            return _refusal(request, 413, _TOO_LARGE)
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                body = await read_at_most(request.content, _SMALL)
            if len(body) < _SMALL and encoding != "gzip":
                return await self._export(request, body)
            async with self._room:  # only now, so that a sender that stalls early holds up nobody
                async with asyncio.timeout(_BODY_TIMEOUT_S):
                    body += await read_at_most(request.content, MOST_BYTES + 1 - len(body))
                if len(body) > MOST_BYTES:
                    raise TooLarge(_TOO_LARGE)
                if encoding == "gzip":
                    body = await asyncio.to_thread(_unzipped, body)
                return await self._export(request, body)
        except TooLarge as error:
            return _refusal(request, 413, str(error))
        except BadRequest as error:
            return _refusal(request, 400, str(error))
        except web.RequestPayloadError:
            return _refusal(request, 400, "the body is cut short")
        except (SidemeterError, TimeoutError) as error:
            return _refusal(request, 503, str(error) or "the body was too slow to arrive", {"Retry-After": "1"})

    async def _export(self, request: web.Request, body: bytes) -> web.Response:
        signal = cast(Signal, request.match_info["signal"])
        self._at_work.add(request.protocol)
        try:
            return _answer(request, 200, await self._intake.export(signal, body, request.content_type))
        finally:
            self._at_work.discard(request.protocol)


def _unzipped(body: bytes) -> bytes:
    """aiohttp would take a stream that is cut short for a whole one."""
    try:
        whole = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadRequest(f"the body is not whole gzip: {error}") from error
    if len(whole) > MOST_BYTES:
        raise TooLarge(_TOO_LARGE)
    return whole


def _refusal(request: web.Request, status: int, why: str, headers: dict[str, str] | None = None) -> web.Response:
    response = _answer(request, status, Status(message=why))
    response.headers.update(headers or {})
    return response


def _answer(request: web.Request, status: int, message: Message) -> web.Response:
    if request.content_type == PROTOBUF:
        return web.Response(status=status, body=message.SerializeToString(), content_type=PROTOBUF)
    text = json_format.MessageToJson(message, indent=None) if message.ByteSize() else "{}"
    return web.Response(status=status, body=text.encode(), content_type=JSON)
