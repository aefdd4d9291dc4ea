"""The one function behind both transports."""

import asyncio
import hmac
import logging
from collections.abc import Callable, Sequence

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse

from sidemeter.ingest.bus import Bus
from sidemeter.ingest.otlp.decode import Signal, read_body
from sidemeter.ingest.otlp.records import Translator
from sidemeter.ingest.otlp.relay import Relay

# The libraries' own logging would write over the screen, and could quote a request.
for _name in ("aiohttp", "grpc"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False

_READ_HERE = 256 * 1024  # a larger body would hold up the keyboard


class Intake:
    def __init__(
        self, bus: Bus, translators: Sequence[Translator], relay: Relay | None, report: Callable[[str], None]
    ) -> None:
        self._bus, self._translators, self._relay, self._report = bus, translators, relay, report
        self._reading = asyncio.Lock()
        """Decoding holds the interpreter, so two at once would only take more memory."""

    def admits(self, authorization: str, token: str) -> bool:
        """A sender hears of a refusal only in its debug log, so it is shown here too."""
        if not token:
            return True
        scheme, _, given = authorization.partition(" ")
        matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode(errors="replace"))
        admitted = matches and scheme.lower() == "bearer"
        self._report("" if admitted else "telemetry was refused: its sender lacks the bearer token")
        return admitted

    async def export(self, signal: Signal, body: bytes, content_type: str) -> ExportLogsServiceResponse:
        """Returns only once stored. An empty answer is the same on the wire for every signal."""
        if len(body) <= _READ_HERE:
            found = read_body(signal, body, content_type, self._translators)
        else:
            async with self._reading:
                found = await asyncio.to_thread(read_body, signal, body, content_type, self._translators)
        await self._bus.publish(found.events)
        if self._relay:
            self._relay.offer(signal, body, content_type)
        if not found.rejected:
            return ExportLogsServiceResponse()
        partial = ExportLogsPartialSuccess(rejected_log_records=found.rejected, error_message=found.reason[:300])
        return ExportLogsServiceResponse(partial_success=partial)
