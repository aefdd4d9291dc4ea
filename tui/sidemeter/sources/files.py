"""Which files there are to read, and in what format."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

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

_AGENT = f"{os.sep}agent-"


class File(Struct, frozen=True, gc=False):
    path: str
    form: Format
    size: int
    modified: int
    stamp: str


class Catalogue:
    def __init__(self, places: Places, debug_files: Iterable[str] = ()) -> None:
        self._projects, self._debug, self._reports = self.folders = [
            os.path.realpath(folder) + os.sep
            for folder in (places.claude / "projects", places.claude / "debug", places.plugin_reports)
        ]
        self.debug_files = {os.path.realpath(path) for path in debug_files}

    def file(self, path: str) -> File | None:
        """None for a file that is of no use, or has gone."""
        return _described(path, form) if (form := self._format(path)) else None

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

    def files_under(self, top: str) -> list[File]:
        found, folders = [], [top]
        for folder in folders:
            # A project's folder may be a link to another disk. Deeper links could loop.
            follow = folder == self._projects
            for entry in _entries(folder):
                if entry.is_dir(follow_symlinks=follow):
                    folders.append(entry.path)
                elif (form := self._format(entry.path)) and (file := _described(entry.path, form)):
                    found.append(file)
        return found

    def _format(self, path: str) -> Format | None:
        if path.startswith(self._projects):
            if path.endswith(".jsonl"):
                return TRANSCRIPT
            return META if path.endswith(".meta.json") and _AGENT in path else None
        if path in self.debug_files or (path.startswith(self._debug) and path.endswith(".txt")):
            return DEBUG_LOG
        return PLUGIN_REPORT if path.startswith(self._reports) and path.endswith(".json") else None


def _described(path: str, form: Format) -> File | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if stat.S_ISREG(status.st_mode) and (path.isascii() or _is_text(path)):
        return File(path, form, status.st_size, status.st_mtime_ns // 10**6, stamp_of(status))
    return None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_text(path: str) -> bool:
    """A name that is not valid text is not one that Claude Code wrote."""
    return not any("\ud800" <= character <= "\udfff" for character in path)


def read_file(position: Position, form: Format) -> Iterator[list[Event]]:
    """Claude Code deletes old files at any moment, and that is no fault."""
    with suppress(FileNotFoundError):
        yield from read_new(position, form)
