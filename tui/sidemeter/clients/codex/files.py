"""The files of a Codex folder: a rollout for each thread, in a folder for each day, and an index of titles."""

import os
import re
from pathlib import Path

from sidemeter.ingest.files import Tree
from sidemeter.ingest.formats import Format

CODEX = "codex"

ROLLOUT = Format(CODEX, "transcript", f"{__package__}.rollout:parse_rollout", version=1)
COMPRESSED = ROLLOUT._replace(reader=f"{__package__}.rollout:parse_compressed", shape="document")
TITLES = ROLLOUT._replace(reader=f"{__package__}.titles:parse_titles")

_THREAD = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_YEAR_OR_MONTH = re.compile(r"sessions[/\\]\d{4}(?:[/\\]\d\d)?$")
_DAY = re.compile(r"\d{4}[/\\]\d\d[/\\]\d\d$")


def thread_in(path: str) -> str:
    """By a rollout's name or a lock's."""
    found = _THREAD.search(os.path.basename(path))
    return found[0] if found else ""


class CodexTree(Tree):
    def __init__(self, folder: Path) -> None:
        account = os.path.realpath(folder)
        self._titles = os.path.join(account, "session_index.jsonl")
        super().__init__(account, [folder / "sessions", folder / "archived_sessions"], loose=[self._titles])

    def format_of(self, path: str) -> Format | None:
        if path.endswith(".jsonl"):
            return TITLES if path == self._titles else ROLLOUT
        return COMPRESSED if path.endswith(".jsonl.zst") else None

    def follows_links_in(self, folder: str) -> bool:
        """A year or a month may have been moved to another disk."""
        return folder in self.watched or bool(_YEAR_OR_MONTH.search(folder))

    def session_of(self, path: str) -> str:
        """A path names only a thread. A day's folder stands for its sessions, so that an old one is not polled."""
        day = _DAY.search(path)
        return day[0] if day else thread_in(path)

    def hides(self, path: str, session: str, project: str) -> bool:
        """Any rollout may be of one of its agents."""
        return path != self._titles and not path.endswith(".zst")
