"""Noticing that a running sidemeter is no longer the installed one, or that its config has changed."""

import asyncio
from contextlib import suppress
from pathlib import Path

from sidemeter.config import Config, load_config
from sidemeter.errors import SidemeterError

_PACKAGE = Path(__file__).parent.parent
_CHECKED_EVERY_S = 3

Stamps = dict[Path, tuple[int, int]]


def saved_config(config_file: Path) -> Config | None:
    """None while it has an error."""
    with suppress(SidemeterError):
        return load_config(config_file)
    return None


def stamps(config_file: Path) -> Stamps:
    """An installer may keep a file's modification time, but not the time of its inode."""
    found = {}
    with suppress(OSError):  # an upgrade can remove a folder under us
        for path in (config_file, *_PACKAGE.rglob("*.py")):
            with suppress(OSError):
                status = path.stat()
                found[path] = (status.st_ctime_ns, status.st_size)
    return found


async def until_changed(config_file: Path, at_start: Stamps) -> None:
    """And has come to rest, so that the next start does not meet half an upgrade."""
    before = at_start
    while True:
        await asyncio.sleep(_CHECKED_EVERY_S)
        now = await asyncio.to_thread(stamps, config_file)
        if now == before != at_start:
            return
        before = now
