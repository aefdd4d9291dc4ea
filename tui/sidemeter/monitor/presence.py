"""Whether any monitor is running on a store. Without one, telemetry is lost and no alert or guard fires."""

import os
from contextlib import suppress

import psutil

from sidemeter.store.database import Database
from sidemeter.store.reader import Reader

_TOPIC = "monitor"
_START_SLACK_S = 2


def announce(database: Database) -> None:
    """Nothing is withdrawn at the end, since a crash could not withdraw it."""
    with database.transaction(write=True):
        for pid in Reader(database).properties(float, _TOPIC):
            if not psutil.pid_exists(int(pid)):
                database.sql.execute("DELETE FROM properties WHERE topic = ? AND key = ?", (_TOPIC, pid))
        database.set_property(_TOPIC, str(os.getpid()), _started(psutil.Process()))


def is_any_collecting(reader: Reader) -> bool:
    return any(_is_running(pid, started) for pid, started in reader.properties(float, _TOPIC).items())


def _is_running(pid: str, started: float) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(int(pid))
        is_same = abs(_started(process) - started) < _START_SLACK_S
        return is_same and process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)
    return False


def _started(process: psutil.Process) -> float:
    """On Linux, a start time moves with the clock, and so does the time of the boot."""
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
