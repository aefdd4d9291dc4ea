"""OTLP over HTTP."""

import asyncio
import gzip
import io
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

_TOO_LARGE = f"the request is larger than {MOST_BYTES >> 20} MiB"
_MOST_BODIES, _MOST_SMALL_BODIES, _SMALL = 4, 12, 2**20
_BODY_TIMEOUT_S = 30


class HttpServer:
    def __init__(self, intake: Intake, token: str) -> None:
        self._intake, self._token = intake, token
        self._room, self._room_for_small = asyncio.Semaphore(_MOST_BODIES), asyncio.Semaphore(_MOST_SMALL_BODIES)
        app = web.Application(client_max_size=MOST_BYTES + 1)
        app.router.add_post("/v1/{signal:logs|metrics|traces}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=0.1)

    async def start(self, hosts: Sequence[str], port: int) -> int:
        await self._runner.setup()
        for host in hosts:
            await web.TCPSite(self._runner, host, port).start()
            port = self._runner.addresses[-1][1]
        return port

    async def stop(self) -> None:
        await self._runner.cleanup()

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
        signal = cast(Signal, request.match_info["signal"])
        is_small = encoding != "gzip" and 0 < (request.content_length or 0) <= _SMALL
        try:
            async with self._room_for_small if is_small else self._room:
                async with asyncio.timeout(_BODY_TIMEOUT_S):
                    body = await request.read()
                if encoding == "gzip":
                    body = await asyncio.to_thread(_unzipped, body)
                return _answer(request, 200, await self._intake.export(signal, body, request.content_type))
        except web.HTTPRequestEntityTooLarge:
            return _refusal(request, 413, _TOO_LARGE)
        except TooLarge as error:
            return _refusal(request, 413, str(error))
        except BadRequest as error:
            return _refusal(request, 400, str(error))
        except web.RequestPayloadError:
            return _refusal(request, 400, "the body is cut short")
        except (SidemeterError, TimeoutError) as error:
            return _refusal(request, 503, str(error) or "the body was too slow to arrive", {"Retry-After": "1"})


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
