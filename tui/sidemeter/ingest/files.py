"""Which files there are to read, whose they are, and in what format."""

import os
import stat
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from sidemeter.ingest.formats import Format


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


class Tree:
    """The files of one client in one data folder. Each client says how its own are laid out."""

    def __init__(self, account: str, watched: Iterable[str | os.PathLike[str]], loose: Iterable[str] = ()) -> None:
        self.account = account
        self.watched = tuple(map(as_folder, watched))
        """The folders in which changes are listened for."""
        self._loose = list(loose)

    def format_of(self, path: str) -> Format | None:
        """Of a path that it holds."""
        raise NotImplementedError

    def holds(self, path: str) -> bool:
        return path.startswith(self.watched) or path in self._loose

    def tops(self) -> Sequence[str]:
        """The folders that are read, with all below them."""
        return self.watched

    def follows_links_in(self, folder: str) -> bool:
        """A folder at the top may be a link to another disk. Deeper links could loop."""
        return folder in self.watched

    def loose_files(self) -> Sequence[str]:
        """Those outside its folders. They are checked each second, and bear on any time."""
        return self._loose

    def session_of(self, path: str) -> str:
        """The session that a file or a whole folder belongs to; nothing for any other path."""
        return ""

    def bearing_on(self, since: int, files: Sequence[File]) -> list[File]:
        """Of its files, all that are needed for the time since."""
        return [file for file in files if file.modified >= since]

    def scan_recent(self, catalogue: "Catalogue", since: int, running: Container[str]) -> list[File]:
        """Those of the sessions that wrote since a time. Any that are `running` and name no files need theirs too."""
        files = [file for top in self.tops() for file in catalogue.files_under(top)]
        return self.bearing_on(since, files)

    def hides(self, path: str, session: str, project: str) -> bool:
        """Whether some of what a session does is unknown while a path cannot be read."""
        return self.session_of(path) == session

    def live_name(self, session: str, agent: str) -> str:
        """A name that is shown while an agent runs, and never stored."""
        return ""


class Catalogue:
    def __init__(self, trees: Sequence[Tree], named: Iterable[str] = (), named_format: Format | None = None) -> None:
        """A `named` file that no tree has a format for is of `named_format`."""
        self._trees, self._named_format = trees, named_format
        self.watched = [folder for tree in trees for folder in tree.watched]
        self.named = {os.path.realpath(path) for path in named}
        """Files that the user or a running client pointed to. They are checked each second, however old."""
        self.unreadable: dict[str, str] = {}
        """Each file or folder that could not be read at the last try, and why."""

    def tops(self) -> list[str]:
        return [top for tree in self._trees for top in tree.tops()]

    def file(self, path: str) -> File | None:
        """None for a file that is of no use, or has gone."""
        return self._described(path, self._tree_of(path))

    def scan(self) -> list[File]:
        return list(self.walk())

    def walk(self) -> Iterator[File]:
        for top in self.tops():
            yield from self.files_under(top)
        yield from self.single_files()

    def scan_since(self, since: int) -> list[File]:
        """All that can bear on the time since."""
        if not since:
            return self.scan()
        found = self.single_files()
        for tree in self._trees:
            found += tree.bearing_on(since, [file for top in tree.tops() for file in self.files_under(top)])
        return found

    def scan_recent(self, since: int, running: Container[str] = ()) -> list[File]:
        """A quicker scan, which may pass over a session unless it is running or its main thread wrote since a time."""
        return self.single_files() + [file for tree in self._trees for file in tree.scan_recent(self, since, running)]

    def single_files(self) -> list[File]:
        paths = {*self.named, *(path for tree in self._trees for path in tree.loose_files())}
        return [file for path in paths if (file := self.file(path))]

    def files_under(self, top: str) -> Iterator[File]:
        folders = [top]
        while folders:
            listing = self.listing(folders.pop())
            yield from listing.files
            folders += listing.folders

    def listing(self, folder: str) -> Listing:
        found, tree = Listing([], []), self._tree_of(folder)
        follows_links = bool(tree and tree.follows_links_in(folder))
        try:
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=follows_links):
                    found.folders.append(entry.path)
                elif file := self._described(entry.path, tree):
                    found.files.append(file)
        except OSError as error:
            self.note_failure(folder, error)
        else:
            self.unreadable.pop(folder, None)
        return found

    def is_of_use(self, path: str) -> bool:
        return self._format(path, self._tree_of(path)) is not None

    def session_of(self, path: str) -> str:
        tree = self._tree_of(path)
        return tree.session_of(path) if tree else ""

    def unreadable_in(self, session: str, project: str, account: str) -> str:
        """Why some of a session's files cannot be read; nothing if all can."""
        for path, problem in list(self.unreadable.items()):
            tree = self._tree_of(path)
            if tree and account in ("", tree.account) and tree.hides(path, session, project):
                return problem
        return ""

    def live_name(self, session: str, agent: str) -> str:
        return next(filter(None, (tree.live_name(session, agent) for tree in self._trees)), "")

    def note_failure(self, path: str, error: OSError) -> None:
        """A client deletes old files at any moment, and that is no fault."""
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self.unreadable.pop(path, None)
        else:
            self.unreadable[path] = f"cannot read {path}: {error.strerror}"

    def _tree_of(self, path: str) -> Tree | None:
        return next((tree for tree in self._trees if tree.holds(path)), None)

    def _format(self, path: str, tree: Tree | None) -> Format | None:
        form = tree.format_of(path) if tree else None
        return self._named_format if form is None and path in self.named else form

    def _described(self, path: str, tree: Tree | None) -> File | None:
        form = self._format(path, tree)
        if form is None:
            return None
        try:
            status = os.stat(path)
            modified, stamp = form.measure(path, status)
        except OSError as error:
            self.note_failure(path, error)
            return None
        if not (stat.S_ISREG(status.st_mode) and (path.isascii() or _is_text(path))):
            return None
        return File(path, form, tree.account if tree else "", status.st_size, modified, stamp)


def modified_at(path: str) -> int:
    """Zero for what cannot be reached. Listing or reading it names the cause."""
    try:
        return os.stat(path).st_mtime_ns // 10**6
    except OSError:
        return 0


def as_folder(path: str | os.PathLike[str]) -> str:
    return os.path.join(os.path.realpath(path), "")


def _is_text(path: str) -> bool:
    """A name that is not valid text is not one that a client wrote."""
    return not any("\ud800" <= character <= "\udfff" for character in path)
