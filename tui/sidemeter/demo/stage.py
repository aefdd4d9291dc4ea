"""Plays the story to a real monitor, in a folder and on ports of its own."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from sidemeter import units
from sidemeter.clients.registry import CLIENTS
from sidemeter.config import Alerts, Config, Receiver, Span
from sidemeter.demo.client import otlp_request
from sidemeter.demo.history import write_history
from sidemeter.demo.story import CAST, Role, Story
from sidemeter.monitor.monitor import Monitor
from sidemeter.places import Places
from sidemeter.request import CLAUDE_CODE
from sidemeter.units import SECOND, Clock

_STEP_S = 0.1


class Stage:
    def __init__(
        self, folder: Path, clock: Clock = units.now, cast: Mapping[tuple[str, str], Sequence[Role]] = CAST
    ) -> None:
        claude = folder / "claude"
        places = Places(folder / "data", folder / "config", {CLAUDE_CODE: (claude,)})
        # A short warning keeps the story in order: the miss first, then the cache that is about to go cold.
        alerts = Alerts(
            notify=False,
            bell=False,
            daily_budget_usd=60,
            summary_percent=0,
            rate_usd_per_hour=0,
            expiry_warning=Span(6 * SECOND),
        )
        config = Config(alerts=alerts, receiver=Receiver(grpc_port=0, http_port=0))
        for change in CLIENTS[CLAUDE_CODE].connect([claude], config.receiver, {}):
            change.apply()
        self._clock = clock
        self.monitor = Monitor(places, config, clock=clock)
        self.monitor.collector.prepare()
        write_history(claude, clock())
        self.story = Story(claude, clock(), cast)
        self.story.add_a_loop()
        self._readings = self.story.add_a_plan()
        self.story.advance(clock())

    async def play(self) -> None:
        await self.monitor.collector.bus.publish([*self._readings])
        while not (port := self.monitor.collector.ports.get("otlp HTTP")):
            await asyncio.sleep(_STEP_S)
        from aiohttp import ClientSession  # by now the receiver has loaded it

        async with ClientSession(headers={"Content-Type": "application/json"}) as session:
            while True:
                self.story.advance(self._clock())
                for client in self.story.clients:
                    if client.telemetry:
                        body = json.dumps(otlp_request(client.telemetry))
                        await session.post(f"http://127.0.0.1:{port}/v1/logs", data=body, raise_for_status=True)
                        client.telemetry.clear()
                await asyncio.sleep(_STEP_S)
