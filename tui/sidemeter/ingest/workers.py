"""Processes that work side by side, and take turns to write."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager

from sidemeter.errors import SidemeterError

Lock = AbstractContextManager[object]

_START_METHOD = "fork" if sys.platform == "linux" else "spawn"  # a fork spares them the imports
_SAFE_PATH = "PYTHONSAFEPATH"
_lock: Lock


@contextmanager
def workers(count: int) -> Iterator[tuple[Executor, Lock]]:
    """And the lock behind their turns. SQLite's own would have them sleep and poll.

    Take it only before giving them work: one that is killed in its turn never gives it back.
    """
    context = multiprocessing.get_context(_START_METHOD)
    with _safe_imports():
        lock = context.Lock()
        pool = ProcessPoolExecutor(count, context, initializer=_start, initargs=(lock,))
        try:
            yield pool, lock
        except BrokenExecutor as error:
            raise SidemeterError("a process that reads history was ended; what it had stored is kept") from error
        finally:
            for worker in multiprocessing.active_children():
                worker.kill()  # so that Ctrl-C waits for no job
            pool.shutdown(cancel_futures=True)


@contextmanager
def _safe_imports() -> Iterator[None]:
    """A spawned process starts as `python -c`, which would import from the working folder: anyone's project."""
    was_set = bool(os.environ.get(_SAFE_PATH))
    os.environ[_SAFE_PATH] = "1"
    try:
        yield
    finally:
        if not was_set:
            del os.environ[_SAFE_PATH]


@contextmanager
def turn(pause: float) -> Iterator[None]:
    """In a worker. After it, none writes for `pause` seconds."""
    with _lock:
        yield
        time.sleep(pause)


def _start(lock: Lock) -> None:
    """A worker leaves Ctrl-C to its parent, and ends when that does, however it ends."""

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    global _lock
    _lock = lock
    gc.disable()  # nothing here makes cycles, and the collector would walk every request many times
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
