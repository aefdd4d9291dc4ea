"""Stores everything new in the files in one go, on every core when there is much of it."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from sidemeter import units
from sidemeter.config import Config
from sidemeter.errors import SidemeterError
from sidemeter.events import Event, Position
from sidemeter.places import Places
from sidemeter.sources.files import File, read_file
from sidemeter.sources.price_list import GenaiPrices
from sidemeter.sources.tailer import Format
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_SMALLEST_JOB = 48 * 2**20
_LARGEST_JOB = 320 * 2**20
_WORKERS = min(4, os.cpu_count() or 1)

Job = list[tuple[Position, Format]]
Progress = Callable[[float], None]
Turn = AbstractContextManager[object]


def open_writer(places: Places, config: Config, clock: units.Clock = units.now) -> Writer:
    return Writer(Database(places.store), GenaiPrices(config.prices), clock)


def unread(files: Sequence[File], reader: Reader) -> list[File]:
    """The files that changed since they were last read, newest first."""
    with reader.database.transaction():
        changed = reader.changed({file.path: file.stamp for file in files})
    return sorted([file for file in files if file.path in changed], key=lambda file: -file.modified)


def catch_up(
    places: Places, config: Config, scan: Callable[[], Sequence[File]], progress: Progress | None = None
) -> tuple[Writer, list[str]]:
    """Returns the open store, and a message for each file that could not be read.

    The caller must not have the store open: SQLite's locks do not survive the fork that starts a worker.
    """
    writer = open_writer(places, config)
    try:
        writer.prepare_prices()
        # Whoever watches progress also has live events to store, and these wait for each commit.
        jobs = list(plan(scan(), Reader(writer.database), _SMALLEST_JOB if progress else _LARGEST_JOB))
        if len(jobs) <= 1:
            problems = store(jobs[0], writer) if jobs else []
            writer.prices_for()  # a price that the user has just named applies to what is already stored
            return writer, problems
        writer.database.close()
        with _workers() as (pool, turn):
            with turn:  # the workers read meanwhile, and then find the prices stored
                results = [pool.submit(_work, job, places, config) for job in jobs]
                writer = writer.reopened()
                writer.prices_for()
            return writer, _gather(results, writer, turn, progress)
    except BaseException:
        writer.database.close()
        raise


def plan(files: Sequence[File], reader: Reader, largest: int = _LARGEST_JOB) -> Iterator[Job]:
    """Few jobs, since each commit rewrites most of the links.

    The first differ in size, so that the workers do not all come to write at once. The last are small, so that they
    end together.
    """
    files = unread(files, reader)
    with reader.database.transaction():
        positions = reader.positions(file.path for file in files)
    sizes = [abs(file.size - positions[file.path].offset) for file in files]
    job: Job = []
    left, taken, done = sum(sizes), 0, 0
    for file, size in zip(files, sizes, strict=True):
        job.append((positions[file.path], file.form))
        taken += size
        if taken >= max(_SMALLEST_JOB, min(largest, left // (2 * _WORKERS), 2 * done or left // (6 * _WORKERS))):
            yield job
            job, left, taken, done = [], left - taken, 0, done + taken
    if job:
        yield job


def store(job: Job, writer: Writer, turn: Turn | None = None) -> list[str]:
    """Returns a message for each file that could not be read."""
    events: list[Event] = []
    problems = []
    for position, form in job:
        try:
            for batch in read_file(position, form):
                events += batch
        except OSError as error:
            problems.append(f"cannot read {position.path}: {error.strerror}")
    with turn or nullcontext():
        writer.write(events)
    return problems


def _gather(results: Sequence["Future[list[str]]"], writer: Writer, turn: Turn, progress: Progress | None) -> list[str]:
    from concurrent.futures import as_completed

    problems = []
    for done, result in enumerate(as_completed(results), 1):
        problems += result.result()
        writer.database.checkpoint()
        if progress:
            with turn:
                progress(done / len(results))
    return problems


@contextmanager
def _workers() -> Iterator[tuple["Executor", Turn]]:
    """And the lock under which they take turns to write. SQLite's own would have them sleep and poll."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)  # it spares them the imports
    turn = context.Lock()
    pool = ProcessPoolExecutor(_WORKERS, context, initializer=_start_worker, initargs=(turn,))
    try:
        yield pool, turn
    except BrokenExecutor as error:
        raise SidemeterError("a process that reads history was ended; run this again to carry on") from error
    finally:
        pool.shutdown(cancel_futures=True)


_turn: Turn | None = None
_writer: Writer | None = None


def _start_worker(turn: Turn) -> None:
    """A worker leaves Ctrl-C to its parent, and ends when that does, however it ends."""
    import multiprocessing
    import signal
    import threading

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    global _turn
    _turn = turn
    gc.disable()  # nothing here makes cycles, and the collector would walk every request many times
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _work(job: Job, places: Places, config: Config) -> list[str]:
    global _writer
    if _writer is None:
        _writer = open_writer(places, config)
        _writer.database.expect_bulk()
    return store(job, _writer, _turn)
