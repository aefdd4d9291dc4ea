"""A program in a pseudo-terminal, with the bytes that it draws."""

import fcntl
import os
import pty
import select
import struct
import termios
import threading
import time
from contextlib import suppress

import psutil


class Terminal:
    def __init__(self, command, env, size=(100, 40), is_controlling=True):
        self._screen, inside = pty.openpty()
        self.resize(size)
        self._is_open = True
        self.output, self._drawn = bytearray(), threading.Condition()
        self.began = time.perf_counter()
        # A session of its own, with this as its terminal, for programs that open /dev/tty.
        self.process = psutil.Popen(
            command,
            env=env,
            stdin=inside,
            stdout=inside,
            stderr=inside,
            start_new_session=True,
            preexec_fn=lambda: is_controlling and fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(inside)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()
        self.close()

    def close(self):
        self._is_open = False
        self._reader.join()

    def resize(self, size):
        fcntl.ioctl(self._screen, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))

    def _read(self):
        with suppress(OSError):
            while self._is_open:
                if select.select([self._screen], [], [], 0.1)[0]:
                    data = os.read(self._screen, 65536)
                    with self._drawn:
                        self.output += data
                        self._drawn.notify_all()
        os.close(self._screen)

    def type(self, keys):
        os.write(self._screen, keys if isinstance(keys, bytes) else keys.encode())

    def wait_for(self, text, timeout=30):
        with self._drawn:
            assert self._drawn.wait_for(lambda: text.encode() in self.output, timeout), f"{text!r} was never drawn"

    def time_until(self, text, cause):
        self.output.clear()
        began = time.perf_counter()
        cause()
        self.wait_for(text)
        return time.perf_counter() - began

    def quit(self):
        began = time.perf_counter()
        self.type("q")
        self.process.wait(20)
        return time.perf_counter() - began
