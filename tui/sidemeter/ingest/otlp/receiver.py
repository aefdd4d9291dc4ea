"""Keeps each transport listening, or waiting for its port to come free."""

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sidemeter.config import EVERY_ADDRESS, Receiver
from sidemeter.ingest.otlp.export import Intake
from sidemeter.ingest.otlp.grpc_server import GrpcServer
from sidemeter.ingest.otlp.http_server import HttpServer
from sidemeter.ingest.ports import holder_of, is_taken, listen_error, loopbacks

_RETRY_S = 1


class Listener(NamedTuple):
    protocol: str
    server: type[GrpcServer] | type[HttpServer]
    hosts: Sequence[str]
    port: int
    token: str

    async def run(self, intake: Intake, report: Callable[[int, str], None]) -> None:
        """`report` is told the port once it is ours. Until then it is told zero, and the problem if there is one."""
        rounds = 0
        while error := next(filter(None, (listen_error(host, self.port) for host in self.hosts)), None):
            if rounds % 60 == 0:  # finding the holder walks the process table
                report(0, await self._describe(error))
            rounds += 1
            await asyncio.sleep(_RETRY_S)
        server = self.server(intake, self.token)
        try:
            report(await server.start(self.hosts, self.port), "")
            await asyncio.Future()
        finally:
            await server.stop()

    async def _describe(self, error: OSError) -> str:
        if not is_taken(error):
            return f"cannot listen on {self.hosts[0]} port {self.port}: {os.strerror(error.errno or 0)}"
        holder = await asyncio.to_thread(holder_of, self.port)
        return "" if holder.is_sidemeter else f"port {self.port} is held by {holder.name}; reading files meanwhile"


def listeners(settings: Receiver) -> list[Listener]:
    """Loopback needs no token, unless the address that needs one covers it."""
    open_hosts = [] if settings.listen in EVERY_ADDRESS else [host for host in loopbacks() if host != settings.listen]
    groups = [(open_hosts, ""), ([settings.listen] if settings.listen else [], settings.token)]
    transports = (("gRPC", GrpcServer, settings.grpc_port), ("HTTP", HttpServer, settings.http_port))
    return [
        Listener(protocol, server, hosts, port, token)
        for hosts, token in groups
        for protocol, server, port in transports
        if hosts
    ]
