"""Reads a request's body: a small one on the spot, a large one in a helper process.

The helper gives a flood a second core, keeps the keyboard quick, and hands the memory back when it ends.
"""

import asyncio
import gc
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Literal

from msgspec import msgpack

from sidemeter.errors import SidemeterError
from sidemeter.processes import own_module
from sidemeter.sources.otlp.claude_code import WANTED, Translation, translate
from sidemeter.sources.otlp.decode import BadRequest, TooLarge, check_syntax, decode_logs

Signal = Literal["logs", "metrics", "traces"]

_READ_HERE = 256 * 1024
_IDLE_S = 5
_REFUSALS = {error.__name__: error for error in (BadRequest, TooLarge)}
_decode_answer = msgpack.Decoder(tuple[str, Translation]).decode


def read_body(signal: str, body: bytes, content_type: str) -> Translation:
    if signal == "logs":
        return translate(decode_logs(body, content_type, WANTED))
    check_syntax(body, content_type)
    return Translation([], 0, "")


class BodyReader:
    def __init__(self) -> None:
        self._helper: subprocess.Popen[bytes] | None = None
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        self._idle: asyncio.TimerHandle | None = None
        self._waiting = 0

    async def read(self, signal: Signal, body: bytes, content_type: str) -> Translation:
        if len(body) <= _READ_HERE:
            return read_body(signal, body, content_type)
        if self._idle:
            self._idle.cancel()
        self._waiting += 1
        try:
            refusal, found = _decode_answer(await asyncio.to_thread(self._ask, f"{signal} {content_type}", body))
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._idle = asyncio.get_running_loop().call_later(_IDLE_S, self.close)
        if refusal:
            raise _REFUSALS[refusal](found.reason)
        return found

    def close(self) -> None:
        helper, self._helper = self._helper, None
        if helper:
            with suppress(OSError), helper:
                helper.kill()

    def _ask(self, heading: str, body: bytes) -> bytes:
        """The next body is sent while this one is being read, and answers come back in the same order."""
        try:
            with self._sending:
                helper = self._helper = self._helper or _start_helper()
                assert helper.stdin and helper.stdout
                _send(helper.stdin, heading.encode(), body)
                self._receiving.acquire()
            try:
                return _receive(helper.stdout)
            finally:
                self._receiving.release()
        except (OSError, EOFError, ValueError) as error:
            self.close()
            raise SidemeterError("the process that reads large requests ended") from error


def _start_helper() -> "subprocess.Popen[bytes]":
    pipe = subprocess.PIPE
    # Left alone, glibc hands each body's memory back and faults it in again, which takes a tenth of the time.
    keep_memory = {"MALLOC_TOP_PAD_": str(4 * 2**20)}
    return subprocess.Popen(
        own_module(__name__),
        env=keep_memory | dict(os.environ),
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
        pipesize=2**20,
    )


def _send(pipe: IO[bytes], *messages: bytes) -> None:
    for message in messages:
        pipe.write(len(message).to_bytes(4))
        pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    length = int.from_bytes(pipe.read(4))
    if not length or len(message := pipe.read(length)) < length:
        raise EOFError
    return message


def _answer_requests() -> None:
    """Until its input closes, as it does however sidemeter ends."""
    gc.set_threshold(100_000)
    while True:
        signal, content_type = _receive(sys.stdin.buffer).decode().split()
        try:
            answer = "", read_body(signal, _receive(sys.stdin.buffer), content_type)
        except (BadRequest, TooLarge) as error:
            answer = type(error).__name__, Translation([], 0, str(error))
        _send(sys.stdout.buffer, msgpack.encode(answer))


if __name__ == "__main__":
    _answer_requests()
