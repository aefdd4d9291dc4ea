"""A home with a store that the release of format 2 wrote, and the figures that it gave.

To write them again: `python -m tests.store.released PATH_TO_THAT_RELEASES_SIDEMETER`.
"""

import json
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import tests.home
from sidemeter.units import now
from tests.home import Home, wait_until
from tests.wire import SESSION, T0, append, cost_state, logs, prompt, record, reply, usage, write

ARCHIVE = Path(__file__).with_name("format-2.tar.xz")
TYPED = "check password hunter3"
SPLITS = ("agent", "session", "source", "model", "project", "day", "week", "month")
ASKED = [
    *(f"report --by {by}" for by in SPLITS),
    "misses",
    "advice --since 2026-01",
    "context 2e140fb3",
    "context 1111",
]
_HOME = "/released"


def lay_out_files(home):
    """Returns the telemetry that goes with them. The compacted session has none, and so has unitemised spend."""
    home.configure("[prices.house-model]\ninput = 3\noutput = 15\ncache_read = 0.3")
    home.unpack("compact-358")
    bodies = [body for name in ("fleet-309", "expiry-358") for body in home.unpack(name)[0]]
    passes = [usage(1000, 0, type="message"), usage(1_000_000, 0, type="advisor_message", model="claude-fable-5")]
    write(
        home.places,
        {"type": "custom-title", "customTitle": f"{TYPED} (Branch 2)"},
        prompt(0, turnOrigin="scheduled"),
        reply("advised", 1, usage(1000, 0, iterations=passes), gitBranch="main"),
        reply("no request id", 2, requestId=None, gitBranch="main"),
        reply("no price", 4, model="mystery", gitBranch="main"),
        "not JSON",
        cost_state(12),
    )
    write(home.places, reply("named price", 3, model="house-model", sessionId="s2"), session="s2")
    meta = {"task": TYPED, "isFork": True, "name": "check-password-hunter3"}
    write(home.places, reply("typed", 5), agent="acheck-password-hunter3-0123456789abcdef", **meta)
    return [*bodies, logs(*(record(str(n), T0 + n, **{"session.id": "telemetry only"}) for n in range(3)))]


def open_released(home):
    """Returns what each command printed."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(home.places.data, filter="data")
    _move(home.places.store, _HOME, str(home.folder))
    return json.loads((home.places.data / "printed.json").read_text())


def _move(store, old, new):
    with closing(sqlite3.connect(store, isolation_level=None)) as database:
        query = "UPDATE positions SET path = replace(path, ?1, ?2), body = CAST(replace(body, ?1, ?2) AS BLOB)"
        database.execute(query, (old, new))
        database.execute("VACUUM")


def _write(released):
    tests.home.SIDEMETER = released
    home = Home(tempfile.mkdtemp())
    bodies = lay_out_files(home)
    limits = [{"kind": "five_hour", "percentUsed": 62}]
    report = {"session": SESSION, "run": "r", "at": now(), "usage": {"at": now(), "cost": 12, "startedAt": T0}}
    report["usage"]["limits"] = limits
    report["context"] = {"categories": [{"name": "Skills", "tokens": 500}], "files": []}
    append(home.claude.mailbox.reports / f"{SESSION}.json", report)
    with home.serving():
        assert {home.post(body)[0] for body in bodies} == {200}
        missed = {"cache_creation_tokens": 200_000, "agent_id": "a9", "query_source": "agent:x"}
        for name in ("cold", "missed"):
            home.post(logs(record(name, **missed, **{"session.id": "telemetry only"})))
        wait_until(lambda: "missed the cache" in home.log())
    (home.places.data / "printed.json").write_text(json.dumps({asked: home.json(*asked.split()) for asked in ASKED}))
    _move(home.places.store, str(home.folder), _HOME)
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in ("sidemeter.db", "printed.json"):
            archive.add(home.places.data / name, name)
    shutil.rmtree(home.folder)


if __name__ == "__main__":
    _write(sys.argv[1])
