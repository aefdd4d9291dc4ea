"""Stores everything new in the files in one go, on every core when there is much of it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sidemeter import units
from sidemeter.config import Config
from sidemeter.events import Event, Position
from sidemeter.ingest.files import File
from sidemeter.ingest.price_list import GenaiPrices
from sidemeter.ingest.tailer import bytes_to_read, read_new
from sidemeter.places import Places
from sidemeter.store.database import Database, Progress
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer

_SMALLEST_JOB = 24 * 2**20
_LARGEST_JOB = 80 * 2**20
_JOBS_A_CHECKPOINT = 3
_FILES_CHECKED_AT_ONCE = 2000
"""So that a monitor's memory does not grow with its history."""
_PAUSE_S = 0.03
_WORKERS = min(4, os.cpu_count() or 1)

Job = list[tuple[File, Position]]
Failures = dict[str, OSError]
"""By the path that could not be read."""


class CaughtUp(NamedTuple):
    writer: Writer
    failures: Failures


def open_writer(
    places: Places, config: Config, clock: units.Clock = units.now, migrating: Progress | None = None
) -> Writer:
    return Writer(Database(places.store, migrating=migrating), GenaiPrices(config.prices), clock)


def unread(files: Iterable[File], reader: Reader) -> list[File]:
    """The files that changed since they were last read, newest first."""
    found, remaining = [], iter(files)
    while some := list(islice(remaining, _FILES_CHECKED_AT_ONCE)):
        with reader.database.transaction():
            changed = reader.changed({file.path: file.stamp for file in some})
        found += [file for file in some if file.path in changed]
    return sorted(found, key=lambda file: -file.modified)


def catch_up(
    writer: Writer, config: Config, files: Callable[[], Sequence[File]], progress: Progress, in_background: bool = False
) -> CaughtUp:
    """The writer that comes back may be a new one: SQLite's locks do not survive the fork that starts a worker.

    In the background, a monitor has live events to store too, so commits are small, with a pause after each.
    """
    try:
        writer.prices.prepare()
        jobs = list(plan(files(), Reader(writer.database), _SMALLEST_JOB if in_background else _LARGEST_JOB))
        if len(jobs) <= 1:
            events, failures = read_job(jobs[0] if jobs else [])
            writer.prices.adopt()
            if events:
                writer.write(events)
            return CaughtUp(writer, failures)

        from concurrent.futures import as_completed

        from sidemeter.ingest.workers import workers

        writer.database.close()
        progress(0)
        with workers(_WORKERS) as (pool, lock):
            with lock:  # the workers read meanwhile, and then find the prices stored
                pause = _PAUSE_S if in_background else 0
                results = [pool.submit(_work, job, writer.database.path, config, pause) for job in jobs]
                writer = writer.reopened()
                writer.prices.adopt()
            failures = {}
            for done, result in enumerate(as_completed(results), 1):
                failures |= result.result()
                if (len(jobs) - done) % _JOBS_A_CHECKPOINT == 1:  # the last comes while the last job runs
                    writer.database.checkpoint()
                progress(done / len(jobs))
        return CaughtUp(writer, failures)
    except BaseException:
        writer.database.close()
        raise


def plan(files: Sequence[File], reader: Reader, largest: int = _LARGEST_JOB) -> Iterator[Job]:
    """Few jobs, since ids fall at random and so each commit rewrites much of their indexes.

    Only one writes at a time, so the first are small, to have that start early, and so are the last.
    """
    files = unread({file.path: file for file in files}.values(), reader)
    with reader.database.transaction():
        positions = reader.positions(file.path for file in files)
    job: Job = []
    taken, wanted = 0, _SMALLEST_JOB
    left = sum(bytes_to_read(file, positions[file.path]) for file in files)
    for file in files:
        job.append((file, positions[file.path]))
        taken += bytes_to_read(file, positions[file.path])
        if taken >= wanted:
            yield job
            left -= taken
            job, taken, wanted = [], 0, max(_SMALLEST_JOB, min(largest, wanted * 5 // 4, left // 3))
    if job:
        yield job


def read_job(job: Job) -> tuple[list[Event], Failures]:
    events: list[Event] = []
    failures = {}
    for file, position in job:
        try:
            for batch in read_new(file, position):
                events += batch
        except OSError as error:
            failures[file.path] = error
    return events, failures


def _work(job: Job, store: Path, config: Config, pause: float) -> Failures:
    from sidemeter.ingest.workers import turn

    events, failures = read_job(job)
    with closing(Database(store)) as database:
        database.expect_bulk()
        Writer(database, GenaiPrices(config.prices), units.now).write(events, turn(pause))
    return failures
