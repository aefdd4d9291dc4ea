"""Passes what arrives, unchanged, to another OTLP/HTTP receiver. It never makes a sender or the screen wait."""

import asyncio
import hashlib
import urllib.request
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from sidemeter.ingest.otlp.decode import PROTOBUF
from sidemeter.ingest.otlp.streams import read_at_most
from sidemeter.ingest.values import clean
from sidemeter.units import plural

MOST_QUEUED_BYTES = 16 * 2**20
_MOST_QUEUED = 10_000
_LONGEST_ANSWER = 64 * 1024
_RETRYABLE = (429, 502, 503, 504)
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 30
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)
"""Patient once connected: a slow upstream that is given up on gets the request twice."""


class _PartialSuccess(msgspec.Struct, rename="camel"):
    rejected_log_records: int = 0
    rejected_data_points: int = 0
    rejected_spans: int = 0
    error_message: str = ""


class _Answer(msgspec.Struct, rename="camel"):
    partial_success: _PartialSuccess | None = None


class Relay:
    def __init__(self, url: str, headers: Mapping[str, str], report: Callable[[str], None]) -> None:
        """`report` is told the present problem, or nothing once there is none."""
        self._url, self._headers, self._report = url.rstrip("/").removesuffix("/v1/logs"), headers, report
        self._queue: deque[tuple[str, bytes, str]] = deque()
        self._queued_bytes = 0
        self._waiting = asyncio.Event()
        self._digests: dict[bytes, None] = {}
        """Of the latest requests, oldest first."""
        self._rejected, self._rejection = 0, ""
        self.dropped = 0

    def offer(self, signal: str, body: bytes, content_type: str) -> None:
        """A full queue drops its oldest."""
        if self._is_repeat(signal, body):
            return
        self._queue.append((signal, body, content_type))
        self._queued_bytes += len(body)
        while len(self._queue) > 1 and (self._queued_bytes > MOST_QUEUED_BYTES or len(self._queue) > _MOST_QUEUED):
            self._take()
            self.dropped += 1
        self._waiting.set()

    async def run(self) -> None:
        proxy = await asyncio.to_thread(proxy_for, self._url)
        async with aiohttp.ClientSession(timeout=_TIMEOUT, proxy=proxy) as session:
            while True:
                await self._waiting.wait()
                self._waiting.clear()
                while self._queue:
                    await self._deliver(session, *self._take())

    def _is_repeat(self, signal: str, body: bytes) -> bool:
        """An upstream that sends us a copy of what it gets would otherwise pass it round for ever."""
        digest = hashlib.sha256(body).digest() + signal.encode()
        if digest in self._digests:
            return True
        self._digests[digest] = None
        if len(self._digests) > _MOST_QUEUED:
            del self._digests[next(iter(self._digests))]
        return False

    def _take(self) -> tuple[str, bytes, str]:
        item = self._queue.popleft()
        self._queued_bytes -= len(item[1])
        return item

    async def _deliver(self, session: aiohttp.ClientSession, signal: str, body: bytes, content_type: str) -> None:
        wait = _FIRST_WAIT_S
        while True:
            try:
                # As the session's headers, these would be shown to the proxy even where the upstream has TLS.
                url, headers = f"{self._url}/v1/{signal}", {**self._headers, "Content-Type": content_type}
                async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                    problem = "" if response.status < 300 else f"it answers {response.status}"
                    retry, asked = response.status in _RETRYABLE, response.headers.get("Retry-After", "")
                    if not problem:
                        await self._note_rejections(response)
            except (aiohttp.ClientError, TimeoutError):
                problem, retry, asked = "it does not answer", True, ""
            self.dropped += bool(problem and not retry)
            self._report("; ".join(filter(None, (problem, *self._losses()))))
            if not retry:
                return
            await asyncio.sleep(min(_LONGEST_WAIT_S, max(wait, int(asked) if asked.isdecimal() else 0)))
            wait = min(_LONGEST_WAIT_S, 2 * wait)

    async def _note_rejections(self, response: aiohttp.ClientResponse) -> None:
        """The status said that it was taken, so nothing that is wrong with the rest of the answer sends it again."""
        with suppress(aiohttp.ClientError, TimeoutError, DecodeError, ValueError, RecursionError):
            count, reason = _rejections(await read_at_most(response.content, _LONGEST_ANSWER), response.content_type)
            if count > 0:
                self._rejected += count
                self._rejection = clean(reason)

    def _losses(self) -> list[str]:
        losses = [f"{plural(self.dropped, 'request')} not forwarded"] if self.dropped else []
        if self._rejected:
            losses.append(f"it rejected {plural(self._rejected, 'record')}: {self._rejection or 'no reason given'}")
        return losses


def proxy_for(url: str) -> str | None:
    """Never for this machine. aiohttp's own look-up would also send the passwords in `~/.netrc`."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = urllib.request.getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _rejections(answer: bytes, content_type: str) -> tuple[int, str]:
    if content_type == PROTOBUF:  # every signal's answer has the same form on the wire
        partial = ExportLogsServiceResponse.FromString(answer).partial_success
        return partial.rejected_log_records, partial.error_message
    found = msgspec.json.decode(answer, type=_Answer, strict=False).partial_success or _PartialSuccess()
    return found.rejected_log_records + found.rejected_data_points + found.rejected_spans, found.error_message
