"""The one function behind both transports."""

import asyncio
import hmac
import logging
from typing import Literal

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse

from sidemeter.bus import Bus
from sidemeter.sources.otlp.claude_code import WANTED, Translation, translate
from sidemeter.sources.otlp.decode import check_syntax, decode_logs
from sidemeter.sources.otlp.relay import Relay

Signal = Literal["logs", "metrics", "traces"]

_DECODED_INLINE = 2**20  # a larger body would hold up the keyboard

# The libraries' own logging would write over the screen, and could quote a request.
for _name in ("aiohttp", "grpc"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


class Intake:
    def __init__(self, bus: Bus, relay: Relay | None) -> None:
        self._bus, self._relay = bus, relay
        self._one_at_a_time = asyncio.Lock()

    async def export(self, signal: Signal, body: bytes, content_type: str) -> ExportLogsServiceResponse:
        """Returns only once stored. An empty answer is the same on the wire for every signal."""
        async with self._one_at_a_time:  # which bounds memory, and gives keys a turn between batches
            if len(body) > _DECODED_INLINE:
                found = await asyncio.to_thread(_read, signal, body, content_type)
            else:
                found = _read(signal, body, content_type)
                await asyncio.sleep(0)
        await self._bus.publish(found.events)
        if self._relay:
            self._relay.offer(signal, body, content_type)
        if not found.rejected:
            return ExportLogsServiceResponse()
        partial = ExportLogsPartialSuccess(rejected_log_records=found.rejected, error_message=found.reason[:300])
        return ExportLogsServiceResponse(partial_success=partial)


def _read(signal: Signal, body: bytes, content_type: str) -> Translation:
    if signal == "logs":
        return translate(decode_logs(body, content_type, WANTED))
    check_syntax(body, content_type)
    return Translation([], 0, "")


def is_authorised(header: str, token: str) -> bool:
    scheme, _, given = header.partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode(errors="replace"))
    return not token or (scheme.lower() == "bearer" and matches)
