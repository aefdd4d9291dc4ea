"""Runs a monitor with the screen on top. Whatever happens to the screen, collecting and guards go on."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from sidemeter.errors import SidemeterError
from sidemeter.monitor.monitor import Monitor
from sidemeter.pace import until_next_second
from sidemeter.ui import terminal
from sidemeter.ui.app import SidemeterApp

Beside = Callable[[], Awaitable[None]]

_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGINT")
_RECEIVER_WAITS_S = 1
_FIRST_FRAME_S = 0.25
_QUICK_FAILURE_S, _MOST_QUICK_FAILURES = 1, 3
_FAILURE_SHOWN_S = 60


@asynccontextmanager
async def running(monitor: Monitor, beside: Beside | None = None) -> AsyncIterator[None]:
    """`beside` runs for as long as the monitor does."""
    monitor.start()
    if beside:
        monitor.collector.keep_running("demo", beside)
    monitor.collector.spawn(_start_receiver(monitor))
    try:
        yield
    finally:
        await monitor.close()


async def watch(monitor: Monitor, beside: Beside | None = None) -> None:
    app, quick_failures, is_ending = SidemeterApp(monitor), 0, False

    def end() -> None:
        nonlocal is_ending
        is_ending = True
        app.exit()

    for name in _ENDING_SIGNALS:
        with suppress(AttributeError, NotImplementedError):  # Windows has neither SIGHUP nor these handlers
            asyncio.get_running_loop().add_signal_handler(getattr(signal, name), end)
    async with running(monitor, beside):
        monitor.collector.spawn(_end_with_the_terminal(end))
        while True:
            began = time.monotonic()
            await app.run_async()
            if is_ending or not app.return_code:
                return
            failure = app.failure or "an unexpected fault"
            quick_failures = quick_failures + 1 if time.monotonic() - began < _QUICK_FAILURE_S else 0
            if quick_failures == _MOST_QUICK_FAILURES:
                raise SidemeterError(f"the screen cannot start ({failure}); `sidemeter serve` collects without it")
            monitor.collector.spawn(_tell_of(failure, monitor))
            app = SidemeterApp(monitor)


async def _start_receiver(monitor: Monitor) -> None:
    """It is slow to load, so the agents already running are drawn first."""
    with suppress(TimeoutError):
        await asyncio.wait_for(monitor.collector.live_files_read.wait(), _RECEIVER_WAITS_S)
    await asyncio.sleep(_FIRST_FRAME_S)
    monitor.collector.start_receiver()


async def _end_with_the_terminal(end: Callable[[], None]) -> None:
    """A terminal can close with no signal, as under nohup."""
    while terminal.is_open():
        await asyncio.sleep(until_next_second())
    end()


async def _tell_of(failure: str, monitor: Monitor) -> None:
    monitor.collector.report("screen", f"the screen failed on {failure} and was started again; nothing was lost")
    await asyncio.sleep(_FAILURE_SHOWN_S)
    monitor.collector.report("screen", "")
