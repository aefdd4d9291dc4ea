"""Claude Code, behind the interface of every client."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from sidemeter.clients.base import Change, Client, Finding, Folders, Watch
from sidemeter.clients.claude_code.files import DEBUG_LOG, CoworkTree, FolderTree
from sidemeter.clients.claude_code.folder import Folder, own_folders
from sidemeter.config import Receiver
from sidemeter.errors import SidemeterError
from sidemeter.events import Event, Label
from sidemeter.ingest.files import Tree
from sidemeter.ledger.names import COWORK
from sidemeter.ledger.providers import provider_of
from sidemeter.ledger.remedies import Circumstances, Words
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.places import absolute
from sidemeter.request import CLAUDE_CODE, Request
from sidemeter.running import Instance

if TYPE_CHECKING:
    from sidemeter.ingest.otlp.records import Translator
    from sidemeter.ledger.advice import Advice, Evidence

_DIVERTED = "your organisation now gets the telemetry that setup turned on; `sidemeter setup` withdraws it"


class ClaudeCode(Client):
    name, title = CLAUDE_CODE, "Claude Code"
    folder_variable = "CLAUDE_CONFIG_DIR"
    words = Words(compact="/compact", start_afresh="/clear")
    after_setup = "It takes effect in Claude Code sessions started from now on."
    sends_summaries = True
    named_format = DEBUG_LOG

    def usual_folders(self) -> Folders:
        return absolute("~/.claude"), platformdirs.user_config_path("Claude", appauthor=False, roaming=True) / COWORK

    def tree(self, folder: Path) -> Tree:
        return CoworkTree(folder) if folder.name == COWORK else FolderTree(Folder(folder))

    def account_of(self, folder: Path) -> str:
        return Folder(folder).account

    def indistinguishable(self, accounts: Sequence[str], stored: Sequence[str]) -> Sequence[str]:
        """Those that keep their transcripts in the same place."""
        shared = {Folder(Path(account)).transcripts for account in accounts}
        candidates = {*stored, *map(os.path.dirname, shared)}
        return [each for each in candidates if Folder(Path(each)).transcripts in shared and each not in accounts]

    def names(self, folders: Folders) -> Sequence[Label]:
        from sidemeter.clients.claude_code.session_files import session_labels

        return session_labels(own_folders(folders))

    def translator(self) -> "Translator":
        from sidemeter.clients.claude_code.telemetry import TRANSLATOR

        return TRANSLATOR

    def watch(self, folders: Folders) -> Watch:
        from sidemeter.clients.claude_code.sessions import Sessions

        return Sessions(own_folders(folders))

    def statuses(self, folders: Folders, running: Set[str]) -> Sequence[Event]:
        from sidemeter.clients.claude_code.plugin_report import plugin_statuses

        return plugin_statuses(own_folders(folders), running)

    def obstacle(self, session: Session, row: Row) -> str:
        from sidemeter.clients.claude_code.stop import obstacle

        return obstacle(session, row)

    def obstacle_to_guards(self, session: Session, now: int) -> str:
        from sidemeter.clients.claude_code.stop import obstacle_to_guards

        return obstacle_to_guards(session, now)

    async def stop(self, session: Session, rows: Sequence[Row]) -> Mapping[str, str]:
        from sidemeter.clients.claude_code.stop import stop

        return await stop(session, rows)

    def is_woken(self, session: Session, parent: Row, row: Row) -> bool:
        from sidemeter.clients.claude_code.stop import is_woken

        return is_woken(parent, row)

    def whole_stop(self, instance: Instance) -> tuple[str, str]:
        from sidemeter.clients.claude_code.stop import whole_stop

        return whole_stop(instance)

    def connect(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> list[Change]:
        from sidemeter.clients.claude_code.setup import apply, plan_setup

        plans = {claude: plan_setup(claude, receiver, shell) for claude in own_folders(folders)}
        return [Change(plan.lines, plan.notes, partial(apply, claude, plan)) for claude, plan in plans.items()]

    def disconnect(self, folders: Folders) -> list[Change]:
        from sidemeter.clients.claude_code.setup import apply, plan_undo

        plans = {claude: plan_undo(claude) for claude in own_folders(folders)}
        return [Change(plan.lines, plan.notes, partial(apply, claude, plan)) for claude, plan in plans.items()]

    def is_connected(self, folders: Folders) -> bool:
        return any(claude.plugin.exists() for claude in own_folders(folders))

    def checks(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> Iterator[Finding]:
        from sidemeter.clients.claude_code.checks import check_client, check_plugin, check_settings

        yield check_client()
        own = own_folders(folders)
        for claude in own:
            for finding in (*check_settings(claude, receiver, shell), check_plugin(claude)):
                yield finding._replace(text=f"{claude.path}: {finding.text}") if len(own) > 1 else finding

    def live_checks(self, sessions: Sequence[Session], heard: Mapping[str, int], now: int) -> Iterator[Finding]:
        from sidemeter.clients.claude_code.checks import check_sessions, check_sources

        yield from check_sessions(sessions)
        yield from check_sources(heard, now)

    def trouble(self, folders: Folders, receiver: Receiver) -> str:
        """An organisation can deliver settings at any time."""
        from sidemeter.clients.claude_code.setup import diverted_by

        with suppress(SidemeterError):  # a file that does not parse is for doctor to explain
            if any(diverted_by(claude, receiver) for claude in own_folders(folders)):
                return _DIVERTED
        return ""

    def tidy(self, folders: Folders, running: Set[str]) -> None:
        from sidemeter.clients.claude_code.plugin_report import remove_outdated

        for claude in own_folders(folders):
            remove_outdated(claude, running)
            claude.mailbox.tidy(running)

    def remedy(self, miss: Request, circumstances: Circumstances) -> str:
        from sidemeter.clients.claude_code.remedies import remedy

        if provider_of(miss.model, miss.client) != "anthropic":
            return super().remedy(miss, circumstances)
        return remedy(miss, circumstances, self.words)

    def advise(self, evidence: "Evidence") -> "list[Advice]":
        from sidemeter.clients.claude_code.advice import advise

        return advise(evidence)
