"""Finding the processes of clients that keep no list of their own, and the session that each has open."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from sidemeter.clients.base import Look
from sidemeter.ingest.commands import is_running, is_suspended
from sidemeter.running import Instance
from sidemeter.units import MINUTE, SECOND

SEEMS_OPEN_FOR = 3 * MINUTE
"""A session that was written so lately would pass for open, if nothing said that it has ended."""
LOOK_GOOD_FOR = 5 * SECOND

_RUNTIMES = ("node", "nodejs", "node.exe", "bun", "bun.exe")
_STARTING_S = 5
"""For so long, a process may yet turn into another program."""
_SHELL = re.compile(r"sh$")
_SHELLS_CHECKED_EVERY_S = 5
"""A shell can turn into another program at any time."""
_START_SLACK = 2 * SECOND


class Found(NamedTuple):
    process: psutil.Process
    started: int
    arguments: Sequence[str]
    folder: str

    def was_running(self, at: int) -> bool:
        return self.started <= at + _START_SLACK

    @property
    def is_suspended(self) -> bool:
        return is_suspended(self.process)

    def running(self, session: str, client: str, folder: str, obstacle: str) -> Instance:
        """A session as open in this process, with no word of its prompts for permission."""
        instance = Instance(session, self.started, checked=True, pid=self.process.pid, suspended=self.is_suspended)
        return replace(instance, client=client, folder=folder, asking=None, obstacle=obstacle)


class Homes:
    """The watch of a client that has one set of processes, and looks into each of its folders apart."""

    def __init__(self, find: Callable[[], list[Found]], looks: Iterable[Callable[[list[Found]], Look]]) -> None:
        self._find, self._looks = find, list(looks)

    def look(self) -> Look:
        found = self._find()
        looks = [look(found) for look in self._looks]
        running = sorted((each for look in looks for each in look.running), key=lambda each: each.session)
        return Look(running, {each for look in looks for each in look.listed})


class _Table:
    """The program of each process. Only new ones are looked into, so that it is cheap to ask each second."""

    def __init__(self) -> None:
        self._programs: dict[int, str] = {}
        self._found: dict[int, Found] = {}
        self._turn, self._shells_checked = threading.Lock(), time.monotonic()

    def running(self, program: re.Pattern[str]) -> list[Found]:
        """Those whose program, or script, has a path that matches. Of a launcher and its child, both."""
        with self._turn:
            pids = set(psutil.pids())
            if time.monotonic() - self._shells_checked > _SHELLS_CHECKED_EVERY_S:
                self._programs = {pid: path for pid, path in self._programs.items() if not _SHELL.search(path)}
                self._shells_checked = time.monotonic()
            self._programs = {pid: path for pid, path in self._programs.items() if pid in pids}
            self._found = {pid: each for pid, each in self._found.items() if is_running(each.process)}
            programs = {pid: self._program_of(pid) for pid in pids - self._programs.keys()} | self._programs
            matching = (self._described(pid) for pid, path in programs.items() if program.search(path))
            return [found for found in matching if found]

    def _program_of(self, pid: int) -> str:
        path, is_settled = "", True
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            is_settled = time.time() - process.create_time() > _STARTING_S
            path, *others = process.cmdline() or [""]
            if os.path.basename(path) in _RUNTIMES:
                path = next((word for word in others if not word.startswith("-")), path)
        path = path.replace("\\", "/")
        if is_settled:
            self._programs[pid] = path
        return path

    def _described(self, pid: int) -> Found | None:
        if pid in self._found:
            return self._found[pid]
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            found = Found(process, round(process.create_time() * SECOND), process.cmdline()[1:], process.cwd())
            if pid in self._programs:
                self._found[pid] = found
            return found
        return None


running = _Table().running


def without_launchers(found: Sequence[Found]) -> list[Found]:
    """A launcher's child runs in the same folder, and does the work."""
    launchers = set()
    for each in found:
        with suppress(psutil.Error):
            launchers.add((each.process.ppid(), each.folder))
    return [each for each in found if (each.process.pid, each.folder) not in launchers]


class Candidate(NamedTuple):
    """A session that may be open."""

    session: str
    folder: str
    created: int
    written: int
    is_busy: bool = False


class Pairing:
    """By folder and time, for a client whose files do not say which process writes them."""

    def __init__(self) -> None:
        self._owners: dict[str, Found] = {}
        self._orphaned: dict[str, int] = {}
        """When each session whose process ended was last written. No other takes it over unless it writes to it."""

    def pair(
        self, candidates: Iterable[Candidate], found: Sequence[Found], servers: Sequence[Found] = ()
    ) -> dict[str, Found]:
        """Each process has the session that it wrote last, and any other that is busy. `servers` work in any folder.

        Where several share a folder it is not known which has moved on to a new session, so all of theirs stay open.
        """
        owners: dict[str, Found] = {}
        orphaned = {}
        for each in sorted(candidates, key=lambda each: -each.written):
            owner = self._owners.get(each.session)
            if (owner and not is_running(owner.process)) or self._orphaned.get(each.session) == each.written:
                orphaned[each.session] = each.written
                continue
            local = [process for process in found if _is_same_folder(process.folder, each.folder)]
            owner = owner or _likeliest(each, local) or _likeliest(each, servers)
            if owner and (each.is_busy or len(local) > 1 or owner not in owners.values()):
                owners[each.session] = owner
        self._owners, self._orphaned = owners, orphaned
        return owners


def _likeliest(session: Candidate, found: Sequence[Found]) -> Found | None:
    """The last to start before it was made; or, if it was resumed, before it was last written."""
    for moment in (session.created, session.written):
        if earlier := [each for each in found if each.was_running(moment)]:
            return max(earlier, key=lambda each: each.started)
    return None


def _is_same_folder(one: str, other: str) -> bool:
    return os.path.normcase(one) in (os.path.normcase(other), os.path.normcase(os.path.realpath(other)))
