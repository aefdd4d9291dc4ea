"""What sidemeter needs of a coding agent.

A client must say where its files are, how they are read, and which sessions are open. The rest is optional. Its
methods import what they need when they are called, so that a client that is absent costs nothing.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from sidemeter.config import Receiver
from sidemeter.events import Event, Label
from sidemeter.ingest.files import Tree
from sidemeter.ingest.formats import Format
from sidemeter.ledger import remedies
from sidemeter.ledger.remedies import Circumstances, Words
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.places import folders_in, in_full
from sidemeter.request import Request
from sidemeter.running import Instance

if TYPE_CHECKING:
    from sidemeter.ingest.otlp.records import Translator
    from sidemeter.ledger.advice import Advice, Evidence

Folders = Sequence[Path]


class Look(NamedTuple):
    """One look at a client's sessions."""

    running: Sequence[Instance] = ()
    listed: Set[str] = frozenset()
    """Sessions that may seem to be open. Each that is not running has ended."""
    news: Sequence[Event] = ()
    """What else was learnt of them."""


class Watch(Protocol):
    def look(self) -> Look:
        """It is called each second, so it must be cheap while nothing changes."""


class Change(NamedTuple):
    """What setup, or its undoing, would do to one folder."""

    lines: Sequence[str] = ()
    """Empty if nothing."""
    notes: Sequence[str] = ()
    apply: Callable[[], None] = lambda: None


class Finding(NamedTuple):
    level: Literal["ok", "note", "fault"]
    topic: str
    text: str
    remedy: str = ""


class Client:
    name: str
    """As in `--client`."""
    title: str
    words: Words
    after_setup = ""
    sends_summaries = False
    folder_variable = ""
    """The environment variable that names its folders."""
    named_format: Format | None = None
    """Of a file that the user names on the command line."""

    # Its files

    def usual_folders(self) -> Folders:
        raise NotImplementedError

    def named_folders(self) -> Folders:
        """By its own variable. They take the place of the usual ones, and its figures then cover no others."""
        return folders_in(self.folder_variable) if self.folder_variable else ()

    def locating_variables(self) -> Mapping[str, str]:
        """Those that say where its files are, with values that hold from any working folder."""
        return in_full(self.folder_variable) if self.folder_variable else {}

    def tree(self, folder: Path) -> Tree:
        raise NotImplementedError

    def account_of(self, folder: Path) -> str:
        return os.path.realpath(folder)

    def indistinguishable(self, accounts: Sequence[str], stored: Sequence[str]) -> Sequence[str]:
        """Other accounts whose files cannot be told from those of these."""
        return ()

    def names(self, folders: Folders) -> Sequence[Label]:
        """Labels that are in none of the files that are read."""
        return ()

    def translator(self) -> "Translator | None":
        return None

    # Its sessions

    def watch(self, folders: Folders) -> Watch:
        raise NotImplementedError

    def statuses(self, folders: Folders, running: Set[str]) -> Sequence[Event]:
        """What its files say that is never stored, and that each new process must therefore read again."""
        return ()

    # Stopping

    def obstacle(self, session: Session, row: Row) -> str:
        """Why a running row cannot be stopped; nothing if it can."""
        return session.instance.obstacle if session.instance else "its process cannot be found from here"

    def obstacle_to_guards(self, session: Session, now: int) -> str:
        return self.obstacle(session, session.main)

    async def stop(self, session: Session, rows: Sequence[Row]) -> Mapping[str, str]:
        """Why each row that is not confirmed to have stopped is not. None of them has an obstacle."""
        raise NotImplementedError

    def is_woken(self, session: Session, parent: Row, row: Row) -> bool:
        """Whether a parent makes a request because its agent is stopped."""
        return False

    def whole_stop(self, instance: Instance) -> tuple[str, str]:
        """For a session whose process stops whole: what to call it, and what then happens."""
        return "session", ""

    # Setup and checks

    def connect(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> list[Change]:
        return []

    def disconnect(self, folders: Folders) -> list[Change]:
        return []

    def is_connected(self, folders: Folders) -> bool:
        """Whether setup has been run. It is asked often."""
        return True

    def checks(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> Iterator[Finding]:
        return iter(())

    def live_checks(self, sessions: Sequence[Session], heard: Mapping[str, int], now: int) -> Iterator[Finding]:
        """`heard` has the time of the last event from each of its sources."""
        from sidemeter.clients.checks import last_heard

        yield last_heard(heard.get("transcript"), now, "files", f"Start {self.title}.")

    def trouble(self, folders: Folders, receiver: Receiver) -> str:
        """Something about its settings that a running monitor must tell of at once."""
        return ""

    def tidy(self, folders: Folders, running: Set[str]) -> None:
        """Remove what sidemeter left in its folders and no longer needs."""

    # Advice

    def remedy(self, miss: Request, circumstances: Circumstances) -> str:
        return remedies.remedy(miss, circumstances, self.words)

    def advise(self, evidence: "Evidence") -> "list[Advice]":
        """Beyond what suits any client."""
        return []
