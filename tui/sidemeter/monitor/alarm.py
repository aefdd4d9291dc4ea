"""Turns conditions that hold into alerts: one for each episode, however many monitors are open."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import json

from sidemeter.clients.programs import find_program
from sidemeter.config import Alerts
from sidemeter.ledger.alerts import Episode, episodes
from sidemeter.ledger.snapshot import Alert, Snapshot
from sidemeter.monitor.collector import Collector
from sidemeter.units import MINUTE, SECOND, Clock, iso_time, usd

_ALERTS_KEPT = 20
_COMMAND_TIMEOUT_S = 10


class Alarm:
    def __init__(self, collector: Collector, settings: Alerts, clock: Clock, tell: Callable[[Alert], None]) -> None:
        self._collector, self._settings, self._clock, self._tell = collector, settings, clock, tell
        self._unrecorded: set[Alert] = set()
        """Those told before the store had them."""
        self._since = clock()
        self._renew_at: dict[str, int] = {}
        self.latest: tuple[Alert, ...] = ()
        """Those raised since this monitor started, newest first."""

    async def check(self, snapshot: Snapshot) -> None:
        """Tell of the alerts that are new since the last check, whichever monitor raised them."""
        now = snapshot.now
        self._since = min(self._since, now)  # the clock may have been set back
        self._renew_at = {key: at for key, at in self._renew_at.items() if now < at <= now + MINUTE}
        if self._collector.live_files_read.is_set():
            for episode in episodes(snapshot, self._settings, self._since):
                if episode.key not in self._renew_at:
                    await self._claim(episode)
                    self._renew_at[episode.key] = now + 30 * SECOND
        with self._collector.reader.database.explained():
            newest = self._collector.reader.newest_alerts(self._since, _ALERTS_KEPT)
        fresh = [alert for alert in reversed(newest) if alert not in self.latest]
        self._unrecorded -= set(newest)
        self.latest = (*sorted(self._unrecorded, key=lambda alert: -alert.at), *newest)
        for alert in fresh:
            self._tell(alert)

    def raise_once(self, kind: str, message: str, thread: str) -> None:
        """For something that this monitor did, which is told at once: the store may turn out to be locked."""
        episode = Episode(f"{kind} {message}", Alert(kind, self._clock(), message, thread), 10 * MINUTE)
        self._unrecorded.add(episode.alert)
        self.latest = (episode.alert, *self.latest)
        self._tell(episode.alert)
        self._collector.keep_trying(partial(self._claim, episode))

    async def _claim(self, episode: Episode) -> None:
        collector = self._collector
        first = await collector.in_store(collector.writer.claim_alert, episode.key, episode.alert, episode.hold)
        if first and self._settings.command:
            collector.spawn(self._run_command(episode.alert))

    async def _run_command(self, alert: Alert) -> None:
        """No shell is involved, and the alert goes only to its input, so a task name cannot become a command."""
        command, nowhere = self._settings.command, asyncio.subprocess.DEVNULL
        try:
            if not (program := find_program(os.path.expanduser(command[0]))):
                raise ValueError("it is not on the PATH")
            process = await asyncio.create_subprocess_exec(
                program,
                *command[1:],
                stdin=asyncio.subprocess.PIPE,
                stdout=nowhere,
                stderr=nowhere,
            )
        except (OSError, ValueError) as error:
            self._collector.report("alert command", f"alerts.command: cannot run {command[0]}: {error}")
            return
        try:
            await asyncio.wait_for(process.communicate(as_json(alert) + b"\n"), _COMMAND_TIMEOUT_S)
            problem = f"alerts.command exited with {process.returncode}" if process.returncode else ""
        except TimeoutError:
            problem = f"alerts.command was ended after {_COMMAND_TIMEOUT_S} s"
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        self._collector.report("alert command", problem)


def as_json(alert: Alert) -> bytes:
    at = iso_time(alert.at)
    return json.encode(
        {"kind": alert.kind, "at": at, "message": alert.message, "key": alert.thread, "cost_usd": usd(alert.cost)}
    )


def terminal_signals(alert: Alert, settings: Alerts, by_terminal: bool) -> str:
    """The bell, and a desktop notification (OSC 9) wrapped so that tmux passes it on."""
    notification = f"\x1b]9;sidemeter: {alert.message}\x07"
    if "TMUX" in os.environ:
        notification = "\x1bPtmux;" + notification.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return "\a" * settings.bell + notification * by_terminal
