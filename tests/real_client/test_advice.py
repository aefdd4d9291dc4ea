"""Every setting that advice or a remedy names, tried on the real Claude Code."""

import json
import time

import pytest

from tests.home import wait_until
from tests.real_client.session import HERE, NEWEST, OLDEST, ONLY_SETUP, rig

pytestmark = pytest.mark.real_client

SETTINGS = {
    "promptCacheTtl": "1h",
    "subagentPromptCacheTtl": "1h",
    "skillOverrides": {"tidy": "user-invocable-only", "dataviz": "user-invocable-only"},
    "env": {
        "CLAUDE_CODE_SUBAGENT_MODEL": "sonnet",
        "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1",
        "CLAUDE_CODE_DISABLE_AGENT_PROGRESS_SUMMARIES": "1",
        "MAX_MCP_OUTPUT_TOKENS": "10000",
        "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "10000",
    },
}


def changed(folder, **changes):
    path = folder / "scenario.json"
    path.write_text(json.dumps(json.loads((HERE / "scenarios/advised.json").read_text()) | changes))
    return path


def bodies(run, agent="main", kind="work"):
    sent = map(json.loads, (run.home / "requests.jsonl").read_text().splitlines())
    return [each["body"] for each in sent if (each["agent"], each["kind"]) == (agent, kind)]


def large_results(body):
    blocks = [block for message in body["messages"] if type(message["content"]) is list for block in message["content"]]
    return sum(len(json.dumps(block["content"])) > 42_000 for block in blocks if block["type"] == "tool_result")


@pytest.mark.parametrize(("version", "is_set"), [(NEWEST, False), (NEWEST, True), (OLDEST, True)])
def test_the_settings_do_what_is_said(tmp_path, version, is_set):
    with rig(tmp_path / "home", changed(tmp_path, settings=SETTINGS if is_set else {}), version) as run:
        wait_until(lambda: len(bodies(run, "general")) == 4, 90)
        main = bodies(run)[-1]
        assert ['"ttl": "1h"' in json.dumps(bodies(run, name)[0]) for name in ("main", "general")] == [is_set] * 2
        models = {name: bodies(run, name)[0]["model"] for name in ("general", "explore", "plan", "audit", "small")}
        assert {"sonnet" in model for model in models.values()} == {is_set}
        assert "opus" in bodies(run, "fork")[0]["model"]
        assert large_results(main) == (0 if is_set else 2)
        assert ["Sweeps the floor" in json.dumps(main), "- dataviz" in json.dumps(main)] == [not is_set] * 2
        assert bool(bodies(run, "general", "summary")) == (not is_set or version == OLDEST)


def test_an_unused_server_and_skill_are_named_and_the_server_can_be_turned_off(tmp_path):
    moves = [{"tool": "mcp__tickets__search", "input": {}}, {"tool": "Skill", "input": {"skill": "tidy"}}]
    scenario = changed(tmp_path, agents=[], moves=moves, allow=["mcp__tickets", "Skill"])
    dear = "[prices.claude-opus-5-5]\ninput = 1000\noutput = 1\ncache_read = 100"
    before = f"mkdir -p ~/.config/sidemeter; printf '{dear}' >~/.config/sidemeter/config.toml; sidemeter setup --yes"
    with rig(tmp_path / "home", scenario, NEWEST, *ONLY_SETUP, "--before", before) as run:
        wait_until(lambda: len(bodies(run)) == 3)
        time.sleep(4)
        print(run.run("sidemeter advice; sidemeter tools; sidemeter context; sidemeter why")[1])
        found = {each["kind"]: each["concerns"] for each in json.loads(run.run("sidemeter advice --json")[1])["advice"]}
        assert found["unused_servers"] == ["wiki"]
        assert ("dataviz" in found["unused_skills"], "tidy" in found["unused_skills"]) == (True, False)
        tools = json.loads(run.run("sidemeter tools --json")[1])
        assert {row["key"]: row["calls"] for row in tools["rows"]} == {"mcp__tickets__search": 1, "Skill": 1}
        [main] = json.loads(run.run("sidemeter context --json")[1])["threads"]
        assert main["tokens"] < main["compacts_at_tokens"]

        for typed in ("/mcp disable wiki", "/clear", "Go on."):
            run.say(typed)
            time.sleep(3)
        sent = json.dumps(bodies(run)[-1])
        assert ["mcp__tickets" in sent, "mcp__wiki" in sent, "## wiki" in sent] == [True, False, False]


def test_a_server_that_is_always_loaded_needs_no_search(tmp_path):
    server = {"command": "python3", "args": ["/home/dev/server.py"]}
    servers = {"tickets": server | {"alwaysLoad": True}, "wiki": server}
    prepare = "; ".join(f"claude mcp add-json {name} '{json.dumps(each)}'" for name, each in servers.items())
    scenario = changed(tmp_path, agents=[], moves=[], env={"ENABLE_TOOL_SEARCH": "true"}, prepare=prepare)
    with rig(tmp_path / "home", scenario, NEWEST) as run:
        loaded = {tool["name"] for tool in bodies(run)[0]["tools"] if not tool.get("defer_loading")}
        assert ("mcp__tickets__search" in loaded, "mcp__wiki__search" in loaded) == (True, False)
