"""The chat files of a Gemini CLI folder: `tmp/PROJECT/chats/session-….jsonl`, and `SESSION/AGENT.jsonl` beside it."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from sidemeter.ingest.files import File, Tree
from sidemeter.ingest.formats import Format

GEMINI = "gemini"
CANNOT_BE_STOPPED = "Gemini CLI has no way to be stopped from outside; press Esc there, which cancels all its agents"

CHAT = Format(GEMINI, "transcript", f"{__package__}.chat:parse_chat", version=1)
OLD_CHAT = CHAT._replace(reader=f"{__package__}.chat:parse_old_chat", shape="document")

CHATS = f"{os.sep}chats{os.sep}"
_ID_IN_A_NAME = 8


class GeminiTree(Tree):
    def __init__(self, folder: Path) -> None:
        super().__init__(os.path.realpath(folder), [folder / "tmp"])

    def tops(self) -> Sequence[str]:
        """A project's folder has much else in it."""
        return glob.glob(os.path.join(glob.escape(self.watched[0]), "*", "chats", ""))

    def format_of(self, path: str) -> Format | None:
        if not self._in_chats(path):
            return None
        if path.endswith(".jsonl"):
            return CHAT
        return OLD_CHAT if path.endswith(".json") else None

    def session_of(self, path: str) -> str:
        """The start of its id, which is all that the name of its own file has."""
        name = self._in_chats(path).partition(os.sep)[0].partition(".")[0]
        return name[-_ID_IN_A_NAME:] if name.startswith("session-") else name[:_ID_IN_A_NAME]

    def bearing_on(self, since: int, files: Sequence[File]) -> list[File]:
        """A session's own file is not written while its agents run."""
        sessions = {self.session_of(file.path) for file in files if file.modified >= since}
        return [file for file in files if self.session_of(file.path) in sessions]

    def hides(self, path: str, session: str, project: str) -> bool:
        return session.startswith(self.session_of(path))

    def _in_chats(self, path: str) -> str:
        project, _, inside = path.removeprefix(self.watched[0]).partition(CHATS)
        return "" if os.sep in project else inside


def main_files(chats: str, session: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(chats), f"session-*-{glob.escape(session[:_ID_IN_A_NAME])}.jsonl"))
