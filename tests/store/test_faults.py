"""Nothing acknowledged is lost, nothing is doubled, and a store that cannot be used is left as it is."""

import http.client
import json
import random
import resource
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import grpc
import psutil
import pytest

from sidemeter.errors import StoreError
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from tests.home import SIDEMETER, wait_until
from tests.ingest.test_receiver import export
from tests.wire import logs, protobuf, record, reply, write


def stored_requests(home):
    with closing(Database(home.places.store)) as database:
        return len(list(Reader(database).requests.select("counted")))


def assert_sound(home):
    with closing(sqlite3.connect(home.places.store)) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert stored_requests(home) == home.total()["requests"]


def test_kill_9_during_ingest(home):
    chance, acknowledged = random.Random(1), 0

    def batch(number):
        return logs(*(record(f"{number}-{n}") for n in range(50)))

    for _ in range(4):
        with home.serving() as server:
            assert home.post(batch(0))[0] == 200
            threading.Timer(chance.uniform(0.02, 0.4), server.kill).start()
            with suppress(OSError, http.client.HTTPException):
                while home.post(batch(acknowledged))[0] == 200:  # the one in flight is sent again next time
                    acknowledged += 1
        assert home.total()["requests"] in (50 * acknowledged, 50 * (acknowledged + 1))
    assert_sound(home)


def test_kill_9_during_import(home):
    command = [sys.executable, "-m", "tests.bench.corpus", home.claude.path, "--requests=18000"]
    truth, chance = json.loads(subprocess.check_output(command))["total"], random.Random(2)
    for _ in range(5):
        with psutil.Popen([SIDEMETER, "report"], env=home.env, stdout=subprocess.DEVNULL) as importer:
            time.sleep(chance.uniform(0.1, 0.9))
            with suppress(psutil.NoSuchProcess):
                helpers = importer.children()
                importer.kill()
        wait_until(lambda helpers=helpers: all(has_ended(helper) for helper in helpers))
    total = home.total()
    assert (total["requests"], total["output_tokens"]) == (truth["requests"], truth["output"])
    assert total["cost_usd"] == pytest.approx(truth["cost"], abs=1e-4)
    assert total["cache_misses"] == truth["planted_miss_ttl"] + truth["planted_miss_prefix"]
    assert_sound(home)


@pytest.mark.skipif(sys.platform != "linux", reason="the fault reaches the workers by fork")
@pytest.mark.parametrize("victim", ["worker", "parent"])
def test_an_import_that_is_cut_short_ends_at_once_and_the_next_completes_it(home, victim):
    for session in range(8):
        lines = (reply(f"{session}-{n}", n, sessionId=f"s{session}") for n in range(20))
        write(home.places, *lines, session=f"s{session}")
    script = f"""import os, signal, sys, time
from sidemeter.cli import main
from sidemeter.ingest import catch_up
from sidemeter.store.writer import Writer

def write(*_):
    os.kill(*((os.getpid(), signal.SIGKILL) if {victim == "worker"} else (os.getppid(), signal.SIGINT)))
    time.sleep(600)

catch_up._SMALLEST_JOB, Writer.write = 1, write
sys.exit(main(["report"]))"""
    done = subprocess.run([sys.executable, "-c", script], env=home.env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "was ended" in done.stderr) == ((1, True) if victim == "worker" else (130, False))
    assert home.total()["requests"] == 160


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs a limit that can be set on another process")
def test_a_full_disk_is_retryable_and_loses_nothing(home):
    with home.serving() as server:
        assert home.post(logs(record("a")))[0] == 200
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        write(home.places, reply("from a file"))
        status, answer, headers = home.post(logs(record("b")))
        assert (status, headers["Retry-After"], b"may be full" in answer) == (503, "1", True)
        assert export(home, protobuf(logs(record("b")))) == grpc.StatusCode.UNAVAILABLE
        wait_until(lambda: "may be full" in home.log())
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert home.post(logs(record("b")))[0] == 200
        wait_until(lambda: stored_requests(home) == 3)
    assert_sound(home)


def test_a_locked_store_is_retryable(home):
    with home.serving(), closing(sqlite3.connect(home.places.store, isolation_level=None)) as other:
        assert home.post(logs(record("a")))[0] == 200
        other.execute("BEGIN IMMEDIATE")
        status, answer, _ = home.post(logs(record("b")))
        assert (status, b"locked" in answer) == (503, True)
        other.execute("ROLLBACK")
        assert home.post(logs(record("b")))[0] == 200
    assert home.total()["requests"] == 2


@pytest.mark.parametrize(
    ("pragma", "reason"), [("query_only = 1", "read-only"), ("max_page_count = 1", "the disk is full")]
)
def test_a_failed_write_names_its_cause_and_changes_nothing(books, pragma, reason):
    books.send(record("a"))
    books.writer.database.sql.execute(f"PRAGMA {pragma}")
    with pytest.raises(StoreError, match=reason):
        books.send(*(record(str(n)) for n in range(500)))
    assert books.total()["requests"] == 1


def scramble(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xa5" * (len(data) - 4096))


def alter(statement):
    def run(path):
        with closing(sqlite3.connect(path)) as store:
            store.execute(statement)
            store.commit()

    return run


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.write_bytes(b"not a database at all, " * 50), "corrupt"),
        (scramble, "corrupt"),
        (alter("PRAGMA user_version = 99"), "upgrade sidemeter"),
        (alter("PRAGMA user_version = 1"), "move it aside"),
        (alter("PRAGMA application_id = 7"), "another program's"),
    ],
)
@pytest.mark.parametrize("command", ["report", "serve", "status"])
def test_a_store_that_cannot_be_used_is_named_and_never_overwritten(home, damage, reason, command):
    write(home.places, reply("a"))
    home.total()
    damage(home.places.store)
    before, done = home.places.store.read_bytes(), home.run(command)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert reason in done.stderr
    assert str(home.places.store) in done.stderr
    assert home.places.store.read_bytes() == before


@pytest.mark.parametrize("column", ["threads SET doing", "requests SET last_pass"])
@pytest.mark.parametrize("value", ["'{'", "'[7]'", "x'ff00'"])
def test_a_damaged_row_is_named(home, column, value):
    write(home.places, reply("a"))
    home.total()
    alter(f"UPDATE {column} = {value}")(home.places.store)
    assert "corrupt" in home.run("context").stderr


def test_the_store_is_owner_only_and_in_wal_mode(home):
    with home.serving(umask=0):
        home.post(logs(record("a")))
        modes = {
            path.name: stat.S_IMODE(path.stat().st_mode) for path in (home.places.data, *home.places.data.iterdir())
        }
    assert modes == {"sidemeter": 0o700, **{f"sidemeter.db{ending}": 0o600 for ending in ("", "-wal", "-shm")}}


def test_first_runs_at_the_same_moment_agree(home):
    write(home.places, *(reply(str(n), n) for n in range(50)))
    runs = [subprocess.Popen([SIDEMETER, "report", "--json"], env=home.env, stdout=subprocess.PIPE) for _ in range(4)]
    assert [json.loads(run.communicate()[0])["total"]["requests"] for run in runs] == [50] * 4
