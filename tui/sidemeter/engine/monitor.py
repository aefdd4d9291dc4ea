"""A running sidemeter, with or without a screen: snapshots, alerts, guards and stops."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from sidemeter import units
from sidemeter.config import Config
from sidemeter.control.plan import Target, guard_targets
from sidemeter.control.setup import diverted_by
from sidemeter.control.stop import Outcome, Stopper
from sidemeter.engine.alarm import Alarm
from sidemeter.engine.collector import Collector
from sidemeter.engine.viewer import RANGES, Viewer
from sidemeter.errors import SidemeterError
from sidemeter.events import Clients, Event, Request, Stop
from sidemeter.ledger.snapshot import Alert, Health, Session, Snapshot
from sidemeter.pace import Pace, until_next_second
from sidemeter.places import Places
from sidemeter.store.settlement import Written
from sidemeter.units import DOLLAR, HOUR, MINUTE, SECOND, Clock

_DRAWING_SHARE, _DRAWING_BURST_S, _LONGEST_REST_S = 0.04, 0.15, 0.5
"""Under a flood, frames are spaced out to keep to a share of the time."""
_SPIKE = DOLLAR // 2
_LIVE_FOR = 2 * MINUTE
_SETTINGS_CHECKED_S = 5
_DIVERTED = "your organisation now gets the telemetry that setup turned on; `sidemeter setup` withdraws it"


class Monitor:
    def __init__(
        self, places: Places, config: Config, debug_files: Sequence[str] = (), clock: Clock = units.now
    ) -> None:
        self.places, self.config, self.clock = places, config, clock
        self.collector = Collector(places, config, clock, list(debug_files), self._stored)
        self.length = RANGES[0]
        self.latest: Snapshot | None = None
        self.on_snapshot: Callable[[Snapshot], None] = lambda _: None
        self.on_alert: Callable[[Alert], None] = lambda _: None
        self._viewer = Viewer(self.collector.reader, config.idle_after)
        self._alarm = Alarm(self.collector, config.alerts, clock)
        self._stopper = Stopper(places, self.collector.bus.publish, clock)
        self._changed = asyncio.Event()
        self._pace = Pace(a_second=2, burst=30)
        self._guarding: set[str] = set()

    def start(self) -> None:
        self.collector.start()
        self.collector.keep_running("snapshots", self._publish)
        self.collector.keep_running("upkeep", self._tidy)
        self.collector.keep_running("settings", self._watch_settings)

    async def close(self) -> None:
        await self.collector.close()

    def refresh(self) -> None:
        self._changed.set()

    def snapshot(self) -> Snapshot:
        snapshot = self._viewer.snapshot(self.clock(), self.length)
        faults = {
            f"plugin: {status.fault}"
            for session in snapshot.sessions
            if session.has_plugin and (status := self._viewer.plugins[session.main.key]).fault
        }
        return snapshot._replace(
            alerts=self._alarm.latest,
            health=tuple(self._health(snapshot.sessions, snapshot.now, bool(faults))),
            problems=(*dict.fromkeys(self.collector.problems.values()), *sorted(faults)),
            loading=self.collector.loading,
        )

    async def stop(self, targets: Sequence[Target], reason: str) -> list[Outcome]:
        return await self._stopper.stop(targets, reason)

    def _stored(self, events: list[Event], written: Written) -> None:
        """A miss, a spike or a stop always shows at once, and so does any spend until it is a steady stream.

        The rest waits for the frame that each second brings.
        """
        self._viewer.hear_of(written)
        net = written.net
        urgent = net.misses > 0 or net.cost >= _SPIKE or not events
        for event in events:
            if type(event) is not Request:
                self._viewer.observe(event)
                urgent = urgent or isinstance(event, Stop | Clients)
        if urgent or ((net.cost or net.requests) and self._pace.take()):
            self.refresh()

    async def _publish(self) -> None:
        loop, drawing = asyncio.get_running_loop(), Pace(_DRAWING_SHARE, _DRAWING_BURST_S)
        judged, rested = None, 0.0
        while True:
            await self._next_frame(rested)
            began = loop.time()
            snapshot = self.latest = self.snapshot()
            self.on_snapshot(snapshot)
            took = loop.time() - began
            drawing.take(took)
            rested = began + min(_LONGEST_REST_S, drawing.delay(took))
            # Alerts and guards are judged each second, and at once for a miss.
            if (occasion := (int(time.time()), snapshot.misses)) != judged:
                judged = occasion
                for alert in await self._alarm.check(snapshot):
                    self.on_alert(alert)
                    self.refresh()
                self._guard(snapshot)

    async def _next_frame(self, earliest: float) -> None:
        """On the second, so that timers tick evenly; or sooner, for news."""
        loop = asyncio.get_running_loop()
        tick = loop.call_later(until_next_second(), self.refresh)
        await self._changed.wait()
        tick.cancel()
        if (wait := earliest - loop.time()) > 0:
            await asyncio.sleep(wait)
        self._changed.clear()

    def _guard(self, snapshot: Snapshot) -> None:
        # Never on half-loaded figures, nor when the transcripts that show idleness may be stale.
        if snapshot.loading is not None or "files" in self.collector.problems:
            return
        for target, reason in guard_targets(snapshot, self.config.guards):
            if target.row.key not in self._guarding:
                self._guarding.add(target.row.key)
                self.collector.spawn(self._stop_for_guard(target, reason))

    async def _stop_for_guard(self, target: Target, reason: str) -> None:
        try:
            for outcome in await self.stop([target], reason):
                await self._alarm.raise_once("guard", f"{outcome.message} ({reason})", outcome.key)
        finally:
            self._guarding.discard(target.row.key)

    async def _tidy(self) -> None:
        await self.collector.live_files_read.wait()
        while True:
            await self.collector.in_store(self.collector.writer.tidy)
            self._stopper.tidy()
            await asyncio.sleep(HOUR / SECOND)

    async def _watch_settings(self) -> None:
        """An organisation can deliver settings at any time."""
        while True:
            with suppress(SidemeterError):  # a file that does not parse is for doctor to explain
                diverted = diverted_by(self.places, self.config.receiver)
                self.collector.report("settings", diverted and _DIVERTED)
            await asyncio.sleep(_SETTINGS_CHECKED_S)

    def _health(self, sessions: Sequence[Session], now: int, plugin_failed: bool) -> Iterator[Health]:
        problems, reader = self.collector.problems, self.collector.reader
        with reader.database.explained():
            heard = reader.notes(int, "heard")
        receiver_failed = any(name.startswith("otlp") for name in problems)
        for name, source, failed in (
            ("otlp", "otlp", receiver_failed),
            ("debug log", "debug", "files" in problems),
            ("transcripts", "transcript", "files" in problems),
        ):
            last = heard.get(source, 0)
            live = now - last < _LIVE_FOR
            yield Health(name, "failed" if failed and not live else "live" if live else "quiet" if last else "off")
        has_plugin = any(session.has_plugin for session in sessions)
        installed = self.places.plugin.exists()
        yield Health("plugin", "failed" if plugin_failed else "live" if has_plugin else "quiet" if installed else "off")
