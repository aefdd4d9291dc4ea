"""Which Codex sessions are open: those of which a running process holds a thread's lock or its rollout.

Trying a lock would tell the same, but could make Codex fail to take it at that moment.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from sidemeter import units
from sidemeter.clients import processes
from sidemeter.clients.base import Look
from sidemeter.clients.codex.files import CODEX, thread_in
from sidemeter.clients.codex.heads import find_rollout, folder_of_day, read_meta, session_of
from sidemeter.clients.processes import LOOK_GOOD_FOR, SEEMS_OPEN_FOR, Found, Homes
from sidemeter.ingest.files import as_folder, modified_at
from sidemeter.running import Instance
from sidemeter.units import DAY

_PROGRAM = re.compile(r"(?:^|/)codex(?:-(?:x86_64|aarch64)[\w-]*)?(?:\.exe|\.js)?$")

_WITHOUT_A_TERMINAL = {"app-server", "exec", "mcp-server"}
_REACHING_ELSEWHERE = ("-C", "--cd", "--worktree", "resume", "fork", "agents")
_OUTSIDE_THE_DAEMON = "it runs outside Codex's daemon, as `codex exec` and --no-daemon do; press Esc or Ctrl-C there"


class _Head(NamedTuple):
    """What a rollout's first line says."""

    path: str
    session: str
    folder: str
    has_a_terminal: bool


def watch(folders: Sequence[Path]) -> Homes:
    return Homes(partial(processes.running, _PROGRAM), (_Home(folder).look for folder in folders))


class _Home:
    def __init__(self, folder: Path) -> None:
        self._path = str(folder)
        self._rollouts, self._locks = as_folder(folder / "sessions"), as_folder(folder / "thread-writer-locks")
        self._heads: dict[str, _Head] = {}
        self._last: tuple[object, Look] = None, Look()

    def look(self, found: Sequence[Found]) -> Look:
        """Listing open files is slow, so it is done when a process or a lock comes or goes, and now and then."""
        now = units.now()
        states = [(each.process.pid, each.is_suspended) for each in found]
        occasion = states, modified_at(self._locks), modified_at(folder_of_day(self._path, now)), now // LOOK_GOOD_FOR
        if occasion != self._last[0]:
            self._last = occasion, self._look_afresh(found, now)
        return self._last[1]

    def _look_afresh(self, found: Sequence[Found], now: int) -> Look:
        known, self._heads = self._heads, {}
        running: dict[str, Instance] = {}
        for holder in found:
            for head in self._heads_of(self._held_by(holder), known):
                instance = running.get(head.session) or self._instance(head, holder, found)
                running[head.session] = replace(
                    instance,
                    files=tuple(sorted({*instance.files, head.path})),
                    threads=frozenset({*(instance.threads or ()), thread_in(head.path)}),
                )
        # A crash leaves its locks, and a clean exit a fresh rollout.
        lately = [
            *_changed_since(self._locks, now - DAY),
            *_changed_since(folder_of_day(self._path, now), now - SEEMS_OPEN_FOR),
        ]
        listed = {head.session for head in self._heads_of(lately, known)}
        return Look(list(running.values()), listed)

    def _instance(self, head: _Head, holder: Found, found: Sequence[Found]) -> Instance:
        is_daemon = "app-server" in holder.arguments and any(word.startswith("unix://") for word in holder.arguments)
        instance = holder.running(head.session, CODEX, self._path, obstacle="" if is_daemon else _OUTSIDE_THE_DAEMON)
        has_quit = is_daemon and head.has_a_terminal and not any(_may_show(each, head) for each in found)
        return replace(instance, is_detached=has_quit, is_interruptible=is_daemon)

    def _held_by(self, holder: Found) -> list[str]:
        with suppress(psutil.Error):
            paths = [file.path for file in holder.process.open_files()]
            return [path for path in paths if path.startswith((self._rollouts, self._locks))]
        return []

    def _heads_of(self, paths: Sequence[str], known: dict[str, _Head]) -> list[_Head]:
        """From the paths of rollouts and of locks. A thread has no rollout until its first turn."""
        rollouts = {thread_in(path): path for path in paths if path.endswith(".jsonl")}
        heads = []
        for thread in set(map(thread_in, paths)) - {""}:
            head = (
                self._heads.get(thread)
                or known.get(thread)
                or self._read_head(rollouts.get(thread) or find_rollout(self._path, thread))
            )
            if head:
                self._heads[thread] = head._replace(path=rollouts.get(thread, head.path))
                heads.append(self._heads[thread])
        return heads

    def _read_head(self, path: str) -> _Head | None:
        if (meta := read_meta(path)) is None:
            return None
        return _Head(path, session_of(self._path, meta), meta.cwd or "", meta.originator == "codex-tui")


def _may_show(process: Found, head: _Head) -> bool:
    """Whether it may be the terminal of a session."""
    if not _WITHOUT_A_TERMINAL.isdisjoint(process.arguments[:3]):
        return False
    reaches_elsewhere = any(word.startswith(_REACHING_ELSEWHERE) for word in process.arguments)
    return reaches_elsewhere or process.folder == os.path.realpath(head.folder)


def _changed_since(folder: str, since: int) -> list[str]:
    with suppress(OSError):
        return [entry.path for entry in list(os.scandir(folder)) if modified_at(entry.path) >= since]
    return []
