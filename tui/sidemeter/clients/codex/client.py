"""Codex CLI, behind the interface of every client."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sidemeter.clients.base import Folders, Watch
from sidemeter.clients.codex.files import CODEX, CodexTree
from sidemeter.clients.telemetry_client import TelemetryClient
from sidemeter.ingest.files import Tree
from sidemeter.ledger.remedies import Words
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.places import absolute

if TYPE_CHECKING:
    from sidemeter.clients.telemetry_setting import TelemetrySetting
    from sidemeter.ingest.otlp.records import Translator


class Codex(TelemetryClient):
    name, title = CODEX, "Codex"
    folder_variable = "CODEX_HOME"
    words = Words(compact="/compact", start_afresh="/new")
    hidden_requests = "titles and memories"
    after_setup = "Codex takes it up after `codex app-server daemon restart`, which interrupts running agents."

    def usual_folders(self) -> Folders:
        return [absolute("~/.codex")]

    def tree(self, folder: Path) -> Tree:
        return CodexTree(folder)

    def translator(self) -> "Translator":
        from sidemeter.clients.codex.telemetry import TRANSLATOR

        return TRANSLATOR

    def watch(self, folders: Folders) -> Watch:
        from sidemeter.clients.codex.sessions import watch

        return watch(folders)

    async def stop(self, session: Session, rows: Sequence[Row]) -> Mapping[str, str]:
        from sidemeter.clients.codex.stop import stop

        assert session.instance
        return await stop(session.instance.folder, rows)

    def setting(self, folder: Path) -> "TelemetrySetting":
        from sidemeter.clients.codex.setup import CodexTelemetry

        return CodexTelemetry(folder)
