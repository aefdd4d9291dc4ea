"""A store that the release of format 2 wrote opens whole."""

import json
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from tests.home import SIDEMETER
from tests.store.released import TYPED, lay_out_files, open_released
from tests.terminal import Terminal
from tests.wire import SESSION, T0, reply, write

WHOLE = "report --by day"


@pytest.fixture
def printed(home):
    lay_out_files(home)
    return open_released(home)


def as_released(new, old):
    """Without the fields that have been added since."""
    if isinstance(old, dict):
        return {key: as_released(new.get(key), value) for key, value in old.items()}
    return [as_released(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def without_wording(printed):
    """Remedies and advice are sentences, and not part of what was stored."""
    if isinstance(printed, dict):
        sentences = ("remedy", "setting", "side_effect")
        return {key: without_wording(value) for key, value in printed.items() if key not in sentences}
    return list(map(without_wording, printed)) if isinstance(printed, list) else printed


def assert_same_figures(home, printed):
    assert as_released(home.json(*WHOLE.split()), printed[WHOLE]) == printed[WHOLE]


def dump(home):
    with closing(sqlite3.connect(home.places.store)) as store:
        return store.execute("PRAGMA user_version").fetchone(), list(store.iterdump())


def test_with_the_transcripts_gone_every_command_prints_what_it_did(home, printed):
    shutil.rmtree(home.claude.path)
    text = json.dumps(printed).replace(f"{TYPED} (Branch 2)", "session 11111111").replace(TYPED, "/subtask")
    text = text.replace("5.615422", "5.448396")  # the saving on Sonnet is net of an agent that ran on Haiku
    for asked, old in json.loads(text.replace("check-password-hunter3-", "")).items():
        old = without_wording(old)
        assert as_released(home.json(*asked.split()), old) == old, asked
    with closing(Database(home.places.store)) as database:
        reader = Reader(database)
        assert [limit.percent for limit in reader.limits(T0)] == [62]
        assert [alert.thread for alert in reader.newest_alerts(0, 9) if alert.kind == "miss"] == ["a9"]
        assert reader.skipped_lines() == 1


def test_transcripts_that_remain_add_their_dimensions_and_double_nothing(home, printed):
    assert_same_figures(home, printed)
    assert home.json("report", "--branch", "main", "--session", SESSION)["total"]["requests"] == 3
    assert home.json("report", "--agent-type", "general")["total"]["summaries"] > 0
    with home.serving():
        assert {home.post(body)[0] for body in lay_out_files(home)} == {200}
    assert_same_figures(home, printed)


@pytest.mark.parametrize("files_are_gone", [False, True])
def test_a_stored_name_that_repeats_a_prompt_is_erased_without_a_trace(home, printed, files_are_gone):
    if files_are_gone:
        shutil.rmtree(home.claude.path)
    assert b"hunter3" in home.places.store.read_bytes()
    rows = home.json("report", "--by", "agent", "--session", SESSION)["rows"]
    assert {row["key"]: row["name"] for row in rows if row["requests"]} == {
        SESSION: "session 11111111",
        "a0123456789abcdef": "/subtask",
    }
    assert [path.name for path in home.places.data.glob("*.db*") if b"hunter3" in path.read_bytes()] == []


def test_a_crash_leaves_the_old_store_whole(home, printed):
    script = """import os
from sidemeter.cli import main
from sidemeter.commands import shell
from sidemeter.store import database
database._BULK_CACHE_KIB = 1
shell.show_progress = lambda _, share: share == 1 and os._exit(9)
main(["report"])"""
    before = dump(home)
    assert subprocess.run([sys.executable, "-c", script], env=home.env).returncode == 9
    assert dump(home) == before
    assert_same_figures(home, printed)


def test_a_full_disk_leaves_the_old_store_whole(home, printed):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 * 1024,) * 2)

    before = dump(home)
    done = subprocess.run([SIDEMETER, "report"], env=home.env, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, "may be full" in done.stderr, dump(home)) == (1, True, before)
    assert_same_figures(home, printed)


def test_a_damaged_old_store_is_named_and_left_as_it_is(home, printed):
    with closing(sqlite3.connect(home.places.store, isolation_level=None)) as store:
        store.execute("UPDATE runs SET body = x'0900000001ff' WHERE id = (SELECT max(id) FROM runs)")
    before = dump(home)
    assert "corrupt" in home.run("report").stderr
    assert dump(home) == before


def test_a_released_monitor_that_is_still_running_can_write_to_no_table(home, printed):
    with closing(sqlite3.connect(home.places.store, isolation_level=None)) as monitor:
        tables = [name for (name,) in monitor.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {table: [None] * len(monitor.execute(f"SELECT * FROM {table}").description) for table in tables}
        home.total()
        for table, row in rows.items():
            with pytest.raises(sqlite3.OperationalError, match=r"no such table|columns but"):
                monitor.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def test_several_first_opens_at_once_migrate_it_once(home, printed):
    runs = [subprocess.Popen([SIDEMETER, "report", "--json"], env=home.env, stdout=subprocess.PIPE) for _ in range(4)]
    outputs = [json.loads(run.communicate()[0]) for run in runs]
    assert [as_released(output, printed[WHOLE]) for output in outputs] == [printed[WHOLE]] * 4


def test_it_shows_its_progress(home, printed):
    with Terminal([SIDEMETER, "report"], home.env) as terminal:
        terminal.wait_for("Upgrading the store")


def test_transcripts_that_were_copied_elsewhere_before_the_upgrade_add_their_dimensions(home, printed):
    shutil.copytree(home.claude.path, home.folder / "new", copy_function=shutil.copy)
    shutil.rmtree(home.claude.path)
    home.env["CLAUDE_CONFIG_DIR"] = str(home.folder / "new")
    assert home.json("report", "--branch", "main", "--session", SESSION)["total"]["requests"] == 3
    assert home.json("report", "--account", "all")["total"]["cost_usd"] == printed[WHOLE]["total"]["cost_usd"]


def test_history_on_another_disk_belongs_to_the_folder_that_links_to_it(home, printed):
    (linking := home.folder / "linking").mkdir()
    (linking / "projects").symlink_to(home.claude.path / "projects")
    rows = home.json("report", "--by", "account", CLAUDE_CONFIG_DIR=str(linking))["rows"]
    assert {row["key"] for row in rows} == {str(linking), ""}


def test_unitemised_spend_gains_its_branch_and_a_reused_message_id_erases_nothing(home, printed):
    assert home.json("report", "--model", "unitemised", "--session", SESSION, "--branch", "main")["rows"]
    before = home.total()["requests"]
    write(home.places, reply("no request id", 500, requestId=None, sessionId="s3"), session="s3")
    assert home.total()["requests"] == before + 1
