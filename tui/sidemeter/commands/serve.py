"""`serve`."""

import asyncio
import signal
import sys
from argparse import Namespace
from contextlib import suppress

from sidemeter.commands.collecting import collecting_settings, tune_interpreter
from sidemeter.ledger.snapshot import Alert, Snapshot
from sidemeter.monitor.alarm import terminal_signals
from sidemeter.monitor.desktop import route_here
from sidemeter.monitor.monitor import Monitor
from sidemeter.monitor.staleness import Stamps, stamps, until_changed
from sidemeter.places import Places
from sidemeter.units import local


def serve(options: Namespace) -> int:
    tune_interpreter()
    # Before the config is read, so that no change to it is missed.
    at_start = stamps(Places.of_user().config_file) if options.exit_on_change else None
    monitor = Monitor(*collecting_settings(options), options.debug_file, route=route_here(sys.stdout.isatty()))
    asyncio.run(_serve(monitor, at_start))
    return 0


async def _serve(monitor: Monitor, at_start: Stamps | None) -> None:
    told: set[str] = set()

    def say(text: str, signals: str = "") -> None:
        with suppress(OSError):  # a log that is full or closed must not stop the collecting
            print(f"{local(monitor.clock()):%H:%M:%S} {text}{signals}", flush=True)

    def on_snapshot(snapshot: Snapshot) -> None:
        nonlocal told
        ports = monitor.collector.ports.items()
        news = [
            f"{name}: listening on port {port}" if port else f"{name}: waiting for its port" for name, port in ports
        ]
        for line in (*news, *snapshot.problems):
            if line not in told:
                say(line)
        told = {*news, *snapshot.problems}

    def on_alert(alert: Alert) -> None:
        signals = terminal_signals(alert, monitor.config.alerts, monitor.desktop.is_by_terminal())
        say(f"▲ {alert.message}", signals if sys.stdout.isatty() else "")

    async def end_on_change(since: Stamps) -> None:
        await until_changed(monitor.places.config_file, since)
        say("sidemeter or its config has changed; ending, to be started again")
        ended.set()

    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
            asyncio.get_running_loop().add_signal_handler(number, ended.set)
    monitor.on_snapshot, monitor.on_alert = on_snapshot, on_alert
    monitor.start()
    monitor.collector.start_receiver()
    if at_start is not None:
        monitor.collector.spawn(end_on_change(at_start))
    try:
        await ended.wait()
    finally:
        await monitor.close()
