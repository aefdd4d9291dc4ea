"""OTLP over gRPC."""

import os
from collections.abc import Sequence
from functools import partial

# Read once, as the core loads. Left alone it writes over the screen, and stalls the start of every child process.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc

from sidemeter.errors import SidemeterError
from sidemeter.ingest.otlp.decode import MOST_BYTES, PROTOBUF, BadRequest, Signal, TooLarge
from sidemeter.ingest.otlp.export import Intake

_SERVICES: dict[Signal, str] = {
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
}
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or two servers share the port silently, and split the traffic
    ("grpc.max_receive_message_length", MOST_BYTES),
    ("grpc.server_handshake_timeout_ms", 5000),  # a connection that says nothing holds a descriptor
)


class GrpcServer:
    def __init__(self, intake: Intake, token: str) -> None:
        self._intake, self._token = intake, token
        handlers = [
            grpc.method_handlers_generic_handler(
                service, {"Export": grpc.unary_unary_rpc_method_handler(partial(self._handle, signal))}
            )
            for signal, service in _SERVICES.items()
        ]
        self._server = grpc.aio.server(handlers=handlers, options=_OPTIONS)

    async def start(self, hosts: Sequence[str], port: int) -> int:
        try:
            for host in hosts:
                port = self._server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        except RuntimeError as error:
            raise OSError(str(error)) from error
        finally:
            await self._server.start()  # only a started server gives its ports back
        return port

    async def stop(self) -> None:
        await self._server.stop(0)

    async def _handle(self, signal: Signal, body: bytes, context: "grpc.aio.ServicerContext[bytes, bytes]") -> bytes:
        headers = dict(tuple(context.invocation_metadata() or ()))
        if not self._intake.admits(str(headers.get("authorization", "")), self._token):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "a bearer token is required")
        try:
            return (await self._intake.export(signal, body, PROTOBUF)).SerializeToString()
        except TooLarge as error:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
        except BadRequest as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except SidemeterError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
