"""Which OpenCode sessions are open. The plugin says; without it, each process is paired with one of its folder."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sidemeter import units
from sidemeter.clients.base import Look
from sidemeter.clients.opencode.database import opened, root_of, sessions
from sidemeter.clients.opencode.files import DATABASE, OPENCODE, OpenCodeTree, mailbox_of
from sidemeter.clients.opencode.plugin_report import Report, live_reports, running_processes
from sidemeter.clients.opencode.rows import Message
from sidemeter.clients.processes import SEEMS_OPEN_FOR, Candidate, Found, Homes, Pairing
from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import clean
from sidemeter.running import Instance

_SERVING = {"serve", "web", "acp"}
_WITHOUT_PLUGIN = (
    "its OpenCode runs without the sidemeter plugin. Run `sidemeter setup opencode` and restart OpenCode; "
    "for now, press Esc twice there"
)


def watch(folders: Sequence[Path]) -> Homes:
    return Homes(running_processes, (_Home(folder).look for folder in folders))


class _Home:
    def __init__(self, folder: Path) -> None:
        self._folder, self._tree, self._pairing = folder, OpenCodeTree(folder), Pairing()
        self._candidates: dict[str, tuple[object, list[Candidate]]] = {}
        """By database, with what shows whether they still hold."""

    def look(self, found: list[Found]) -> Look:
        candidates = [each for path in self._tree.loose_files() for each in self._lately_written(path, found)]
        reports = live_reports(mailbox_of(self._folder), found)
        by_pid, running = {each.process.pid: each for each in found}, {}
        for report in sorted(reports, key=lambda report: report.at):
            own = sorted(
                (each for each in candidates if each.session in report.sessions), key=lambda each: -each.written
            )
            for each in own:
                if each is own[0] or each.is_busy:
                    running[each.session] = self._with_plugin(each.session, by_pid[report.pid], report)
        unknown = [each for each in candidates if not any(each.session in report.sessions for report in reports)]
        others = [each for each in found if all(report.pid != each.process.pid for report in reports)]
        servers = [each for each in others if not _SERVING.isdisjoint(each.arguments)]
        for session, owner in self._pairing.pair(unknown, others, servers).items():
            running[session] = owner.running(session, OPENCODE, str(self._folder), _WITHOUT_PLUGIN)
        return Look(list(running.values()), {each.session for each in candidates})

    def _with_plugin(self, session: str, owner: Found, report: Report) -> Instance:
        instance = owner.running(session, OPENCODE, str(self._folder), obstacle="")
        return replace(instance, asking=frozenset(map(clean, report.asking)), is_interruptible=True)

    def _lately_written(self, path: str, found: Sequence[Found]) -> list[Candidate]:
        """A database that cannot be read is named by its reader, and its sessions stay as they were."""
        was, candidates = self._candidates.get(path, (None, []))
        with suppress(OSError):
            modified, stamp = DATABASE.measure(path, os.stat(path))
            since = min([units.now() - SEEMS_OPEN_FOR, *(each.started for each in found)])
            if (occasion := (stamp, [each.process.pid for each in found])) != was:
                candidates = _roots_written_since(path, since) if modified >= since else []
                self._candidates[path] = occasion, candidates
        return candidates


def _roots_written_since(path: str, since: int) -> list[Candidate]:
    with opened(path) as database:
        family, written = sessions(database, (), since), dict[str, int]()
        for session in family.values():
            root = root_of(session, family).id
            written[root] = max(written.get(root, 0), session.time_updated)
        busy = {root_of(each, family).id for each in family.values() if _is_busy(database, each.id)}
    return [
        Candidate(clean(key), family[key].directory, family[key].time_created, at, key in busy)
        for key, at in written.items()
    ]


def _is_busy(database: sqlite3.Connection, session: str) -> bool:
    query = "SELECT CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created DESC LIMIT 1"
    for (data,) in database.execute(query, (session,)):
        with suppress(*UNREADABLE, TypeError):
            message = decode_json(data, Message)
            return message.role == "user" or message.is_open or message.finish == "tool-calls"
    return False
