"""What the first line of a rollout says, for a thread whose file is not the one being read."""

import glob
import os
from contextlib import suppress

from sidemeter import units
from sidemeter.clients.codex.lines import Line, SessionMeta, time_in
from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import clean

_LONGEST_FIRST_LINE = 2**22
_DEEPEST_NESTING = 20


def folder_of_day(home: str, at: int) -> str:
    return os.path.join(home, "sessions", *f"{units.local(at):%Y %m %d}".split())


def find_rollout(home: str, thread: str) -> str:
    """It lies in the folder of the day on which its id was made, until it is archived."""
    folders = folder_of_day(home, min(time_in(thread), units.now())), os.path.join(home, "archived_sessions")
    patterns = (os.path.join(glob.escape(folder), f"*{glob.escape(thread)}*.jsonl") for folder in folders)
    return next((max(found) for pattern in patterns if (found := glob.glob(pattern))), "")


def read_meta(path: str) -> SessionMeta | None:
    with suppress(OSError, *UNREADABLE), open(path, "rb") as file:
        return decode_json(memoryview(decode_json(file.readline(_LONGEST_FIRST_LINE), Line).payload), SessionMeta)
    return None


def session_of(home: str, meta: SessionMeta) -> str:
    """Older clients name only a thread's parent, which may be an agent too."""
    for _ in range(_DEEPEST_NESTING):
        if meta.session_id or not meta.parent:
            break
        meta = read_meta(find_rollout(home, meta.parent)) or SessionMeta(meta.parent)
    return clean(meta.session_id or meta.id)
