"""The processes that a client has started, and whether each shows signs of work.

A process's environment holds secrets, and is never read. Of its command line only a checksum is kept.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil
from msgspec.structs import replace

from sidemeter.events import Command, Commands
from sidemeter.ingest.values import command_checksum
from sidemeter.units import SECOND

_WRAPPED_COMMAND = re.compile(r"&& eval (?!.*&& eval )(.*)&& pwd -P", re.DOTALL)
_GIVEN_TO_A_SHELL = re.compile(r"\A\S*sh (?:-l )?-l?c (.*)", re.DOTALL)
# Work is 1% of a core since the last measurement, or half a second of CPU in all, or steady reading and writing.
_BUSY_SHARE, _ALWAYS_WORK_CPU, _BUSY_BYTES_A_MS = 0.01, 500, 20
_SHORTEST_INTERVAL = 4 * SECOND
_SHELL_START = (200, 2**21)
"""The CPU and traffic that are put down to starting a shell."""


def is_suspended(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_STOPPED
    return False


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def option_value(arguments: Iterable[str], name: str) -> str:
    words = iter(arguments)
    for word in words:
        option, _, value = word.partition("=")
        if option == name:
            return value or next(words, "")
    return ""


def sample_commands(pids: Mapping[str, int], last: Mapping[str, Commands | None], now: int) -> list[Commands]:
    """For each session whose process can be looked into. `last` is the sample to measure each against."""
    samples = []
    for session, pid in pids.items():
        with suppress(psutil.Error):
            samples.append(Commands(session, now, _children(psutil.Process(pid), last.get(session), now)))
    return samples


def _children(client: psutil.Process, last: Commands | None, now: int) -> tuple[Command, ...]:
    children = defaultdict(list)
    for process in client.children(recursive=True):
        with suppress(psutil.Error):
            children[process.ppid()].append(process)
    commands = []
    for top in children[client.pid]:
        tree = [top]
        for process in tree:
            tree += children[process.pid]
        with suppress(psutil.NoSuchProcess):
            commands.append(_measured(tree, last, now))
    return tuple(commands)


def _measured(tree: list[psutil.Process], last: Commands | None, now: int) -> Command:
    top = tree[0]
    started = round(top.create_time() * 1000)
    cpu, traffic = _used_by(tree)
    # The start time that the system gives can shift when its clock is set, so the pid alone is matched.
    before = next((command for command in last.running if command.pid == top.pid), None) if last else None
    if before is None or (before.cpu, before.traffic) == _SHELL_START:
        checksum = before.checksum if before and before.checksum else _checksum(tree)
        before = Command(top.pid, started, checksum, started, *_SHELL_START, worked_at=0)
        more_cpu, more_traffic = cpu - before.cpu, traffic - before.traffic
    else:  # where the system forgets the children that have ended, a fall is a sign of work too
        more_cpu, more_traffic = abs(cpu - before.cpu), abs(traffic - before.traffic)
    interval = max(now - before.measured_at, _SHORTEST_INTERVAL)
    is_working = more_cpu >= min(_BUSY_SHARE * interval, _ALWAYS_WORK_CPU) or more_traffic > _BUSY_BYTES_A_MS * interval
    worked_at = now if is_working else max(before.worked_at, min(now, _last_output(top)))
    if not is_working and 0 <= now - before.measured_at < _SHORTEST_INTERVAL:
        return replace(before, worked_at=worked_at)  # or a script that asks often would never see enough work
    return Command(top.pid, started, before.checksum, now, cpu, traffic, worked_at)


def _used_by(tree: list[psutil.Process]) -> tuple[int, int]:
    """Milliseconds of CPU and bytes moved, with those of children that have ended, where the system counts them."""
    seconds, traffic = 0.0, 0
    for process in tree:
        with suppress(psutil.Error):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
            if psutil.LINUX:
                counters = process.io_counters()
                traffic += counters.read_chars + counters.write_chars
    return round(seconds * 1000), traffic


def _checksum(tree: list[psutil.Process]) -> int:
    """A sandbox puts its own processes above the shell. A shell gives way to a lone command that it was given."""
    lines = []
    for process in tree[:4]:
        with suppress(psutil.Error):
            lines.append(" ".join(process.cmdline()))
    found = (form.search(line) for form in (_WRAPPED_COMMAND, _GIVEN_TO_A_SHELL) for line in lines)
    command = next((each[1] for each in found if each), lines[0] if lines else "")
    return command_checksum(command) if command else 0


def _last_output(process: psutil.Process) -> int:
    """A client may send a command's output to a file."""
    with suppress(psutil.Error, OSError):
        for file in process.open_files():
            if file.path.endswith(".output") and (status := os.stat(file.path)).st_size:
                return status.st_mtime_ns // 10**6
    return 0
