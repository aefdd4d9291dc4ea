"""Starting sidemeter's own processes."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_good() -> Iterator[None]:
    """Around imports. What they make lives for good, so collecting it would only slow the start and the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def own_module(name: str) -> list[str]:
    # -P keeps the working folder, which may be anyone's project, off the import path.
    return [sys.executable, "-P", "-m", name]


def last_words(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().rpartition("\n")[2] or "its process was ended"
