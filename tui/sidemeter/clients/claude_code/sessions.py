"""Which sessions are open, from sessions/<pid>.json checked against the process table."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from sidemeter.clients.base import Look
from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.session_files import SessionFile
from sidemeter.clients.claude_code.teams import Teams
from sidemeter.ingest.commands import is_running, is_suspended, option_value
from sidemeter.ingest.outside_json import read_json
from sidemeter.ingest.values import clean
from sidemeter.running import Instance

_CLOCK_TICKS = 100
_START_SLACK_S = 2
_SLOWEST_START_S = 120


class _Running(NamedTuple):
    instance: Instance
    process: psutil.Process | None


class Sessions:
    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders = [each.path / "sessions" for each in folders]
        self._teams = Teams(folders)
        self._files: dict[str, SessionFile] = {}
        self._running: dict[SessionFile, _Running] = {}

    def look(self) -> Look:
        # A file caught in the middle of a rewrite is not a session that ended.
        found = {path: read_json(path, SessionFile) or self._files.get(path) for path in self._paths()}
        self._files = {path: file for path, file in found.items() if file}
        self._running = {file: alive for path, file in self._files.items() if (alive := self._check(file, path))}
        if self._running:
            self._teams.refresh()
        return Look(
            [self._as_it_is_now(running) for running in self._running.values()],
            listed={clean(file.session_id) for file in self._files.values()},
            news=[file.label(os.path.realpath(alive.instance.folder)) for file, alive in self._running.items()],
        )

    def headless_process(self, instance: Instance) -> psutil.Process | None:
        """The process of a `claude -p`, if the last look found that it is still this client's."""
        for found, process in self._running.values():
            if found.headless and (found.session, found.pid) == (instance.session, instance.pid):
                return process
        return None

    def _as_it_is_now(self, running: _Running) -> Instance:
        suspended = bool(running.process and is_suspended(running.process))
        return replace(running.instance, suspended=suspended, roster=self._teams.roster_of(running.instance))

    def _paths(self) -> list[str]:
        paths = []
        for folder in self._folders:
            try:
                paths += sorted(entry.path for entry in os.scandir(folder) if entry.name.endswith(".json"))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # no descriptor to spare for a moment is no sign that every session ended
                paths += [path for path in self._files if Path(path).parent == folder]
        return paths

    def _check(self, file: SessionFile, path: str) -> _Running | None:
        """This runs each second, so a process that is known is only asked whether it is still there."""
        known = self._running.get(file)
        return known if known and known.process and is_running(known.process) else _find(file, Path(path).parents[1])


def _find(file: SessionFile, claude: Path) -> _Running | None:
    process, checked, debug_file, headless = None, False, "", False
    if _shares_our_processes(file.pid_domain or ""):
        try:
            process = psutil.Process(file.pid)
            if process.status() == psutil.STATUS_ZOMBIE or not _is_same_process(process, file):
                return None
            if named := option_value(process.cmdline(), "--debug-file"):
                debug_file = os.path.realpath(os.path.join(file.cwd or process.cwd(), named))
            checked, headless = True, _is_headless(process, file)
        except psutil.AccessDenied:
            pass
        except (psutil.Error, ValueError, OverflowError):
            return None
    session, name = clean(file.session_id), file.name or ""
    instance = Instance(
        session,
        file.started_at,
        checked=checked,
        name=clean(name),
        name_may_be_kept=file.name_may_be_kept,
        waiting_for=clean(file.waiting_for or ""),
        job=clean(file.job_id or session[:8]) if file.kind == "bg" else "",
        tmux=clean(file.tmux or ""),
        files=(debug_file,) if debug_file else (),
        pid=file.pid if checked else 0,
        headless=headless,
        folder=str(claude),
    )
    return _Running(instance, process)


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


def _is_same_process(process: psutil.Process, file: SessionFile) -> bool:
    """False where the pid has passed to a later process. Ticks since boot survive a clock change."""
    if _start_ticks_match(process, file):
        return True
    return not file.started_at or process.create_time() <= file.started_at / 1000 + _START_SLACK_S


def _start_ticks_match(process: psutil.Process, file: SessionFile) -> bool | None:
    """None where the file has no ticks."""
    if not (file.proc_start and file.proc_start.isdecimal() and psutil.LINUX):
        return None
    since_boot = process.create_time() - psutil.boot_time()
    return abs(since_boot - int(file.proc_start) / _CLOCK_TICKS) < _START_SLACK_S


def _is_headless(process: psutil.Process, file: SessionFile) -> bool:
    """This allows a signal, so any doubt is a no. Windows has no signal that lets a run end cleanly."""
    if file.entrypoint != "sdk-cli" or file.kind == "bg" or not psutil.POSIX:
        return False
    is_same = _start_ticks_match(process, file)
    if is_same is None:
        is_same = -_START_SLACK_S <= file.started_at / 1000 - process.create_time() < _SLOWEST_START_S
    # An interactive session inherits the entry point from a `claude -p` above it.
    prints = not {"-p", "--print"}.isdisjoint(process.cmdline()) or process.terminal() is None
    return is_same and prints
