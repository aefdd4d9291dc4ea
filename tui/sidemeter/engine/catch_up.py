"""Stores everything new in the files in one go, on every core when there is much of it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext

from sidemeter import units
from sidemeter.config import Config
from sidemeter.events import Event, Position
from sidemeter.places import Places
from sidemeter.sources.files import File
from sidemeter.sources.price_list import GenaiPrices
from sidemeter.sources.tailer import Format, read_new
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer

_SMALLEST_JOB = 48 * 2**20
_LARGEST_JOB = 320 * 2**20
_JOBS_A_CHECKPOINT = 3
_PAUSE_S = 0.03
_WORKERS = min(4, os.cpu_count() or 1)

Job = list[tuple[Position, Format]]
Progress = Callable[[float], None]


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
    Whoever watches `progress` also has live events to store, so commits are then small, with a pause after each.
    """
    writer = open_writer(places, config)
    try:
        writer.prepare_prices()
        jobs = list(plan(scan(), Reader(writer.database), _SMALLEST_JOB if progress else _LARGEST_JOB))
        if len(jobs) <= 1:
            problems = store(jobs[0], writer) if jobs else []
            writer.prices_for()  # a price that the user has just named applies to what is already stored
            return writer, problems

        from concurrent.futures import as_completed

        from sidemeter.engine.workers import workers

        writer.database.close()
        with workers(_WORKERS) as (pool, lock):
            with lock:  # the workers read meanwhile, and then find the prices stored
                results = [pool.submit(_work, job, places, config, _PAUSE_S if progress else 0) for job in jobs]
                writer = writer.reopened()
                writer.prices_for()
            problems = []
            for done, result in enumerate(as_completed(results), 1):
                problems += result.result()
                if (len(jobs) - done) % _JOBS_A_CHECKPOINT == 1:  # the last comes while the last job runs
                    writer.database.checkpoint()
                if progress:
                    progress(done / len(jobs))
        return writer, problems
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


def store(job: Job, writer: Writer, turn: AbstractContextManager[None] | None = None) -> list[str]:
    """Returns a message for each file that could not be read."""
    problems: list[str] = []
    events = read_job(job, lambda path, error: problems.append(f"cannot read {path}: {error.strerror}"))
    with turn or nullcontext():
        writer.write(events)
    return problems


def read_job(job: Job, on_failure: Callable[[str, OSError], None]) -> list[Event]:
    events: list[Event] = []
    for position, form in job:
        try:
            for batch in read_new(position, form):
                events += batch
        except FileNotFoundError:
            pass  # Claude Code deletes old files at any moment
        except OSError as error:
            on_failure(position.path, error)
    return events


def _work(job: Job, places: Places, config: Config, pause: float) -> list[str]:
    from sidemeter.engine.workers import turn

    writer = open_writer(places, config)
    with closing(writer.database):
        writer.database.expect_bulk()
        return store(job, writer, turn(pause))
