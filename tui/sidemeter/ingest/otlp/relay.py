"""Passes what arrives, unchanged, to another OTLP/HTTP receiver. It never makes a sender or the screen wait."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping

import aiohttp

from sidemeter.units import plural

MOST_QUEUED_BYTES = 16 * 2**20
_MOST_QUEUED = 10_000
_RETRYABLE = (429, 502, 503, 504)
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 30


class Relay:
    def __init__(self, url: str, headers: Mapping[str, str], report: Callable[[str], None]) -> None:
        """`report` is told the present problem, or nothing once there is none."""
        self._url, self._headers, self._report = url.rstrip("/").removesuffix("/v1/logs"), headers, report
        self._queue: deque[tuple[str, bytes, str]] = deque()
        self._queued_bytes = 0
        self._waiting = asyncio.Event()
        self.dropped = 0

    def offer(self, signal: str, body: bytes, content_type: str) -> None:
        """A full queue drops its oldest."""
        self._queue.append((signal, body, content_type))
        self._queued_bytes += len(body)
        while len(self._queue) > 1 and (self._queued_bytes > MOST_QUEUED_BYTES or len(self._queue) > _MOST_QUEUED):
            self._take()
            self.dropped += 1
        self._waiting.set()

    async def run(self) -> None:
        async with aiohttp.ClientSession(headers=self._headers, timeout=aiohttp.ClientTimeout(total=10)) as session:
            while True:
                await self._waiting.wait()
                self._waiting.clear()
                while self._queue:
                    await self._deliver(session, *self._take())

    def _take(self) -> tuple[str, bytes, str]:
        item = self._queue.popleft()
        self._queued_bytes -= len(item[1])
        return item

    async def _deliver(self, session: aiohttp.ClientSession, signal: str, body: bytes, content_type: str) -> None:
        wait = _FIRST_WAIT_S
        while True:
            try:
                url, headers = f"{self._url}/v1/{signal}", {"Content-Type": content_type}
                async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                    problem = "" if response.status < 300 else f"it answers {response.status}"
                    retry, asked = response.status in _RETRYABLE, response.headers.get("Retry-After", "")
            except (aiohttp.ClientError, TimeoutError):
                problem, retry, asked = "it does not answer", True, ""
            self.dropped += bool(problem and not retry)
            lost = f"{plural(self.dropped, 'request')} not forwarded" if self.dropped else ""
            self._report("; ".join(filter(None, (problem, lost))))
            if not retry:
                return
            await asyncio.sleep(min(_LONGEST_WAIT_S, max(wait, int(asked) if asked.isdecimal() else 0)))
            wait = min(_LONGEST_WAIT_S, 2 * wait)
