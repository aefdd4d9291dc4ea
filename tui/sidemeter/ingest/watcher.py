"""Follows the files as they change, and publishes what is new in them."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from sidemeter.events import Event, Position
from sidemeter.ingest.bus import Bus
from sidemeter.ingest.change_events import ChangeEvents
from sidemeter.ingest.files import Catalogue, File
from sidemeter.ingest.poller import Poller
from sidemeter.ingest.tailer import bytes_to_read, read_new
from sidemeter.ledger.cache import may_miss
from sidemeter.pace import Pace, until_next_second
from sidemeter.request import Request

_READ_INLINE = 256 * 1024  # below this a thread costs more than the read
_EVENTS_A_COMMIT = 1000
_BEFORE_THE_FRAME_S = 0.04


class Watcher:
    def __init__(
        self,
        catalogue: Catalogue,
        bus: Bus,
        positions_of: Callable[[Iterable[str]], Mapping[str, Position]],
        report: Callable[[str], None],
    ) -> None:
        """`report` is told of what cannot be read, or of having no change events."""
        self._catalogue, self._bus, self._positions_of, self._report = catalogue, bus, positions_of, report
        self._poller = Poller(catalogue)
        self._events = ChangeEvents(catalogue.watched, self._note_changes)
        self._reading = asyncio.Lock()
        self._changed: set[str] = set()
        self._woken = asyncio.Event()
        self._held: list[Event] = []
        """Read, and waiting to share the next commit. Their files' positions are among them."""
        self._polled: dict[str, str] = {}
        """The stamp of each file at the last poll."""
        self._reports: dict[str, str] = {}
        """The stamp of each plugin report when this process last read it."""

    async def run(self, running: Callable[[], Set[str]], is_postponed: Callable[[File], bool]) -> None:
        """`running` gives the sessions that have a process. Postponed files are left to the history import."""
        tasks = [
            asyncio.ensure_future(work)
            for work in (self._events.run(), self._read_on_events(), self._read_each_second(running, is_postponed))
        ]
        try:
            await asyncio.gather(*tasks)
        finally:
            self._events.stop()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def read(self, files: Sequence[File], may_hold: bool = False) -> None:
        """Small files share a commit, and a large one goes a chunk at a time. What may be a miss is never held."""
        self._poller.keep_checking(files)
        async with self._reading:
            ahead = {event.path: event for event in self._held if type(event) is Position}
            positions = {**self._positions_of(file.path for file in files), **ahead} if files else {}
            for file in files:
                if self._is_new(file, positions[file.path]):
                    events = await self._read_one(file, positions[file.path])
                    self._held += events
                    may_hold = may_hold and not any(type(event) is Request and may_miss(event) for event in events)
                else:
                    self._catalogue.unreadable.pop(file.path, None)
                if len(self._held) > _EVENTS_A_COMMIT:
                    await self._publish_held()
            if not may_hold:
                await self._publish_held()
        self._report_problems()

    async def _publish_held(self) -> None:
        """If that fails, the files are read again from their stored positions."""
        events, self._held = self._held, []
        await self._bus.publish(events)

    def _is_new(self, file: File, position: Position) -> bool:
        # Part of a plugin's report is never stored, so another process's reading of it is not enough.
        unseen_report = file.form.source == "plugin" and self._reports.get(file.path) != file.stamp
        return position.stamp != file.stamp or unseen_report

    async def _read_one(self, file: File, position: Position) -> list[Event]:
        """Returns the events that it did not publish itself."""
        batches, events = read_new(file, position), list[Event]()
        try:
            if bytes_to_read(file, position) < _READ_INLINE and file.form.shape != "database":
                for small in batches:
                    events += small
            else:
                await self._publish_held()
                while batch := await asyncio.to_thread(next, batches, None):
                    await self._bus.publish(batch)
        except OSError as error:
            self._catalogue.note_failure(file.path, error)
            return events
        self._catalogue.unreadable.pop(file.path, None)
        if file.form.source == "plugin":
            self._reports[file.path] = file.stamp
        return events

    def _report_problems(self) -> None:
        first, *others = list(self._catalogue.unreadable.values()) or [self._events.problem]
        self._report(f"{first} (and {len(others)} more)" if others else first)

    def _note_changes(self, paths: set[str]) -> None:
        self._changed |= paths
        self._woken.set()

    async def _read_on_events(self) -> None:
        """A lone change is stored at once, and a steady stream once a second."""
        pace = Pace(a_second=1, burst=10)
        while True:
            await self._woken.wait()
            self._woken.clear()
            paths, self._changed = self._changed, set()
            if files := self._files_at(paths):
                await self.read(files, may_hold=not pace.take())

    async def _read_each_second(self, running: Callable[[], Set[str]], is_postponed: Callable[[File], bool]) -> None:
        were_running: Set[str] = set()
        while True:
            self._events.look_around()
            if running() != were_running:  # what a file means can rest on whether its client still runs
                were_running, self._polled = running(), {}
            files = [file for file in self._poller.candidates(were_running) if not is_postponed(file)]
            unreadable = self._catalogue.unreadable
            await self.read([f for f in files if self._polled.get(f.path) != f.stamp or f.path in unreadable])
            self._polled = {file.path: file.stamp for file in files}
            await asyncio.sleep((until_next_second() - 2 * _BEFORE_THE_FRAME_S) % 1 + _BEFORE_THE_FRAME_S)

    def _files_at(self, paths: set[str]) -> list[File]:
        """A new folder may have been filled before its watch began."""
        files = {}
        for path in paths:
            if file := self._catalogue.file(path):
                files[path] = file
            elif os.path.isdir(path):
                files.update((file.path, file) for file in self._catalogue.files_under(path))
        return list(files.values())
