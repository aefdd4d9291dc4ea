"""Which files there are to read, whose they are, and in what format."""

import glob
import os
import stat
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from sidemeter.places import Places
from sidemeter.sources.agent_files import JOURNAL, parse_journal, parse_meta, parse_workflow_outcome
from sidemeter.sources.debug_log import parse_debug_log
from sidemeter.sources.formats import Format
from sidemeter.sources.plugin_report import parse_report
from sidemeter.sources.projects import folder_slug
from sidemeter.sources.transcript import parse_transcript
from sidemeter.sources.transcript_lines import is_whole
from sidemeter.sources.transcript_replies import READER
from sidemeter.sources.typed_names import live_name

TRANSCRIPT = Format("transcript", parse_transcript, READER, is_whole=is_whole)
META = Format("transcript", parse_meta, version=1, rewritten=True)
WORKFLOW_JOURNAL = Format("transcript", parse_journal, version=1)
WORKFLOW_OUTCOME = Format("transcript", parse_workflow_outcome, version=1, rewritten=True)
DEBUG_LOG = Format("debug", parse_debug_log, version=1)
PLUGIN_REPORT = Format("plugin", parse_report, version=1, rewritten=True)

_AGENT = f"{os.sep}agent-"
_JOURNAL = os.sep + JOURNAL
_OUTCOME = f"{os.sep}workflows{os.sep}wf_"
_PROJECTS_OF_A_TASK = os.path.join(".claude", "projects", "")


class File(Struct, frozen=True, gc=False):
    path: str
    form: Format
    account: str
    size: int
    modified: int
    stamp: str


class Listing(NamedTuple):
    files: list[File]
    folders: list[str]


class _Root(NamedTuple):
    """A folder of transcripts, or of files that all have one ending and format."""

    path: str
    account: str
    ending: str = ""
    form: Format | None = None

    def format_of(self, path: str) -> Format | None:
        if self.form:
            return self.form if path.endswith(self.ending) else None
        if path.endswith(".jsonl"):
            return WORKFLOW_JOURNAL if path.endswith(_JOURNAL) else TRANSCRIPT
        if path.endswith(".meta.json"):
            return META if _AGENT in path else None
        return WORKFLOW_OUTCOME if path.endswith(".json") and _OUTCOME in path else None


