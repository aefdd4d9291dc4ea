"""Gemini CLI, behind the interface of every client."""

from pathlib import Path
from typing import TYPE_CHECKING

from sidemeter.clients.base import Folders, Watch
from sidemeter.clients.gemini.files import CANNOT_BE_STOPPED, GEMINI, GeminiTree
from sidemeter.clients.telemetry_client import TelemetryClient
from sidemeter.ingest.files import Tree
from sidemeter.ledger.remedies import Words
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.places import absolute

if TYPE_CHECKING:
    from sidemeter.clients.telemetry_setting import TelemetrySetting
    from sidemeter.ingest.otlp.records import Translator


class Gemini(TelemetryClient):
    name, title = GEMINI, "Gemini CLI"
    folder_variable = "GEMINI_CLI_HOME"
    words = Words(compact="/compress", start_afresh="/clear")
    hidden_requests = "routing and compaction"
    after_setup = "It takes effect in Gemini CLI sessions started from now on."

    def usual_folders(self) -> Folders:
        return [absolute("~/.gemini")]

    def named_folders(self) -> Folders:
        """Its variable stands for the home folder."""
        return [home / ".gemini" for home in super().named_folders()]

    def tree(self, folder: Path) -> Tree:
        return GeminiTree(folder)

    def translator(self) -> "Translator":
        from sidemeter.clients.gemini.telemetry import TRANSLATOR

        return TRANSLATOR

    def watch(self, folders: Folders) -> Watch:
        from sidemeter.clients.gemini.sessions import Sessions

        return Sessions(folders)

    def obstacle(self, session: Session, row: Row) -> str:
        return CANNOT_BE_STOPPED

    def setting(self, folder: Path) -> "TelemetrySetting":
        from sidemeter.clients.gemini.setup import GeminiTelemetry

        return GeminiTelemetry(folder)
