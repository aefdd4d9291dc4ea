"""Follows the files as they change, and publishes what is new in them."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from watchfiles import Change, awatch

from sidemeter.bus import Bus
from sidemeter.events import Position
from sidemeter.pace import Pace, until_next_second
from sidemeter.sources.files import PLUGIN_REPORT, Catalogue, File, read_file

_READ_INLINE = 256 * 1024  # below this a thread costs more than the read
_STEP_MS = 50
"""The watch wakes this often, even when idle, and hands a change over one or two steps after it."""
_LOOK_AROUND_S = 0.25
_POLL_MS = 1000


class Watcher:
    def __init__(
        self,
        catalogue: Catalogue,
        bus: Bus,
        positions_of: Callable[[Iterable[str]], Mapping[str, Position]],
        report: Callable[[str], None],
    ) -> None:
        """`report` is told of a file that cannot be read, or of having to poll."""
        self.catalogue, self._bus, self._positions_of, self._report = catalogue, bus, positions_of, report
        self._reading = asyncio.Lock()
        self._polling = False
        self._unreadable: dict[str, str] = {}

    async def read(self, files: Sequence[File]) -> None:
        """Small files share a commit; a large one goes a chunk at a time."""
        async with self._reading:
            pending, positions = [], self._positions_of(file.path for file in files)
            for file in files:
                position = positions[file.path]
                # Part of a plugin's report is never stored, so another process's reading of it is not enough.
                if position.stamp == file.stamp and file.form is not PLUGIN_REPORT:
                    continue
                batches = read_file(position, file.form)
                try:
                    if position.offset <= file.size < position.offset + _READ_INLINE:
                        pending += [event for batch in batches for event in batch]
                    else:
                        while batch := await asyncio.to_thread(next, batches, None):
                            await self._bus.publish(batch)
                    self._unreadable.pop(file.path, None)
                except OSError as error:
                    self._unreadable[file.path] = f"cannot read {file.path}: {error.strerror}"
                if len(pending) > 1000:
                    await self._bus.publish(pending)
                    pending = []
            await self._bus.publish(pending)
            polling = "cannot watch files (no watch slots left?); polling each second" if self._polling else ""
            self._report(next(iter(self._unreadable.values()), polling))

    async def run(self, catch_up: Callable[[], Awaitable[None]]) -> None:
        """`catch_up` reads what changed while no watch was in place."""
        while True:
            folders, stop = self._folders(), asyncio.Event()
            following = self._follow(folders, stop, catch_up) if folders else catch_up()
            tasks = [asyncio.ensure_future(each) for each in (self._look_around(folders, stop), following)]
            try:
                for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION))[0]:
                    task.result()
            finally:
                stop.set()  # before cancelling, which waits for the watch's thread and so would hold up quitting
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    def _folders(self) -> list[str]:
        return [folder for folder in self.catalogue.folders if os.path.isdir(folder)]

    async def _look_around(self, watched: list[str], stop: asyncio.Event) -> None:
        """Ends when a folder comes or goes. A named debug file can be anywhere, so it is polled, not watched."""
        try:
            while self._folders() == watched and not stop.is_set():
                if named := self.catalogue.debug_files:
                    await self.read([file for path in named if (file := self.catalogue.file(path))])
                # Only a first transcript or a named file needs to be seen quickly.
                settled = not named and self.catalogue.folders[0] in watched
                await asyncio.sleep(until_next_second() if settled else _LOOK_AROUND_S)
        finally:
            stop.set()

    async def _follow(self, folders: list[str], stop: asyncio.Event, catch_up: Callable[[], Awaitable[None]]) -> None:
        changes = awatch(
            *folders,
            watch_filter=None,
            step=_STEP_MS,
            debounce=1,
            stop_event=stop,
            rust_timeout=0,
            force_polling=self._polling or None,
            poll_delay_ms=_POLL_MS,
            ignore_permission_denied=True,
        )
        first = asyncio.ensure_future(anext(changes, None))
        try:
            await asyncio.sleep(0)  # its first step sets the watch up, so nothing falls between that and the scan
            if not first.done():
                await catch_up()
            changed = await first
        except (OSError, RuntimeError) as error:
            if self._polling and not isinstance(error, FileNotFoundError):
                raise
            self._polling = not isinstance(error, FileNotFoundError)
            stop.set()
            return
        finally:
            first.cancel()
        pace = Pace(a_second=2, burst=30)
        while changed is not None:
            if any(change == Change.deleted and os.path.join(path, "") in folders for change, path in changed):
                stop.set()  # the watch went with its folder, even if that is already back
                return
            if files := self._files_at({path for _, path in changed}):
                pace.take()
                await self.read(files)
                await asyncio.sleep(pace.delay())  # changes wait in the watch meanwhile
            changed = await anext(changes, None)

    def _files_at(self, paths: set[str]) -> list[File]:
        """A new folder may have been filled before its watch began."""
        files = {}
        for path in paths:
            if file := self.catalogue.file(path):
                files[path] = file
            elif os.path.isdir(path):
                files.update((file.path, file) for file in self.catalogue.files_under(path))
        return list(files.values())