class Catalogue:
    def __init__(self, places: Places, debug_files: Iterable[str] = ()) -> None:
        self._roots: list[_Root] = []
        for each in places.each():
            self._roots += [
                _Root(_as_folder(each.transcripts), each.account),
                _Root(_as_folder(each.claude / "debug"), each.account, ".txt", DEBUG_LOG),
                _Root(_as_folder(each.plugin_reports), each.account, ".json", PLUGIN_REPORT),
            ]
        self._cowork = _as_folder(places.cowork) if places.cowork else ""
        self.folders = [root.path for root in self._roots]
        """Those of the named accounts."""
        self.debug_files = {os.path.realpath(path) for path in debug_files}
        self.unreadable: dict[str, str] = {}
        """Each file or folder that could not be read at the last try, and why."""

    def cowork_folders(self) -> list[str]:
        """The transcripts' folder of each task, which lies under an organisation and an account."""
        pattern = os.path.join(glob.escape(self._cowork), "*", "*", "*", _PROJECTS_OF_A_TASK)
        return glob.glob(pattern) if self._cowork else []

    def file(self, path: str) -> File | None:
        """None for a file that is of no use, or has gone."""
        return self._described(path, self._root_of(path))

    def scan(self) -> list[File]:
        return list(self.walk())

    def walk(self) -> Iterator[File]:
        for folder in (*self.folders, *self.cowork_folders()):
            yield from self.files_under(folder)
        yield from self.named_files()

    def scan_since(self, since: int) -> list[File]:
        """All that can bear on the time since: each log written to since, and the rest of its session."""
        files = self.scan()
        if not since:
            return files
        recent = [file for file in files if file.modified >= since and file.form is not META]
        sessions = {self.session_of(file.path) for file in recent} - {""}
        sessions |= {_stem(file.path).removesuffix(".json") for file in recent if file.form is PLUGIN_REPORT}
        elsewhere = [file for file in recent if not self.session_of(file.path)]
        return elsewhere + [file for file in files if self.session_of(file.path) in sessions]

    def scan_recent(self, since: int, running: Container[str] = ()) -> list[File]:
        """A quicker scan, which passes over a session unless it is running or its main thread wrote since a time."""
        found = self.named_files()
        for root in self._roots:
            if root.form:
                found += [file for file in self.files_under(root.path) if file.modified >= since]
        tops = [root.path for root in self._roots if not root.form] + self.cowork_folders()
        for project in (folder for top in tops for folder in self.listing(top).folders):
            listing = self.listing(project)
            wanted = [file for file in listing.files if file.modified >= since or _stem(file.path) in running]
            sessions = {_stem(file.path) for file in wanted}
            found += wanted
            for folder in listing.folders:
                if _stem(folder) in sessions or _stem(folder) in running:
                    found += self.files_under(folder)
        return found

    def named_files(self) -> list[File]:
        return [file for path in self.debug_files if (file := self.file(path))]

    def files_under(self, top: str) -> Iterator[File]:
        folders = [top]
        while folders:
            listing = self.listing(folders.pop())
            yield from listing.files
            folders += listing.folders

    def listing(self, folder: str) -> Listing:
        found, root = Listing([], []), self._root_of(folder)
        # A project's folder may be a link to another disk. Deeper links could loop.
        follows_links = bool(root and root.path == folder)
        try:
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=follows_links):
                    found.folders.append(entry.path)
                elif file := self._described(entry.path, root):
                    found.files.append(file)
        except OSError as error:
            self.note_failure(folder, error)
        else:
            self.unreadable.pop(folder, None)
        return found

    def is_of_use(self, path: str) -> bool:
        return self._format(path, self._root_of(path)) is not None

    def session_of(self, path: str) -> str:
        """The session whose transcript or folder holds a path; nothing for any other path."""
        root = self._root_of(path)
        if root is None or root.form:
            return ""
        _, _, inside_project = path.removeprefix(root.path).partition(os.sep)
        return inside_project.partition(os.sep)[0].removesuffix(".jsonl")

    def unreadable_in(self, session: str, project: str) -> str:
        """Why some of a session's files cannot be read; nothing if all can."""
        for path, problem in list(self.unreadable.items()):
            root = self._root_of(path)
            inside = path.removeprefix(root.path) if root and not root.form else None
            # The folder of a project's worktree has a name that starts with the project's.
            holds_it = (
                inside is not None and os.sep not in inside and (not inside or inside.startswith(folder_slug(project)))
            )
            if holds_it or self.session_of(path) == session:
                return problem
        return ""

    def live_name(self, session: str, agent: str) -> str:
        names = (live_name(root.path, session, agent) for root in self._roots if not root.form)
        return next(filter(None, names), "")

    def note_failure(self, path: str, error: OSError) -> None:
        """Claude Code deletes old files at any moment, and that is no fault."""
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self.unreadable.pop(path, None)
        else:
            self.unreadable[path] = f"cannot read {path}: {error.strerror}"

    def _root_of(self, path: str) -> _Root | None:
        for root in self._roots:
            if path.startswith(root.path):
                return root
        task, is_in_one, _ = path.partition(_PROJECTS_OF_A_TASK)
        if self._cowork and is_in_one and task.startswith(self._cowork):
            return _Root(task + _PROJECTS_OF_A_TASK, account=self._cowork.removesuffix(os.sep))
        return None

    def _format(self, path: str, root: _Root | None) -> Format | None:
        if path in self.debug_files:
            return DEBUG_LOG
        return root.format_of(path) if root else None

    def _described(self, path: str, root: _Root | None) -> File | None:
        form = self._format(path, root)
        if form is None:
            return None
        try:
            status = os.stat(path)
        except OSError as error:
            self.note_failure(path, error)
            return None
        if not (stat.S_ISREG(status.st_mode) and (path.isascii() or _is_text(path))):
            return None
        account = root.account if root else ""
        return File(path, form, account, status.st_size, status.st_mtime_ns // 10**6, form.stamp(status))


def _as_folder(path: str | os.PathLike[str]) -> str:
    return os.path.join(os.path.realpath(path), "")


def _stem(path: str) -> str:
    return os.path.basename(path).removesuffix(".jsonl")


def _is_text(path: str) -> bool:
    """A name that is not valid text is not one that Claude Code wrote."""
    return not any("\ud800" <= character <= "\udfff" for character in path)
