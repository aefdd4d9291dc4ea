"""Which files there are to read, and in what format."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sidemeter.events import Event, Position
from sidemeter.places import Places
from sidemeter.sources.debug_log import parse_debug_log
from sidemeter.sources.plugin_report import parse_report
from sidemeter.sources.tailer import Format, read_new, stamp_of
from sidemeter.sources.transcript import parse_meta, parse_transcript
from sidemeter.sources.transcript_lines import is_whole

TRANSCRIPT = Format("transcript", parse_transcript, is_whole=is_whole)
META = Format("transcript", parse_meta, rewritten=True)
DEBUG_LOG = Format("debug", parse_debug_log)
PLUGIN_REPORT = Format("plugin", parse_report, rewritten=True)


class File(NamedTuple):
    path: str
    form: Format
    status: os.stat_result

    @property
    def stamp(self) -> str:
        return stamp_of(self.status)

    @property
    def modified(self) -> int:
        return self.status.st_mtime_ns // 10**6


class Catalogue:
    def __init__(self, places: Places, debug_files: Iterable[str] = ()) -> None:
        self._projects, self._debug, self._reports = self.folders = [
            os.path.realpath(folder) + os.sep
            for folder in (places.claude / "projects", places.claude / "debug", places.plugin_reports)
        ]
        self.debug_files = {os.path.realpath(path) for path in debug_files}

    def file(self, path: str) -> File | None:
        """None for a file that is of no use, or has gone."""
        if (form := self._format(path)) and _is_storable(path):
            with suppress(OSError):
                status = os.stat(path)
                return File(path, form, status) if stat.S_ISREG(status.st_mode) else None
        return None

    def scan(self) -> list[File]:
        found = [file for folder in self.folders for file in self.files_under(folder)]
        return found + [file for path in self.debug_files if (file := self.file(path))]

    def scan_recent(self, since: int) -> list[File]:
        """A quicker scan, which passes over the agents of sessions that have been quiet since a time."""
        found = [*self.files_under(self._debug), *self.files_under(self._reports)]
        for project in _entries(self._projects):
            for entry in _entries(project.path):
                if entry.name.endswith(".jsonl") and (file := self.file(entry.path)) and file.modified >= since:
                    found += [file, *self.files_under(file.path.removesuffix(".jsonl"))]
        return [file for file in found if file.modified >= since]

    def files_under(self, folder: str) -> Iterator[File]:
        for entry in _entries(folder):
            # A project's folder may be a link to another disk. Deeper links could loop.
            if entry.is_dir(follow_symlinks=folder == self._projects):
                yield from self.files_under(entry.path)
            elif file := self.file(entry.path):
                yield file

    def _format(self, path: str) -> Format | None:
        if path.startswith(self._projects):
            if path.endswith(".jsonl"):
                return TRANSCRIPT
            return META if path.endswith(".meta.json") and f"{os.sep}agent-" in path else None
        if path in self.debug_files or (path.startswith(self._debug) and path.endswith(".txt")):
            return DEBUG_LOG
        return PLUGIN_REPORT if path.startswith(self._reports) and path.endswith(".json") else None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_storable(path: str) -> bool:
    """A name that is not valid text is not one that Claude Code wrote."""
    return path.isascii() or not any("\ud800" <= character <= "\udfff" for character in path)


def read_file(position: Position, form: Format) -> Iterator[list[Event]]:
    """Claude Code deletes old files at any moment, and that is no fault."""
    with suppress(FileNotFoundError):
        yield from read_new(position, form)
