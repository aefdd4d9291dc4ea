"""The system's own word that files changed. It is quick where it works, and nothing depends on it."""

import asyncio
import os
from collections.abc import Callable, Sequence

from watchfiles import Change, awatch

_STEP_MS = 50
"""The watch wakes this often, even when idle, and hands a change over one or two steps after it."""
_RETRY_S = 60
_UNAVAILABLE = "cannot watch files (no watch slots left?); checking them each second"


class ChangeEvents:
    def __init__(self, folders: Sequence[str], on_change: Callable[[set[str]], None]) -> None:
        self._folders, self._on_change = folders, on_change
        self._watched: list[str] = []
        self._stop = asyncio.Event()
        self.problem = ""

    def look_around(self) -> None:
        """Start the watch again if a folder has come or gone."""
        if self._existing() != self._watched:
            self._stop.set()

    def stop(self) -> None:
        """Call it before cancelling `run`, which waits for the watch's thread and so would hold up quitting."""
        self._stop.set()

    async def run(self) -> None:
        while True:
            self._watched, self._stop, self.problem = self._existing(), asyncio.Event(), ""
            try:
                try:
                    await self._watch(whole=True)
                except PermissionError:  # the folder is named by whoever lists it
                    await self._watch(whole=False)
            except FileNotFoundError:
                await asyncio.sleep(1)
            except (OSError, RuntimeError):
                self.problem = _UNAVAILABLE
                await asyncio.sleep(_RETRY_S)

    def _existing(self) -> list[str]:
        return [folder for folder in self._folders if os.path.isdir(folder)]

    async def _watch(self, whole: bool) -> None:
        if not self._watched:
            await self._stop.wait()
            return
        changes = awatch(
            *self._watched,
            watch_filter=None,
            step=_STEP_MS,
            debounce=1,
            stop_event=self._stop,
            rust_timeout=0,
            force_polling=False,  # its polling goes by whole seconds, and walks all of history
            ignore_permission_denied=not whole,  # this hides every other failure too
        )
        async for changed in changes:
            self._on_change({path for _, path in changed})
            if any(change == Change.deleted and os.path.join(path, "") in self._watched for change, path in changed):
                self._stop.set()  # the watch went with its folder, even if that is already back
