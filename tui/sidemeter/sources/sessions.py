"""Which clients are running, from sessions/<pid>.json checked against the process table."""

import os
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec import Struct

from sidemeter.events import Activity, Client, Clients, Event, Label
from sidemeter.sources.outside_json import UNREADABLE, decode_json
from sidemeter.sources.values import Millis, clean

_CLOCK_TICKS = 100
_START_SLACK_S = 2


class _SessionFile(Struct, rename="camel", frozen=True):
    pid: int
    session_id: str
    started_at: Millis = 0
    cwd: str | None = None
    proc_start: str | None = None
    pid_domain: str | None = None
    name: str | None = None
    waiting_for: str | None = None
    kind: str | None = None
    job_id: str | None = None
    tmux: str | None = None


class _Running(NamedTuple):
    client: Client
    process: psutil.Process | None


class Sessions:
    def __init__(self, claude: Path) -> None:
        self.folder = claude / "sessions"
        self._files: dict[str, _SessionFile] = {}
        self._running: dict[_SessionFile, _Running] = {}
        self._told: tuple[set[str], Clients] | None = None

    def changes(self, now: int) -> list[Event]:
        """The running clients and the end of any that has gone; nothing, if nothing changed."""
        # A file caught in the middle of a rewrite is not a session that ended.
        found = {path: _read(path) or self._files.get(path) for path in self._paths()}
        self._files = {path: file for path, file in found.items() if file}
        self._running = {file: alive for file in self._files.values() if (alive := self._check(file))}
        clients = Clients(tuple(alive.client for alive in self._running.values()))
        listed = {clean(file.session_id) for file in self._files.values()}
        if (listed, clients) == self._told:
            return []
        running = {client.session for client in clients.running}
        gone = (listed | (self._told[0] if self._told else set())) - running
        self._told = listed, clients
        projects = {clean(file.session_id): clean(file.cwd or "", 400) for file in self._files.values()}
        return [
            clients,
            *(Label(session, session, project=projects[session]) for session in running),
            *(Activity(session, now, "ended", verdict=True) for session in gone),
        ]

    def _paths(self) -> list[str]:
        try:
            return sorted(entry.path for entry in os.scandir(self.folder) if entry.name.endswith(".json"))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:  # no descriptor to spare for a moment is no sign that every session ended
            return list(self._files)

    def _check(self, file: _SessionFile) -> _Running | None:
        """This runs each second, so a process that is known is only asked whether it is still there."""
        known = self._running.get(file)
        with suppress(psutil.Error):
            if (
                known
                and known.process
                and known.process.is_running()
                and known.process.status() != psutil.STATUS_ZOMBIE
            ):
                return known
        return _find(file)


def _read(path: str) -> _SessionFile | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return decode_json(file.read(), _SessionFile)
    except (OSError, *UNREADABLE):
        return None


def _find(file: _SessionFile) -> _Running | None:
    process, checked, debug_file = None, False, ""
    if _shares_our_processes(file.pid_domain or ""):
        try:
            process = psutil.Process(file.pid)
            if process.status() == psutil.STATUS_ZOMBIE or not _is_same_process(process, file):
                return None
            if named := _debug_file(process.cmdline()):
                debug_file = os.path.realpath(os.path.join(file.cwd or process.cwd(), named))
            checked = True
        except psutil.AccessDenied:
            pass
        except (psutil.Error, ValueError, OverflowError):
            return None
    session = clean(file.session_id)
    client = Client(
        session,
        file.started_at,
        checked=checked,
        name=clean(file.name or ""),
        waiting_for=clean(file.waiting_for or ""),
        job=clean(file.job_id or session[:8]) if file.kind == "bg" else "",
        tmux=clean(file.tmux or ""),
        debug_file=debug_file,
    )
    return _Running(client, process)


def _shares_our_processes(pid_domain: str) -> bool:
    """A client in a container, under WSL or on another machine can share this folder. Its pid means nothing here."""
    if not pid_domain:
        return True
    system, _, place = pid_domain.partition(":")
    if system != sys.platform:
        return False
    if system != "linux":
        return place.casefold() in ("", socket.gethostname().casefold())
    machine, _, namespace = place.partition(":")
    with suppress(OSError):
        return namespace == os.readlink("/proc/self/ns/pid") and machine == _machine_id()
    return False


def _machine_id() -> str:
    try:
        return Path("/etc/machine-id").read_text().strip()
    except FileNotFoundError:
        return ""


def _is_same_process(process: psutil.Process, file: _SessionFile) -> bool:
    """False where the pid has passed to a later process. Ticks since boot survive a clock change."""
    if file.proc_start and file.proc_start.isdecimal():
        since_boot = process.create_time() - psutil.boot_time()
        if abs(since_boot - int(file.proc_start) / _CLOCK_TICKS) < _START_SLACK_S:
            return True
    return not file.started_at or process.create_time() <= file.started_at / 1000 + _START_SLACK_S


def _debug_file(arguments: Iterable[str]) -> str:
    words = iter(arguments)
    for word in words:
        option, _, value = word.partition("=")
        if option == "--debug-file":
            return value or next(words, "")
    return ""
