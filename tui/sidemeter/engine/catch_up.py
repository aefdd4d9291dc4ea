"""Reads everything new in the files in one go, on every core when there is much of it.

Reports call this directly. A monitor runs it as a process of its own, so that history costs the screen
neither memory nor a share of the interpreter.
"""

import gc
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import msgpack

from sidemeter import units
from sidemeter.config import Config, load_config
from sidemeter.errors import SidemeterError
from sidemeter.events import Event, Position
from sidemeter.places import Places
from sidemeter.sources.files import Catalogue, File, read_file
from sidemeter.sources.price_list import GenaiPrices
from sidemeter.sources.tailer import Format
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer

_JOB_BYTES = 24 * 2**20
_MOST_WORKERS = 4
_JOBS_A_COMMIT = 4
_MOST_COMMITS = 32

_Job = list[tuple[Position, Format]]
_Result = tuple[list[Event], list[str]]


def open_writer(places: Places, config: Config, clock: units.Clock = units.now) -> Writer:
    return Writer(Database(places.store), GenaiPrices(config.prices), clock)


def unread(files: Sequence[File], reader: Reader) -> list[File]:
    """The files that changed since they were last read, newest first."""
    with reader.database.transaction():
        stamps = reader.stamps(file.path for file in files)
    return sorted((file for file in files if stamps.get(file.path) != file.stamp), key=lambda file: -file.modified)


def catch_up(files: Sequence[File], writer: Writer, progress: Callable[[float], None] | None = None) -> list[str]:
    """Store what is new in `files`. Returns a message for each that could not be read."""
    jobs = list(_jobs(files, Reader(writer.database)))
    if len(jobs) > 1:
        writer.database.expect_bulk()
    results = _in_parallel(jobs, writer) if len(jobs) > 1 else map(_read, jobs)
    # Each commit rewrites most of the id indexes. But whoever watches progress also wants the store between commits.
    together = 1 if progress else max(_JOBS_A_COMMIT, len(jobs) // _MOST_COMMITS)
    pending: list[Event] = []
    problems = []
    gc.disable()  # nothing here makes cycles, and the collector would walk every request many times
    try:
        for done, (events, unreadable) in enumerate(results, 1):
            pending += events
            problems += unreadable
            if done % together == 0 or done == len(jobs):
                writer.write(pending)
                pending = []
            if progress:
                progress(done / len(jobs))
    finally:
        gc.enable()
    return problems


def _jobs(files: Sequence[File], reader: Reader) -> Iterator[_Job]:
    job: _Job = []
    size = 0
    with reader.database.transaction():
        for file in files:
            position = reader.position(file.path)
            job.append((position, file.form))
            size += abs(file.status.st_size - position.offset)
            if size >= _JOB_BYTES:
                yield job
                job, size = [], 0
    if job:
        yield job


def _read(job: _Job) -> _Result:
    events: list[Event] = []
    problems = []
    for position, form in job:
        try:
            for batch in read_file(position, form):
                events += batch
        except OSError as error:
            problems.append(f"cannot read {position.path}: {error.strerror}")
    return events, problems


def _read_packed(job: _Job) -> bytes:
    return msgpack.encode(_read(job))  # quicker than leaving the pool to pickle it


def _in_parallel(jobs: Sequence[_Job], writer: Writer) -> Iterator[_Result]:
    from concurrent.futures import ProcessPoolExecutor

    workers = min(_MOST_WORKERS, os.cpu_count() or 1)
    decode = msgpack.Decoder(_Result).decode
    with ProcessPoolExecutor(workers, initializer=_serve_parent) as pool:
        ahead = 2 * _JOBS_A_COMMIT + workers  # enough to keep them busy, and a bound on memory
        pending = deque(pool.submit(_read_packed, job) for job in jobs[:ahead])
        writer.prices_for()
        for job in jobs[ahead:]:
            yield decode(pending.popleft().result())
            pending.append(pool.submit(_read_packed, job))
        while pending:
            yield decode(pending.popleft().result())


def _serve_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and ends when that does, however it ends."""
    import multiprocessing
    import signal
    import threading

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    gc.disable()
    if hasattr(os, "nice"):
        os.nice(5)  # the parent's writing is the longest path
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _load_history(claude: str, data: str, config: str, before: str) -> None:
    """For a monitor: read the files last changed before a time, printing the share done as it goes."""
    places = Places(Path(claude), Path(data), Path(config))
    writer = open_writer(places, load_config(places.config_file))
    old = [file for file in Catalogue(places).scan() if file.modified < int(before)]

    def progress(share: float) -> None:
        print(share, flush=True)
        time.sleep(0.03)  # SQLite's lock is not fair, and live events must get their turn

    catch_up(unread(old, Reader(writer.database)), writer, progress)


if __name__ == "__main__":
    try:
        _load_history(*sys.argv[1:])
    except SidemeterError as error:
        sys.exit(str(error))
