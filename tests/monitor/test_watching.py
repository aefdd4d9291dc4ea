"""Files are followed whatever becomes of the system's change events."""

import asyncio
import os
import resource
import shutil
import subprocess
import time

import psutil
import pytest

from sidemeter.ingest import change_events, poller
from sidemeter.units import now
from tests.home import wait_until
from tests.running import register
from tests.staging import until
from tests.wire import SESSION, append, reply, write

NO_SLOTS = ["unshare", "-U", "-r", "sh", "-c", 'echo 0 >/proc/sys/user/max_inotify_watches && exec "$@"', "sh"]


def can_run(prefix):
    return shutil.which(prefix[0]) and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0


@pytest.fixture
def no_events(monkeypatch):
    async def silent(*_, stop_event, **__):
        await stop_event.wait()
        yield set()

    monkeypatch.setattr(change_events, "awatch", silent)


@pytest.mark.skipif(not can_run(NO_SLOTS), reason="needs a user namespace")
def test_with_no_watch_slots_everything_is_read_and_that_is_said(home, books):
    write(home.places, reply("0", base=now()))
    with home.serving(prefix=NO_SLOTS):
        wait_until(lambda: "no watch slots" in home.log())
        for number in range(1, 6):
            write(home.places, reply(str(number), base=now()), agent=f"a{number % 2}")
        wait_until(lambda: books.total()["requests"] == 6)


def test_an_unreadable_folder_is_named_and_the_rest_are_followed(home, books):
    closed = append(home.claude.path / "projects/-a-closed/s.jsonl", reply("hidden", base=now())).parent
    write(home.places, reply("0", base=now()))
    closed.chmod(0)
    with home.serving(prefix=home.unprivileged):
        wait_until(lambda: f"cannot read {closed}" in home.log())
        write(home.places, reply("1", base=now()))
        wait_until(lambda: books.total()["requests"] == 2)
        report, doctor = (home.run(command, prefix=home.unprivileged) for command in ("report", "doctor"))
        closed.chmod(0o700)
        wait_until(lambda: books.total()["requests"] == 3)
    assert f"cannot read {closed}" in report.stderr
    assert f"✗ files        cannot read {closed}" in doctor.stdout


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs prlimit")
def test_a_moment_with_no_descriptors_loses_nothing_and_ends_no_session(home, books):
    register(home, os.getpid(), sessionId=SESSION)
    write(home.places, reply("0", base=now()))
    with home.serving() as monitor:
        wait_until(lambda: books.total()["requests"] == 1)
        process = psutil.Process(monitor.pid)
        limits = process.rlimit(resource.RLIMIT_NOFILE)
        process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        write(home.places, reply("1", base=now()), agent="a1")
        wait_until(lambda: "Too many open files" in home.log())
        time.sleep(1.1)
        process.rlimit(resource.RLIMIT_NOFILE, limits)
        wait_until(lambda: books.total()["requests"] == 2)
    assert books.reader.threads.get([SESSION])[SESSION].verdict is None


async def test_a_project_that_is_linked_in_later_is_followed(home, start):
    write(home.places, reply("0", base=now()))
    monitor = await start()
    elsewhere = append(home.folder / "disk/shop/s.jsonl", reply("1", base=now()))
    (home.claude.path / "projects/linked").symlink_to(elsewhere.parent)
    await until(lambda: monitor.latest.recent.requests == 2)
    append(elsewhere, reply("2", base=now()))
    await until(lambda: monitor.latest.recent.requests == 3)


async def test_with_no_events_appends_within_one_second_are_all_read(home, start, no_events):
    monitor = await start()
    for number in range(30):
        path = write(home.places, reply(str(number), base=now()), agent=f"a{number // 10}")
        os.utime(path, (int(time.time()),) * 2)  # as on a file system that keeps whole seconds
        await asyncio.sleep(0.05)
    await until(lambda: monitor.latest.recent.requests == 30)


async def test_with_no_events_a_long_quiet_agent_that_wakes_is_read(home, start, no_events, monkeypatch):
    monkeypatch.setattr(poller, "_RELISTED_AFTER", 500)
    write(home.places, reply("old"), agent="a1")
    for path in (home.claude.path / "projects").rglob("*"):
        os.utime(path, (1, 1))
    register(home, os.getpid(), sessionId=SESSION)
    monitor = await start()
    write(home.places, reply("new", base=now()), agent="a1")
    await until(lambda: monitor.latest.recent.requests == 1)
