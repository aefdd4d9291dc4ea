"""What is where in a Claude Code folder."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sidemeter.clients.mailbox import Mailbox
from sidemeter.ledger.names import COWORK


class Folder(NamedTuple):
    path: Path

    @property
    def account(self) -> str:
        """Cowork's tasks are all one account, since the folders below it are named after account ids."""
        above, cowork, _ = os.path.realpath(self.path).partition(COWORK)
        return above + cowork

    @property
    def transcripts(self) -> str:
        """Where they really are. The folder may be a link to another disk, or to another account's."""
        return os.path.realpath(self.path / "projects")

    @property
    def settings(self) -> Path:
        return self.path / "settings.json"

    @property
    def plugin(self) -> Path:
        return self.path / "skills" / "sidemeter"

    @property
    def mailbox(self) -> Mailbox:
        """The plugin finds it relative to itself."""
        return Mailbox(self.path / "sidemeter")


def own_folders(paths: Iterable[Path]) -> list[Folder]:
    """Without the desktop app's, which only holds others."""
    return [Folder(path) for path in paths if path.name != COWORK]
