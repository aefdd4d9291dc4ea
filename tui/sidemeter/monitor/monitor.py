"""A running sidemeter, with or without a screen: snapshots, alerts, guards and stops."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from sidemeter import units
from sidemeter.clients import registry
from sidemeter.config import Config
from sidemeter.control.plan import Target, rechecked
from sidemeter.control.stop import Outcome, Stopper
from sidemeter.events import Event, Stop
from sidemeter.ingest.commands import sample_commands
from sidemeter.ledger.alerts import still_standing
from sidemeter.ledger.snapshot import Alert, Health, Session, Snapshot
from sidemeter.ledger.waiting import SAMPLED_EVERY, processes_to_sample
from sidemeter.monitor.alarm import Alarm
from sidemeter.monitor.collector import Collector
from sidemeter.monitor.desktop import Desktop, Route
from sidemeter.monitor.guard import Guard
from sidemeter.monitor.lookout import Lookout
from sidemeter.monitor.staleness import saved_config
from sidemeter.monitor.viewer import RANGES, Viewer
from sidemeter.pace import Pace, until_next_second
from sidemeter.places import Places
from sidemeter.request import Request
from sidemeter.running import Instances, Pause
from sidemeter.store.update import Written
from sidemeter.units import DOLLAR, HOUR, MINUTE, SECOND, Clock

_DRAWING_SHARE, _DRAWING_BURST_S, _LONGEST_REST_S = 0.04, 0.15, 0.5
"""Under a flood, frames are spaced out to keep to a share of the time."""
_SPIKE = DOLLAR // 2
_LIVE_FOR = 2 * MINUTE
_SHORTEST_PAUSE = 5 * SECOND
_PAUSES_KEPT = 16
_SETTINGS_CHECKED_S = 5


class Monitor:
    def __init__(
        self,
        places: Places,
        config: Config,
        debug_files: Sequence[str] = (),
        clock: Clock = units.now,
        route: Route = "unknown terminal",
    ) -> None:
        self.places, self.config, self.clock = places, config, clock
        self.collector = Collector(places, config, clock, list(debug_files), self._stored)
        self.desktop = Desktop(self.collector, route if config.alerts.notify else "none")
        self.length = RANGES[0]
        self.latest: Snapshot | None = None
        self.on_snapshot: Callable[[Snapshot], None] = lambda _: None
        self.on_alert: Callable[[Alert], None] = lambda _: None
        self._viewer = Viewer(self.collector.reader, config.idle_after, self.collector.catalogue)
        self._alarm = Alarm(self.collector, config.alerts, clock, self._tell)
        self._lookout = Lookout(places, config, clock)
        self._stopper = Stopper(self._record, clock)
        self._changed, self._alerts_due = asyncio.Event(), asyncio.Event()
        self._pace = Pace(a_second=1, burst=10)
        self._pauses: deque[Pause] = deque(maxlen=_PAUSES_KEPT)
        self._awake_at = units.now()

    def start(self) -> None:
        collector, guards = self.collector, self.config.guards
        collector.start()
        collector.keep_running("snapshots", self._publish)
        collector.keep_running("alerts", self._raise_alerts)
        collector.keep_running("notifications", self.desktop.announce)
        collector.keep_running("commands", self._sample_commands)
        collector.keep_running("upkeep", self._tidy)
        collector.keep_running("settings", self._watch_settings)
        if guards.agent_cost_usd or guards.agent_idle:
            guard = Guard(guards, collector, self._alarm, self.look, self._stopper.stop, self.clock)
            collector.keep_running("the guards", partial(guard.run, lambda: self.latest))

    async def close(self) -> None:
        await self.collector.close()
        await asyncio.to_thread(self._lookout.close)

    def refresh(self) -> None:
        self._changed.set()

    def snapshot(self) -> Snapshot:
        self._viewer.pauses = self._note_pauses()
        self._viewer.store_problem = "the store is behind" if self.collector.is_behind else ""
        snapshot = self._viewer.snapshot(self.clock(), self.length)
        plugins = [plugin for session in snapshot.sessions for plugin in session.plugins.values()]
        faults = {f"plugin: {plugin.fault}" for plugin in plugins if plugin.fault}
        return snapshot._replace(
            alerts=still_standing(self._alarm.latest, snapshot, self.config.alerts),
            health=tuple(self._health(snapshot.sessions, snapshot.now, bool(faults))),
            problems=(*dict.fromkeys(self.collector.problems.values()), *sorted(faults)),
            loading=self.collector.loading,
            needs_setup=not (plugins or self._is_connected()),
        )

    def current(self) -> Snapshot:
        return self.latest or self.snapshot()

    async def look(self) -> Snapshot:
        return await asyncio.to_thread(self._lookout.look, self._note_pauses())

    async def stop(self, targets: Sequence[Target], for_idleness: bool, reason: str) -> list[Outcome]:
        """Those of the targets that are still as they were when the user agreed."""
        return await self._stopper.stop(rechecked(targets, await self.look(), for_idleness), reason)

    def _is_connected(self) -> bool:
        """Only the first client that is found is asked for, since setup adds least to the others."""
        found = registry.found(self.places)
        return bool(found) and found[0][0].is_connected(found[0][1])

    def _note_pauses(self) -> tuple[Pause, ...]:
        """This is called each second, so a longer gap is time that this process spent asleep or frozen."""
        last, self._awake_at = self._awake_at, units.now()
        if self._awake_at - last > _SHORTEST_PAUSE:
            self._pauses.append((last, self._awake_at))
        return tuple(self._pauses)

    def _record(self, steps: list[Stop]) -> None:
        self.collector.keep_trying(partial(self.collector.bus.publish, steps))

    def _tell(self, alert: Alert) -> None:
        self.on_alert(alert)
        self.collector.spawn(self.desktop.notify(alert.message))
        self.refresh()

    def _stored(self, events: list[Event], written: Written) -> None:
        """A miss, a spike or a stop always shows at once, and so does any spend until it is a steady stream.

        The rest waits for the frame that each second brings.
        """
        urgent = written.misses > 0 or written.cost >= _SPIKE or not events
        for event in events:
            if type(event) is not Request:
                self._viewer.observe(event)
                urgent = urgent or isinstance(event, Stop | Instances)
        if urgent or ((written.cost or written.requests) and self._pace.take()):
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
            # Alerts are judged each second, and at once for a miss.
            if (occasion := (int(time.time()), snapshot.misses)) != judged:
                judged = occasion
                self._alerts_due.set()

    async def _raise_alerts(self) -> None:
        """Apart from the frames, which must not wait for a store that is locked."""
        while await self._alerts_due.wait():
            self._alerts_due.clear()
            if self.latest:
                await self._alarm.check(self.latest)

    async def _sample_commands(self) -> None:
        sampled_at, sampled = 0, set[str]()
        while True:
            await asyncio.sleep(until_next_second())
            now = self.clock()
            pids = processes_to_sample(self.latest, waited=SECOND) if self.latest else {}
            if not 0 <= now - sampled_at < SAMPLED_EVERY - SECOND // 2:
                sampled_at, sampled = now, set()
            if due := {session: pid for session, pid in pids.items() if session not in sampled}:
                last = self.collector.reader.last_commands(due)
                await self.collector.bus.publish(await asyncio.to_thread(sample_commands, due, last, now))
                sampled.update(due)

    async def _next_frame(self, earliest: float) -> None:
        """On the second, so that timers tick evenly; or sooner, for news."""
        loop = asyncio.get_running_loop()
        tick = loop.call_later(until_next_second(), self.refresh)
        await self._changed.wait()
        tick.cancel()
        if (wait := earliest - loop.time()) > 0:
            await asyncio.sleep(wait)
        self._changed.clear()

    async def _tidy(self) -> None:
        while self.collector.loading is not None:  # a report is read before it is removed
            await asyncio.sleep(1)
        while True:
            await self.collector.in_store(self.collector.writer.tidy)
            for client, folders in registry.found(self.places):
                client.tidy(folders, self.collector.running)
            await asyncio.sleep(HOUR / SECOND)

    async def _watch_settings(self) -> None:
        at_start = saved_config(self.places.config_file)
        while True:
            is_outdated = saved_config(self.places.config_file) != at_start
            self.collector.report("config", "the config has changed; restart to apply it" * is_outdated)
            troubles = (
                client.trouble(folders, self.config.receiver) for client, folders in registry.found(self.places)
            )
            self.collector.report("settings", "; ".join(filter(None, troubles)))
            await asyncio.sleep(_SETTINGS_CHECKED_S)

    def _health(self, sessions: Sequence[Session], now: int, plugin_failed: bool) -> Iterator[Health]:
        problems, reader = self.collector.problems, self.collector.reader
        with reader.database.explained():
            heard = [reader.heard(client.name) for client in registry.CLIENTS.values()]
        receiver_failed = any(name.startswith("otlp") for name in problems)
        for name, source, failed in (
            ("telemetry", "otlp", receiver_failed),
            ("debug log", "debug", "files" in problems),
            ("transcripts", "transcript", "files" in problems),
        ):
            last = max(each.get(source, 0) for each in heard)
            live = now - last < _LIVE_FOR
            yield Health(name, "failed" if failed and not live else "live" if live else "quiet" if last else "off")
        has_plugin = any(session.plugin for session in sessions)
        installed = registry.DEFAULT.is_connected(self.places.folders.get(registry.DEFAULT.name, ()))
        yield Health("plugin", "failed" if plugin_failed else "live" if has_plugin else "quiet" if installed else "off")
