"""The real app on the demo's fleet with a clock that moves only when told, for tests and screenshots."""

import asyncio
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from rich.cells import cell_len

from sidemeter.demo.stage import Stage
from sidemeter.demo.story import CAST
from sidemeter.ingest.catch_up import unread
from sidemeter.ledger.waiting import SAMPLED_EVERY, processes_to_sample
from sidemeter.ui.app import SidemeterApp
from sidemeter.ui.run import running
from sidemeter.units import SECOND, millis

START = millis(datetime(2026, 12, 15, 14, 20, tzinfo=UTC))


async def until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.02)
    return result


@asynccontextmanager
async def shown(monitor, size=(120, 40), beside=None):
    app = SidemeterApp(monitor)
    async with running(monitor, beside), app.run_test(size=size) as pilot:
        yield app, pilot


@asynccontextmanager
async def demo(folder, size=(120, 40), cast=CAST):
    staged = Staged(folder, cast)
    async with shown(staged.stage.monitor, size, staged.stage.play) as (staged.app, staged.pilot):
        await staged.settle()
        yield staged


class Staged:
    def __init__(self, folder, cast):
        self.now = START
        self.stage = Stage(folder, lambda: self.now, cast)
        self.app = self.pilot = None

    async def settle(self, seconds=0):
        """Move the clock on, and wait until the screen shows all that the fleet has done."""
        self.now += seconds * 1000
        self.stage.story.advance(self.now)
        await until(self._is_settled)
        await asyncio.sleep(0.3)  # alerts follow their snapshot
        self.stage.monitor.refresh()
        await until(self._is_settled)
        glance = self.app.main.glance
        glance.cost.forget_colours()  # or they would depend on which frames happened to be drawn
        for pane in glance.panes:  # they move once a second, and this clock stands still
            pane.snapshot = glance.snapshot
        await self.pilot.pause()

    async def press(self, *keys):
        """Each waits for what it opens."""
        browser = self.app.main.browser
        for key in keys:
            await self.pilot.press(key)
            await until(lambda: not (browser.pages and browser.is_loading))
            await self.pilot.pause()
            await until(
                lambda: not any(worker.group == "preview" and not worker.is_finished for worker in self.app.workers)
            )
        await self.pilot.pause()

    def _is_settled(self):
        monitor, clients = self.stage.monitor, self.stage.story.clients
        snapshot = self.app.main.snapshot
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


def screen_text(app):
    """What the top screen has painted."""
    strips = app.screen._compositor.render_strips()
    return "\n".join(strip.text for strip in strips)


def sees(app, text):
    return until(lambda: text in screen_text(app))


async def click(staged, text, below=-1):
    lines = screen_text(staged.app).splitlines()
    y, line = next((y, line) for y, line in enumerate(lines) if text in line and y > below)
    await staged.pilot.click(offset=(cell_len(line[: line.index(text)]), y))
    await staged.press()
