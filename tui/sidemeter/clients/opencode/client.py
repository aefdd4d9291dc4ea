"""OpenCode, behind the interface of every client."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

from sidemeter.clients.base import Change, Client, Finding, Folders, Watch
from sidemeter.clients.opencode.files import OPENCODE, OpenCodeTree, data_folder, mailbox_of, plugin_file
from sidemeter.config import Receiver
from sidemeter.ingest.files import Tree
from sidemeter.ledger.remedies import Words
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.places import in_full


class OpenCode(Client):
    name, title = OPENCODE, "OpenCode"
    words = Words(compact="/compact", start_afresh="/new")
    after_setup = "It takes effect in OpenCode sessions started from now on."

    def usual_folders(self) -> Folders:
        return [data_folder()]

    def locating_variables(self) -> Mapping[str, str]:
        return {**in_full("OPENCODE_CONFIG_DIR"), "OPENCODE_DB": os.environ.get("OPENCODE_DB", "")}

    def tree(self, folder: Path) -> Tree:
        return OpenCodeTree(folder)

    def watch(self, folders: Folders) -> Watch:
        from sidemeter.clients.opencode.sessions import watch

        return watch(folders)

    async def stop(self, session: Session, rows: Sequence[Row]) -> Mapping[str, str]:
        from sidemeter.clients.opencode.stop import stop

        assert session.instance
        return await stop(session.instance, rows)

    def is_woken(self, session: Session, parent: Row, row: Row) -> bool:
        """It carries on once the last of the agents that it waits for has ended."""
        has_others = any(each.alive and each.parent == parent.key and each is not row for each in session.rows)
        return parent.detail == "task" and not has_others

    def connect(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> list[Change]:
        from sidemeter.clients.opencode.setup import connect

        return [connect(folders[0])]

    def disconnect(self, folders: Folders) -> list[Change]:
        from sidemeter.clients.opencode.setup import disconnect

        return [disconnect(folders[0])]

    def is_connected(self, folders: Folders) -> bool:
        return plugin_file().exists()

    def checks(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> Iterator[Finding]:
        from sidemeter.clients.checks import setup_findings
        from sidemeter.clients.opencode.setup import check_storage

        without = "missing or outdated, so agents cannot be stopped"
        yield from setup_findings(self.connect(folders, receiver, shell), "plugin", without, self.name)
        yield from check_storage(folders[0])

    def live_checks(self, sessions: Sequence[Session], heard: Mapping[str, int], now: int) -> Iterator[Finding]:
        yield from super().live_checks(sessions, heard, now)
        for session in sessions:
            if session.instance and session.instance.obstacle and plugin_file().exists():
                yield Finding("fault", "plugin", f"not loaded in {session.main.name}", "Restart OpenCode.")

    def tidy(self, folders: Folders, running: Set[str]) -> None:
        from sidemeter.clients.opencode.plugin_report import live_reports

        for mailbox in map(mailbox_of, folders):
            mailbox.tidy(in_use={f"{report.pid}-{report.run}" for report in live_reports(mailbox)})
