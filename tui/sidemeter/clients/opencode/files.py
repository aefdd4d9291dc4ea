"""Where OpenCode keeps its databases and its plugins. It follows the XDG variables on every system."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sidemeter.clients.mailbox import Mailbox
from sidemeter.ingest.files import Tree
from sidemeter.ingest.formats import Format
from sidemeter.places import absolute, xdg_config_folder

OPENCODE = "opencode"

DATABASE = Format(OPENCODE, "transcript", f"{__package__}.messages:parse_database", version=1, shape="database")


def data_folder() -> Path:
    return absolute(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / OPENCODE


def plugin_file() -> Path:
    usual = xdg_config_folder() / OPENCODE
    return absolute(os.environ.get("OPENCODE_CONFIG_DIR") or usual) / "plugins" / "sidemeter.js"


def mailbox_of(folder: Path) -> Mailbox:
    return Mailbox(folder / "sidemeter")


class OpenCodeTree(Tree):
    """Nothing is listened to, since the folder also holds snapshots of whole projects."""

    def __init__(self, folder: Path) -> None:
        super().__init__(os.path.realpath(folder), watched=())
        named = os.environ.get("OPENCODE_DB") if folder == data_folder() else None
        self._named = [os.path.join(self.account, named)] if named else []

    def holds(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return path in self._named or (folder == self.account and name.startswith(OPENCODE) and name.endswith(".db"))

    def loose_files(self) -> Sequence[str]:
        """Each release channel has a database of its own."""
        with suppress(OSError):
            return [*self._named, *filter(self.holds, (entry.path for entry in list(os.scandir(self.account))))]
        return self._named

    def format_of(self, path: str) -> Format:
        return DATABASE

    def hides(self, path: str, session: str, project: str) -> bool:
        return True
