"""Which Gemini CLI sessions are open. No file says, so each process is paired with a chat of its folder."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sidemeter import units
from sidemeter.clients import processes
from sidemeter.clients.base import Look
from sidemeter.clients.gemini.files import CANNOT_BE_STOPPED, GEMINI, GeminiTree
from sidemeter.clients.gemini.lines import Line
from sidemeter.clients.gemini.projects import root_of
from sidemeter.clients.processes import LOOK_GOOD_FOR, SEEMS_OPEN_FOR, Candidate, Found, Pairing
from sidemeter.ingest.files import modified_at
from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import clean
from sidemeter.units import millis

_PROGRAM = re.compile(r"(?:^|/)gemini(?:\.js)?$|/gemini-cli/.*index\.js$")
_LONGEST_HEADING = 2**16


class Sessions:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._trees, self._pairing = [GeminiTree(folder) for folder in folders], Pairing()
        self._last: tuple[object, Look] = None, Look()

    def look(self) -> Look:
        """The chats are listed when a process comes or goes, and now and then while any runs."""
        found, now = processes.without_launchers(processes.running(_PROGRAM)), units.now()
        occasion = [(each.process.pid, each.is_suspended, now // LOOK_GOOD_FOR) for each in found]
        if occasion != self._last[0]:
            self._last = occasion, self._look_afresh(found, now)
        return self._last[1]

    def _look_afresh(self, found: Sequence[Found], now: int) -> Look:
        since = min([now - SEEMS_OPEN_FOR, *(each.started for each in found)])
        chats = {
            chat.session: (chat, path, tree.account)
            for tree in self._trees
            for top in tree.tops()
            for chat, path in _written_since(tree, top, since)
        }
        running = []
        for session, owner in self._pairing.pair([chat for chat, _, _ in chats.values()], found).items():
            _, path, folder = chats[session]
            running.append(replace(owner.running(session, GEMINI, folder, CANNOT_BE_STOPPED), files=(path,)))
        return Look(sorted(running, key=lambda each: each.session), listed=chats.keys())


def _written_since(tree: GeminiTree, chats: str, since: int) -> Iterator[tuple[Candidate, str]]:
    """A session counts as written when one of its agents is."""
    written: dict[str, int] = {}
    paths = glob.glob(os.path.join(glob.escape(chats), "session-*.jsonl"))
    for path in (*paths, *glob.glob(os.path.join(glob.escape(chats), "*", "*.jsonl"))):
        start = tree.session_of(path)
        written[start] = max(written.get(start, 0), modified_at(path))
    for path in paths:
        if (at := written.get(tree.session_of(path), 0)) >= since:
            with suppress(OSError, *UNREADABLE), open(path, "rb") as file:
                heading = decode_json(file.readline(_LONGEST_HEADING), Line)
                created = millis(heading.start_time) if heading.start_time else at
                yield Candidate(clean(heading.session_id), root_of(chats), created, at), path
