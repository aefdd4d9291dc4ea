"""Which monitors are running on a store. Without any, telemetry is lost and no alert or guard fires."""

import os
from contextlib import suppress

import psutil

from sidemeter.store.database import Database
from sidemeter.store.reader import Reader

_TOPIC, _CLAIMS = "monitor", "claim"
_START_SLACK_S = 2


def announce(database: Database, topic: str = _TOPIC) -> None:
    """Nothing is withdrawn at the end, since a crash could not withdraw it."""
    with database.transaction(write=True):
        for pid in Reader(database).properties(float, topic):
            if not psutil.pid_exists(int(pid)):
                database.sql.execute("DELETE FROM properties WHERE topic = ? AND key = ?", (topic, pid))
        database.set_property(topic, str(os.getpid()), _started(psutil.Process()))


def running(reader: Reader, topic: str = _TOPIC) -> list[int]:
    """The process ids of those that have announced themselves under `topic`."""
    return [int(pid) for pid, started in reader.properties(float, topic).items() if _is_running(pid, started)]


def is_first(reader: Reader, topic: str) -> bool:
    """For work that just one of those under `topic` should do. The next takes over when that ends or is suspended."""
    return all(pid >= os.getpid() for pid in running(reader, topic))


def claim(database: Database, job: str, now: int, hold: int) -> bool:
    """Whether a job is this monitor's to do, which it is unless another has claimed it within `hold`."""
    with database.transaction(write=True):
        claims = Reader(database).properties(tuple[int, int], _CLAIMS)
        for key, (pid, at) in claims.items():
            if abs(now - at) >= hold:
                database.sql.execute("DELETE FROM properties WHERE topic = ? AND key = ?", (_CLAIMS, key))
            elif key == job and pid != os.getpid():
                return False
        database.set_property(_CLAIMS, job, (os.getpid(), now))
    return True


def is_any_collecting(reader: Reader) -> bool:
    return bool(running(reader))


def _is_running(pid: str, started: float) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(int(pid))
        is_same = abs(_started(process) - started) < _START_SLACK_S
        return is_same and process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)
    return False


def _started(process: psutil.Process) -> float:
    """On Linux, a start time moves with the clock, and so does the time of the boot."""
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
