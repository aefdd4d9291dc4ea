"""Which addresses the receiver needs, and who has them."""

import errno
import os
import socket
from contextlib import suppress
from typing import NamedTuple

import psutil

from sidemeter.ingest.values import clean

_ANSWER_WITHIN_S = 0.1


class Holder(NamedTuple):
    name: str
    is_sidemeter: bool = False


def loopbacks() -> list[str]:
    """Both, where the machine has both: `localhost` may resolve to either."""
    return ["127.0.0.1", *(["::1"] if bind_error("::1", 0) is None else [])]


def bind_error(host: str, port: int) -> OSError | None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        return error
    return None


def listen_error(host: str, port: int) -> OSError | None:
    """On macOS and Windows, binding loopback succeeds under a program on every address, and takes its traffic."""
    if error := bind_error(host, port):
        return error
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if port and _answers(reachable, port):
        return OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
    return None


def _answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), _ANSWER_WITHIN_S).close()
    except OSError:
        return False
    return True


def is_taken(error: OSError | None) -> bool:
    return error is not None and error.errno == errno.EADDRINUSE


def holder_of(port: int) -> Holder:
    """Asked process by process, which macOS allows without root."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if any(c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in process.net_connections("tcp")):
                ours = any(os.path.basename(word).removesuffix(".exe") == "sidemeter" for word in process.cmdline()[:4])
                return Holder(f"{'sidemeter' if ours else clean(process.name())} (pid {process.pid})", ours)
    return Holder("another program")
