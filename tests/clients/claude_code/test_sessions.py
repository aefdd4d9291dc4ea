import os
import subprocess
import sys

import psutil
import pytest

from sidemeter.events import Activity
from sidemeter.monitor.sessions import Sessions
from tests.running import register


def test_a_client_is_found_with_its_debug_file_until_it_crashes(home):
    sessions = Sessions(home.places)
    with subprocess.Popen([sys.executable, "-c", "input()", "--debug-file", "my.log"], stdin=subprocess.PIPE) as client:
        register(home, client.pid)
        [found] = sessions.changes(1)[0].running
        assert (found.session, found.files) == ("s1", (str(home.folder / "my.log"),))
        assert sessions.changes(2) == []
        client.kill()
    clients, ended = sessions.changes(3)
    assert (clients.running, ended) == ((), Activity("s1", 3, "ended", verdict=True))


def test_a_client_that_may_not_be_looked_into_is_still_seen_to_end(home, monkeypatch):
    def denied(_):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "cmdline", denied)
    sessions = Sessions(home.places)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as client:
        register(home, client.pid)
        assert [found.checked for found in sessions.changes(1)[0].running] == [False]
        client.kill()
    assert sessions.changes(2)[0].running == ()


def test_clear_ends_one_session_and_starts_another(home):
    sessions = Sessions(home.places)
    register(home, os.getpid())
    sessions.changes(1)
    register(home, os.getpid(), sessionId="s2")
    events = sessions.changes(2)
    assert ([client.session for client in events[0].running], events[-1].thread) == (["s2"], "s1")


def test_a_pid_that_passed_to_a_later_process_is_not_the_client(home):
    register(home, os.getpid(), startedAt=1_700_000_000_000)
    assert Sessions(home.places).changes(1)[0].running == ()


def test_a_client_in_a_container_cannot_be_checked(home):
    register(home, os.getpid(), pidDomain="linux:abc:pid:[1]")
    assert [client.checked for client in Sessions(home.places).changes(1)[0].running] == [False]


def test_a_file_in_the_middle_of_a_rewrite_ends_nothing(home):
    sessions, path = Sessions(home.places), register(home, os.getpid())
    sessions.changes(1)
    path.write_text("")
    assert sessions.changes(2) == []


@pytest.mark.parametrize("system", ["plan9", "win32:elsewhere", f"linux:{'f' * 32}:{{}}"])
def test_a_client_on_another_system_is_unchecked_and_not_ended(home, system):
    namespace = os.readlink("/proc/self/ns/pid") if sys.platform == "linux" else "pid:[1]"
    register(home, 2**22 + 1, pidDomain=system.format(namespace))
    assert [client.checked for client in Sessions(home.places).changes(1)[0].running] == [False]
