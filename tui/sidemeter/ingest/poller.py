"""Finds changed files by asking the disk, cheaply enough to do each second.

Change events only hasten things. macOS sends none for a file that is held open, network mounts and WSL send none at
all, and Linux can run out of watch slots.
"""

from collections.abc import Container, Iterable, Set
from typing import NamedTuple

from sidemeter import units
from sidemeter.ingest.files import Catalogue, File, modified_at
from sidemeter.units import MINUTE, SECOND

LIVE_FOR = 15 * MINUTE
"""A file is checked each time for this long after it last changed."""
_RELISTED_AFTER = 30 * SECOND
"""An append does not change a file's folder, so a quiet file that wakes is found by listing that again."""
_TOPS_SEARCHED_EVERY = 5 * SECOND
_COARSEST_CLOCK = 3 * SECOND
"""A folder can change twice within one tick of its file system's clock."""


class _Folder(NamedTuple):
    modified: int
    listed_at: int
    folders: list[str]


class Poller:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._live: dict[str, str] = {}
        """The files that changed lately, and the session of each."""
        self._folders: dict[str, _Folder] = {}
        self._tops: list[str] = []
        self._tops_found_at = 0
        self._running: Set[str] = set()

    def keep_checking(self, files: Iterable[File]) -> None:
        since = units.now() - LIVE_FOR
        self._live |= {file.path: self._catalogue.session_of(file.path) for file in files if file.modified >= since}

    def candidates(self, running: Set[str]) -> list[File]:
        """The files that may have changed: the live ones, the unreadable ones, and those in folders that changed."""
        catalogue = self._catalogue
        if not running <= self._running:  # an old session that is resumed has a folder that was passed over
            self._folders = {}
        self._running = running
        found = {file.path: file for file in catalogue.single_files()}
        found |= {path: file for path in {*self._live, *catalogue.unreadable} if (file := catalogue.file(path))}
        self._live = {}
        self.keep_checking(found.values())
        for path in list(catalogue.unreadable):
            if not catalogue.is_of_use(path):  # a folder
                found |= {file.path: file for file in catalogue.files_under(path)}
        listed = self._in_changed_folders(running)
        self.keep_checking(listed)
        return list((found | {file.path: file for file in listed}).values())

    def _in_changed_folders(self, running: Container[str]) -> list[File]:
        catalogue, now = self._catalogue, units.now()
        live_sessions = set(self._live.values())
        found: list[File] = []
        known, self._folders = self._folders, {}
        if not 0 <= now - self._tops_found_at < _TOPS_SEARCHED_EVERY:
            self._tops, self._tops_found_at = catalogue.tops(), now
        folders = list(self._tops)
        for path in folders:
            modified, folder = modified_at(path), known.get(path)
            if folder is None or _is_outdated(folder, modified, now):
                listing = catalogue.listing(path)
                recent = [file for file in listing.files if now - file.modified < LIVE_FOR]
                found += recent if folder and folder.modified == modified else listing.files
                live_sessions |= {catalogue.session_of(file.path) for file in recent}
                wanted = [
                    each
                    for each in listing.folders
                    if catalogue.session_of(path) or self._may_change(each, live_sessions, running, now)
                ]
                folder = _Folder(modified, now, wanted)
            self._folders[path] = folder
            folders += folder.folders
        return found

    def _may_change(self, folder: str, live_sessions: set[str], running: Container[str], now: int) -> bool:
        """The folders of sessions long over are most of a history, and are passed over."""
        session = self._catalogue.session_of(folder)
        return not session or session in live_sessions or session in running or now - modified_at(folder) < LIVE_FOR


def _is_outdated(folder: _Folder, modified: int, now: int) -> bool:
    if modified != folder.modified or abs(folder.listed_at - modified) < _COARSEST_CLOCK:
        return True
    return not 0 <= now - folder.listed_at < _RELISTED_AFTER
