"""Running one of sidemeter's own modules as a process."""

import sys


def own_module(name: str) -> list[str]:
    # -P keeps the working folder, which may be anyone's project, off the import path.
    return [sys.executable, "-P", "-m", name]


def last_words(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().rpartition("\n")[2] or "its process was ended"
