"""Runs every source and the bus, and keeps them running."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from sidemeter.clients import registry
from sidemeter.config import Config
from sidemeter.errors import SidemeterError
from sidemeter.events import Event, Position
from sidemeter.ingest.bus import Bus
from sidemeter.ingest.catch_up import open_writer, unread
from sidemeter.ingest.files import File
from sidemeter.ingest.poller import LIVE_FOR
from sidemeter.monitor.history import load_apart
from sidemeter.monitor.presence import announce
from sidemeter.monitor.sessions import Sessions, statuses
from sidemeter.pace import until_next_second
from sidemeter.places import Places
from sidemeter.running import Instances
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.update import Written
from sidemeter.units import DAY, Clock, now

T = TypeVar("T")

_RESCAN_S = 600
_FIRST_FRAME_S = 0.05
"""For the screen to draw, before the scan competes with it for the interpreter."""
_HISTORY_READ_HERE = 8 * 2**20
_FIRST_RESTART_S, _LAST_RESTART_S = 0.5, 10


class Collector:
    def __init__(
        self,
        places: Places,
        config: Config,
        clock: Clock,
        debug_files: list[str],
        on_stored: Callable[[list[Event], Written], None],
    ) -> None:
        self._places, self._config, self._clock, self._on_stored = places, config, clock, on_stored
        self.writer = open_writer(places, config, clock)
        self.reader = Reader(Database(places.store), registry.scope(places))
        self.bus = Bus()
        self.catalogue = registry.catalogue(places, debug_files)
        self.problems: dict[str, str] = {}
        """What is wrong now, by the part that has the fault."""
        self.ports: dict[str, int] = {}
        self.loading: float | None = 0
        self.live_files_read = asyncio.Event()
        self._named_by_user = set(self.catalogue.named)
        self._store_thread = ThreadPoolExecutor(1, "store")
        self.running: set[str] = set()
        """The sessions that have a process."""
        self._failed: set[str] = set()
        self._history_before = now() - LIVE_FOR
        self._tasks: set[asyncio.Task[None]] = set()

    def prepare(self) -> None:
        """Start on the price list early. If that fails, `start` tries again and reports it."""
        self._store_thread.submit(self.writer.prices.adopt)

    def start(self) -> None:
        self.spawn(self.bus.deliver(self._store))
        self.keep_running("prices", partial(self.in_store, self.writer.prices.adopt))
        self.keep_running("presence", partial(self.in_store, announce, self.writer.database))
        self.keep_running("sessions", self._follow_sessions)
        self.keep_running("files", self._follow_files)

    def start_receiver(self) -> None:
        """Apart from `start`, because loading the receiver takes as long as drawing the first frame."""
        self.keep_running("otlp", self._receive)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.in_store(self.writer.database.close)
        self._store_thread.shutdown()
        self.reader.database.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def keep_running(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """A part that fails is shown as failed and restarted; the rest carry on."""

        async def supervise() -> None:
            wait = _FIRST_RESTART_S
            while True:
                try:
                    return await run()
                except Exception as error:
                    self._failed.add(name)
                    self.report(name, _explain(name, error))
                await asyncio.sleep(wait)
                wait = min(_LAST_RESTART_S, 2 * wait)
                self._failed.discard(name)
                self.report(name, "")

        self.spawn(supervise())

    def keep_trying(self, write: Callable[[], Awaitable[None]]) -> None:
        """For a record that no source could give again. Meanwhile the store's fault is shown."""

        async def try_until_stored() -> None:
            while True:
                try:
                    return await write()
                except SidemeterError as error:
                    self.report("store", str(error))
                await asyncio.sleep(_FIRST_RESTART_S)

        self.spawn(try_until_stored())

    @property
    def is_behind(self) -> bool:
        """The store is refusing writes, or a source has failed, so that what the store holds may be stale."""
        return "store" in self.problems or bool(self._failed & {"files", "sessions", "snapshots"})

    def in_store(self, work: Callable[..., T], *arguments: object) -> "asyncio.Future[T]":
        """The writer belongs to one thread, so that the screen never waits on the disk."""
        return asyncio.get_running_loop().run_in_executor(self._store_thread, work, *arguments)

    def report(self, name: str, problem: str) -> None:
        if problem != self.problems.get(name, ""):
            self.problems = {key: text for key, text in (self.problems | {name: problem}).items() if text}
            self._redraw()

    def _redraw(self) -> None:
        self._on_stored([], Written())

    async def _store(self, events: list[Event]) -> None:
        try:
            written = await self.in_store(self.writer.write, events)
        except Exception as error:
            self.report("store", _explain("the store", error))
            raise SidemeterError(self.problems["store"]) from error
        self.report("store", "")
        self._on_stored(events, written)

    async def _follow_sessions(self) -> None:
        sessions, last_found = Sessions(self._places), set[str]()
        while True:
            events = sessions.changes(self._clock())
            for event in events:
                if isinstance(event, Instances):
                    self.running = {instance.session for instance in event.running}
                    found = {path for instance in event.running for path in instance.files}
                    # A client's last lines are written as it exits, so its file is dropped one change later.
                    self.catalogue.named = self._named_by_user | found | last_found
                    last_found = found
            await self.bus.publish(events)
            await asyncio.sleep(until_next_second())

    async def _follow_files(self) -> None:
        from sidemeter.ingest.watcher import Watcher

        watcher = Watcher(self.catalogue, self.bus, self._positions, partial(self.report, "files"))
        if not self.live_files_read.is_set():
            # Today's sessions first, so that the first frame does not wait for a scan of all history.
            recent = await asyncio.to_thread(self.catalogue.scan_recent, self._history_before - DAY)
            await watcher.read([file for file in recent if not self._is_postponed(file)])
            self._on_stored(statuses(self._places), Written())
            self._redraw()
            await asyncio.sleep(_FIRST_FRAME_S)
            self.live_files_read.set()
            self.keep_running("history", partial(self._follow_history, watcher.read))
        await watcher.run(lambda: self.running, self._is_postponed)

    def _is_postponed(self, file: File) -> bool:
        """Until history is loaded, only what a running session may need is read here."""
        is_old = file.modified < self._history_before and file.path not in self.catalogue.named
        return is_old and self.loading is not None

    def _positions(self, paths: Iterable[str]) -> dict[str, Position]:
        with self.reader.database.explained():
            return self.reader.positions(paths)

    def _unread(self) -> list[File]:
        with closing(Database(self._places.store)) as database:
            return unread(self.catalogue.walk(), Reader(database))

    async def _follow_history(self, read: Callable[[list[File]], Awaitable[None]]) -> None:
        """It is scanned again now and then, for whatever changed there with no event."""
        while True:
            files = await asyncio.to_thread(self._unread)
            await read([file for file in files if not self._is_postponed(file)])
            history = [file for file in files if self._is_postponed(file)]
            if sum(file.size for file in history) >= _HISTORY_READ_HERE:
                await load_apart(self._places, self._history_before, self._report_loading)
                history = await asyncio.to_thread(self._unread)  # those that it could not open
            await read(history)
            self._report_loading(None)
            del files, history
            await asyncio.sleep(_RESCAN_S)

    def _report_loading(self, share: float | None) -> None:
        self.loading = share
        self._redraw()

    async def _receive(self) -> None:
        await asyncio.to_thread(importlib.import_module, "sidemeter.ingest.otlp.receiver")
        from sidemeter.ingest.otlp.export import Intake
        from sidemeter.ingest.otlp.receiver import listeners
        from sidemeter.ingest.otlp.relay import Relay

        settings, relay = self._config.receiver, None
        if settings.forward:
            relay = Relay(settings.forward, settings.forward_headers, self._report_relay)
            self.keep_running("forwarding", relay.run)
        intake = Intake(self.bus, registry.translators(), relay, partial(self.report, "token"))
        for listener in listeners(settings):
            name = f"otlp {listener.protocol}{f' on {listener.hosts[0]}' if listener.token else ''}"
            self.keep_running(name, partial(listener.run, intake, partial(self._report_port, name)))

    def _report_relay(self, problem: str) -> None:
        self.report("forwarding", problem and f"forwarding: {problem}")

    def _report_port(self, name: str, port: int, problem: str) -> None:
        self.ports[name] = port
        self.report(name, problem)
        self._redraw()


def _explain(part: str, error: Exception) -> str:
    """An unforeseen error's text could quote a prompt, so only its type is shown."""
    if isinstance(error, SidemeterError):
        return str(error)
    return f"{part} failed ({getattr(error, 'strerror', None) or type(error).__name__}); trying again"
