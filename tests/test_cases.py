"""Small homes in the shapes of public bug reports, each with its right answer."""

import json
import shutil
from pathlib import Path

import pytest

from tests.wire import append, cost_state, logs, record

CASES = Path(__file__).with_name("cases")


def lay_out(home, case):
    shutil.copytree(CASES / case, home.folder, dirs_exist_ok=True)
    return home.claude.path / "projects/-home-dev-shop"


def figures(report):
    return {row["name"]: (row["requests"], row["cost_usd"]) for row in report["rows"]}


@pytest.mark.parametrize(
    ("case", "by", "expected"),
    [
        ("gateway-one-message-id", "client", {"claude-code": (6, 0.054)}),
        ("fallback-attempt-dropped", "model", {"claude-fable-5": (0, 0.28), "claude-opus-4-8": (1, 0.055)}),
        ("us-only-inference", "client", {"claude-code": (1, 0.55)}),
        ("progress-only-agent", "agent", {"session s1": (1, 0.006), "Scan the tests": (1, 0.0105)}),
        ("worktree-projects", "project", {"shop": (3, 0.018)}),
    ],
)
def test_figures(home, case, by, expected):
    lay_out(home, case)
    assert figures(home.json("report", "--by", by)) == expected


@pytest.mark.parametrize("file_comes_later", [True, False])
def test_an_agent_in_progress_lines_and_in_its_own_file_counts_once(home, file_comes_later):
    project = lay_out(home, "progress-only-agent")
    if file_comes_later:
        home.total()
    progress = json.loads((project / "s1.jsonl").read_text().splitlines()[-1])
    append(project / "s1/subagents/agent-a1.jsonl", progress["data"]["message"] | {"sessionId": "s1", "cwd": "/shop"})
    assert (home.total()["requests"], home.total()["cost_usd"]) == (2, 0.0165)


@pytest.mark.parametrize("covered_by", [None, "telemetry", "the session's total"])
def test_usage_that_never_became_final_is_called_out_unless_it_is_covered(home, covered_by):
    project = lay_out(home, "unfinished-usage-unflagged")
    if covered_by == "telemetry":
        with home.serving():
            home.post(logs(record("1", 1_798_624_840_000, output_tokens=2600, **{"session.id": "s1"})))
    elif covered_by:
        append(project / "s1.jsonl", cost_state(1, started=1_798_624_800_000, duration=60_000))
    assert ("total is too low" in home.run("report").stdout) == (covered_by is None)
    assert ("total is too low" in home.run("why", "--session", "s1").stdout) == (covered_by is None)
    assert home.total()["unfinished_requests"] == (covered_by is None)


def test_a_named_folder_narrows_the_figures_until_all_accounts_are_asked_for(home):
    lay_out(home, "accounts-mixed")
    other = str(home.folder / "claude-other")
    assert home.json("report", CLAUDE_CONFIG_DIR=other)["total"]["cost_usd"] == 0.402
    assert home.total()["cost_usd"] == 0.006
    both = {"claude": (1, 0.006), "claude-other": (1, 0.402)}
    assert figures(home.json("report", "--by", "account", "--account", "all")) == both
    assert figures(home.json("report", "--by", "account", CLAUDE_CONFIG_DIR=f"{home.claude.path}, {other},")) == both
    assert home.json("report", "--account", "claude-other")["total"]["cost_usd"] == 0.402


def test_cowork_folders_are_found_and_their_ids_are_not_kept(home):
    lay_out(home, "cowork-folders")
    env = {"CLAUDE_CONFIG_DIR": "", "XDG_CONFIG_HOME": str(home.folder / "conf")}
    assert figures(home.json("report", "--by", "account", **env)) == {"Cowork": (1, 0.006)}
    assert b"acct1" not in home.places.store.read_bytes()


@pytest.mark.parametrize(
    ("case", "cause", "tools", "remedy"),
    [
        ("cause-tool-search", "tools_changed", ["ToolSearch"], "A tool search loaded a tool"),
        ("cause-microcompact", "microcompact", ["Grep"], "Claude Code cleared old tool results"),
        ("hour-cache-remedy", "expired", [], "No cache lasts through so long a break"),
    ],
)
def test_a_miss_is_explained(home, case, cause, tools, remedy):
    lay_out(home, case)
    [miss] = home.json("misses")["misses"]
    assert (miss["cause"], miss["tools_before"], miss["request"]) == (cause, tools, "req_2")
    assert miss["remedy"].startswith(remedy)
    assert remedy in home.run("misses").stdout


def test_a_main_thread_with_long_pauses_is_advised_a_longer_cache(home):
    lay_out(home, "main-long-cache-advice")
    [advice] = home.json("advice", "--since", "2026-12")["advice"]
    assert (advice["setting"], advice["concerns"]) == ('"promptCacheTtl": "1h" in settings.json', ["session s1"])
    assert (round(advice["saving_usd"], 1), round(home.total()["cost_usd"], 1)) == (3.1, 4.1)


def test_a_compaction_of_unstated_size_takes_the_next_requests(home):
    lay_out(home, "compaction-to-zero")
    assert home.json("context")["threads"][0]["compactions"][0]["tokens_after"] == 35_002
    assert "from 160k to 35k tokens" in home.run("context").stdout
