"""Several Claude Code folders at once."""

import json
import os

import pytest

from sidemeter.units import DAY, now
from tests.home import wait_until
from tests.wire import SESSION, append, cost_state, logs, record, reply, usage, write


@pytest.mark.parametrize("named_in", ["variable", "config"])
def test_every_folder_is_watched_live(home, books, named_in):
    other = home.with_claude(home.folder / "other")
    if named_in == "variable":
        home.env["CLAUDE_CONFIG_DIR"] += ",~/other"
    else:
        home.configure(f"claude_folders = {json.dumps(['~/other'])}")
    with home.serving():
        write(home.places, reply("a", base=now()))
        write(other, reply("b", base=now(), sessionId="s2"), session="s2")
        wait_until(lambda: {row["name"] for row in books.rows("account").values()} == {"claude", "other"})
    assert home.total()["requests"] == 2


def test_telemetry_counts_for_its_sessions_folder_or_else_for_every_folder(home):
    other = home.with_claude(home.folder / "other")
    write(other, reply("b", sessionId="s2"), session="s2")
    with home.serving():
        home.post(logs(record("a"), record("title", query_source="title", **{"session.id": "s2"})))
    assert home.json("report", CLAUDE_CONFIG_DIR=str(other.folders["claude-code"][0]))["total"]["requests"] == 3
    assert home.total()["requests"] == 1


def test_a_folder_that_was_moved_keeps_its_history(home):
    write(home.places, reply("a"))
    home.total()
    moved = home.claude.path.rename(home.folder / "moved")
    assert home.json("report", CLAUDE_CONFIG_DIR=str(moved))["total"]["requests"] == 1
    assert home.json("report", "--account", "moved")["total"]["requests"] == 1


def aged(path, days):
    os.utime(path, ((now() - days * DAY) / 1000,) * 2)


def test_a_first_report_on_recent_days_reads_only_what_can_matter(home, books):
    long_ago = now() - 9 * DAY
    aged(write(home.places, reply("old", base=long_ago, sessionId="old"), session="old"), 9)
    aged(write(home.places, reply("a", 0, usage(0, 50_000), base=long_ago), agent="a1"), 9)
    aged(write(home.places, reply("c", base=long_ago), agent="a2", session="old", task="Its meta file is new"), 9)
    write(home.places, reply("b", 0, usage(0, 50_000), base=now()), cost_state(2.5, started=long_ago))
    assert home.json("report", "--since", "3d")["total"]["cost_usd"] == 1.5
    assert list(books.rows("session")) == [SESSION]
    assert home.total()["requests"] == 4


def test_a_recent_fork_brings_in_its_old_parent(home):
    long_ago = now() - 9 * DAY
    first = reply("a", 0, usage(0, 50_000), base=long_ago, session_id=SESSION)
    aged(write(home.places, first, cost_state(1.25, started=long_ago)), 8)
    own = reply("b", 0, usage(0, 50_000), base=now(), sessionId="fork", session_id="fork")
    path = write(home.places, first | {"sessionId": "fork"}, own, session="fork")
    append(path, cost_state(2.35, started=long_ago))
    assert home.json("report", "--since", "3d")["total"]["cost_usd"] == 1.1


def test_a_recent_fork_is_judged_and_timed_as_if_its_old_parent_had_been_read_first(home):
    long_ago = now() - 9 * DAY
    first = reply("a", 0, usage(write=100_000), base=long_ago, session_id=SESSION)
    aged(write(home.places, first), 8)
    own = reply("b", 0, usage(write=101_000), base=now(), sessionId="fork", session_id="fork")
    write(home.places, first | {"sessionId": "fork"}, own, session="fork")
    [fork] = home.json("report", "--by", "session", "--since", "3d")["rows"]
    assert (fork["cache_misses"], fork["duration_seconds"]) == (0, 0)


@pytest.mark.parametrize("asked", ["--project shop", "--project /home/dev/shop", "--branch main", "--session old"])
def test_a_filter_on_recent_days_can_name_what_has_not_been_read_yet(home, asked):
    old = reply("a", base=now() - 9 * DAY, sessionId="old", gitBranch="main")
    aged(write(home.places, old, session="old"), 9)
    new = reply("b", base=now(), sessionId="older", gitBranch="main-fix", cwd="/home/dev/shop-admin")
    write(home.places, new, session="older")
    assert home.json("report", "--since", "3d", *asked.split())["rows"] == []


@pytest.mark.parametrize("order", [("claude", "work"), ("work", "claude"), ("work", "play")])
def test_folders_that_share_their_transcripts_each_cover_them(home, order):
    write(home.places, reply("a"))
    for name in ("work", "play"):
        (home.folder / name).mkdir()
        (home.folder / name / "projects").symlink_to(home.claude.path / "projects")
    for name in order:
        assert home.json("report", CLAUDE_CONFIG_DIR=str(home.folder / name))["total"]["requests"] == 1


def test_a_report_on_everything_stored_reads_every_folder_that_it_covers(home):
    write(home.places, reply("a"))
    home.total()
    write(home.places, reply("b", 5))
    assert home.json("report", CLAUDE_CONFIG_DIR="")["total"]["requests"] == 2
    assert home.json("report", "--account", "ALL")["total"]["requests"] == 2


def test_a_cowork_task_that_is_named_as_the_folder_leaves_no_account_id(home):
    task = home.with_claude(home.folder / "local-agent-mode-sessions/org1/acct1/local_1/.claude")
    write(task, reply("a"))
    [row] = home.json("report", "--by", "account", CLAUDE_CONFIG_DIR=str(task.folders["claude-code"][0]))["rows"]
    assert (row["name"], b"acct1" in home.places.store.read_bytes()) == ("Cowork", False)


def test_a_mistyped_folder_in_the_config_is_named_by_doctor_and_not_made_by_setup(home):
    home.configure('claude_folders = ["~/wrok"]')
    assert home.run("setup", "--yes").returncode == 0
    assert not (home.folder / "wrok").exists()
    assert "~/wrok is not a folder" in home.run("doctor").stdout
