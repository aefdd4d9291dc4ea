"""Which files there are to read, and in what format."""

import os
import re
import stat
from collections.abc import Container, Iterable
from typing import NamedTuple

from msgspec import Struct

from sidemeter.places import Places
from sidemeter.sources.agent_files import JOURNAL, parse_journal, parse_meta, parse_workflow_outcome
from sidemeter.sources.debug_log import parse_debug_log
from sidemeter.sources.plugin_report import parse_report
from sidemeter.sources.tailer import Format, stamp_of
from sidemeter.sources.transcript import parse_transcript
from sidemeter.sources.transcript_lines import is_whole
from sidemeter.sources.typed_names import live_name

TRANSCRIPT = Format("transcript", parse_transcript, is_whole=is_whole, version=1)
META = Format("transcript", parse_meta, rewritten=True, version=1)
WORKFLOW_JOURNAL = Format("transcript", parse_journal, version=1)
WORKFLOW_OUTCOME = Format("transcript", parse_workflow_outcome, rewritten=True)
DEBUG_LOG = Format("debug", parse_debug_log)
PLUGIN_REPORT = Format("plugin", parse_report, rewritten=True, version=1)

_AGENT = f"{os.sep}agent-"
_JOURNAL = os.sep + JOURNAL
_OUTCOME = f"{os.sep}workflows{os.sep}wf_"


class File(Struct, frozen=True, gc=False):
    path: str
    form: Format
    size: int
    modified: int
    stamp: str


class Listing(NamedTuple):
    files: list[File]
    folders: list[str]


class Catalogue:
    def __init__(self, places: Places, debug_files: Iterable[str] = ()) -> None:
        self.projects, self._debug, self._reports = self.folders = [
            os.path.realpath(folder) + os.sep
            for folder in (places.claude / "projects", places.claude / "debug", places.plugin_reports)
        ]
        self.debug_files = {os.path.realpath(path) for path in debug_files}
        self.unreadable: dict[str, str] = {}
        """Each file or folder that could not be read at the last try, and why."""

    def file(self, path: str) -> File | None:
        """None for a file that is of no use, or has gone."""
        form = self._format(path)
        if form is None:
            return None
        try:
            status = os.stat(path)
        except OSError as error:
            self.note_failure(path, error)
            return None
        if stat.S_ISREG(status.st_mode) and (path.isascii() or _is_text(path)):
            return File(path, form, status.st_size, status.st_mtime_ns // 10**6, stamp_of(status, form))
        return None

    def scan(self) -> list[File]:
        found = [file for folder in self.folders for file in self.files_under(folder)]
        return found + self.named_files()

    def scan_recent(self, since: int, running: Container[str] = ()) -> list[File]:
        """A quicker scan: the sessions that are running or were written to since a time, with all their agents."""
        logs = (*self.files_under(self._debug), *self.files_under(self._reports))
        found = [file for file in logs if file.modified >= since]
        for project in self.listing(self.projects).folders:
            listing = self.listing(project)
            recent = {file.path.removesuffix(".jsonl") for file in listing.files if file.modified >= since}
            found += [file for file in listing.files if file.modified >= since or self.session_of(file.path) in running]
            for folder in listing.folders:
                if folder in recent or os.path.basename(folder) in running:
                    found += self.files_under(folder)
        return found + self.named_files()

    def named_files(self) -> list[File]:
        return [file for path in self.debug_files if (file := self.file(path))]

    def files_under(self, top: str) -> list[File]:
        found, folders = [], [top]
        for folder in folders:
            listing = self.listing(folder)
            found += listing.files
            folders += listing.folders
        return found

    def listing(self, folder: str) -> Listing:
        found = Listing([], [])
        try:
            for entry in list(os.scandir(folder)):
                # A project's folder may be a link to another disk. Deeper links could loop.
                if entry.is_dir(follow_symlinks=folder == self.projects):
                    found.folders.append(entry.path)
                elif file := self.file(entry.path):
                    found.files.append(file)
        except OSError as error:
            self.note_failure(folder, error)
        else:
            self.unreadable.pop(folder, None)
        return found

    def is_of_use(self, path: str) -> bool:
        return self._format(path) is not None

    def session_of(self, path: str) -> str:
        """The session whose transcript or folder holds a path; nothing for any other path."""
        if not path.startswith(self.projects):
            return ""
        _, _, inside_project = path.removeprefix(self.projects).partition(os.sep)
        return inside_project.partition(os.sep)[0].removesuffix(".jsonl")

    def unreadable_in(self, session: str, project: str) -> str:
        """Why some of a session's files cannot be read; nothing if all can."""
        project_folder = self.projects + re.sub(r"[^A-Za-z0-9]", "-", project)
        for path, problem in list(self.unreadable.items()):
            if path in (self.projects, project_folder) or self.session_of(path) == session:
                return problem
        return ""

    def live_name(self, session: str, agent: str) -> str:
        return live_name(self.projects, session, agent)

    def note_failure(self, path: str, error: OSError) -> None:
        """Claude Code deletes old files at any moment, and that is no fault."""
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self.unreadable.pop(path, None)
        else:
            self.unreadable[path] = f"cannot read {path}: {error.strerror}"

    def _format(self, path: str) -> Format | None:
        if path.startswith(self.projects):
            if path.endswith(".jsonl"):
                return WORKFLOW_JOURNAL if path.endswith(_JOURNAL) else TRANSCRIPT
            if path.endswith(".meta.json"):
                return META if _AGENT in path else None
            return WORKFLOW_OUTCOME if path.endswith(".json") and _OUTCOME in path else None
        if path in self.debug_files or (path.startswith(self._debug) and path.endswith(".txt")):
            return DEBUG_LOG
        return PLUGIN_REPORT if path.startswith(self._reports) and path.endswith(".json") else None


def _is_text(path: str) -> bool:
    """A name that is not valid text is not one that Claude Code wrote."""
    return not any("\ud800" <= character <= "\udfff" for character in path)
