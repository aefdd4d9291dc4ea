"""The real app on the demo's fleet with a clock that moves only when told, for snapshots and screenshots."""

import asyncio
import time
from datetime import UTC, datetime

from sidemeter.demo.stage import Stage
from sidemeter.ingest.catch_up import unread
from sidemeter.ledger.waiting import SAMPLED_EVERY, processes_to_sample
from sidemeter.ui.app import SidemeterApp
from sidemeter.units import SECOND, millis

START = millis(datetime(2026, 12, 15, 14, 20, tzinfo=UTC))


async def until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.02)
    return result


class Staged:
    def __init__(self, folder):
        self.now = START
        self.stage = Stage(folder, lambda: self.now)
        self.app = SidemeterApp(self.stage.monitor, beside=self.stage.play)

    async def settle(self, seconds=0):
        """Move the clock on, and wait until the screen shows all that the fleet has done."""
        self.now += seconds * 1000
        self.stage.story.advance(self.now)
        await until(self._is_settled)
        await asyncio.sleep(0.3)  # alerts follow their snapshot
        self.stage.monitor.refresh()
        await until(self._is_settled)

    def _is_settled(self):
        monitor, clients = self.stage.monitor, self.stage.story.clients
        snapshot = self.app.dashboard.snapshot
        return (
            snapshot is not None
            and snapshot.loading is None
            and not any(client.telemetry for client in clients)
            and not unread(monitor.collector.catalogue.scan(), monitor.collector.reader)
            and self._commands_are_sampled(snapshot)
            and snapshot == monitor.snapshot()
        )

    def _commands_are_sampled(self, snapshot):
        samples = self.stage.monitor.collector.reader.last_commands(processes_to_sample(snapshot, SECOND))
        return all(sample and self.now - sample.at < SAMPLED_EVERY for sample in samples.values())

    async def press(self, pilot, *keys):
        await pilot.press(*keys)
        await until(lambda: self.app.dashboard.view == "agents" or self.app.dashboard.page)
        await pilot.pause()


def screen_text(app):
    """What the top screen's canvas has painted."""
    canvas = getattr(app.screen, "canvas", app.canvas)
    return "\n".join(canvas.render_line(y).text for y in range(canvas.size.height))
