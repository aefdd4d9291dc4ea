"""Frozen runs of the real Codex, OpenCode and Gemini CLI, each with its right answers."""

import json

import pytest

from tests.test_recordings import assert_agents_match

OPENCODES_TITLE = {"requests": 1, "cost_usd": 0.000081, "input_tokens": 703, "output_tokens": 22}


def unpack(home, name):
    return home.unpack(f"other-clients/{name}")


@pytest.mark.parametrize("telemetry_first", [False, True])
@pytest.mark.parametrize("name", ["codex-fleet", "codex-history", "gemini-fleet", "opencode-fleet"])
def test_files_and_telemetry_give_the_right_answers_in_either_order(home, books, name, telemetry_first):
    bodies, expected = unpack(home, name)
    if not telemetry_first:
        books.read()
    for body in [*bodies, *bodies]:
        assert books.post(body).rejected == 0
    books.read()
    unseen = OPENCODES_TITLE if name.startswith("opencode") else {}
    for key, figure in expected["total"].items():
        assert books.total()[key] == pytest.approx(figure - unseen.get(key, 0), abs=1.1e-6), key
    assert_agents_match(books.report(), expected)
    assert list(books.rows("client")) == [name.partition("-")[0]]


def test_a_real_older_codex_with_only_running_totals_is_counted_once(home, books):
    unpack(home, "codex-148")
    books.read()
    truth = [json.loads(line) for line in (home.folder / "truth.jsonl").read_text().splitlines()]
    written = [each for each in truth if each["kind"] not in ("warmup", "compaction")]
    assert books.total()["requests"] == len(written)
    for kind in ("input", "output", "cache_read", "cache_write"):
        assert books.total()[f"{kind}_tokens"] == sum(each[kind] for each in written)


@pytest.mark.parametrize(
    ("name", "agents"),
    [
        ("codex-fleet", {"payments": "", "orders": "", "docs": "orders", "build": ""}),
        ("gemini-fleet", {"orders": "", "docs": "", "build": ""}),
        ("opencode-fleet", {"Migrate order tables": "", "Wait for release build": "", "ドキュメントを更新": ""}),
    ],
)
def test_agents_have_their_names_parents_projects_and_states(home, books, name, agents):
    unpack(home, name)
    rows = [row for row in books.as_when_frozen().rows() if row.is_agent]
    names = {row.key: row.name for row in rows}
    assert {row.name: names.get(row.parent, "") for row in rows} == agents
    assert {(row.project, row.state, row.client) for row in rows} == {("shop", "finished", name.partition("-")[0])}


def test_the_commands_cover_every_client_and_each_alone(home):
    for name in ("codex-fleet", "gemini-fleet", "opencode-fleet", "fleet-358"):
        home.unpack(name if name[0] == "f" else f"other-clients/{name}")
    assert {row["key"] for row in home.json("report", "--by", "client")["rows"]} == {
        "claude-code",
        "codex",
        "gemini",
        "opencode",
    }
    claudes = json.loads((home.folder / "expected.json").read_text())["total"]["cost_usd"]
    assert home.json("report", "--client", "claude-code")["total"]["cost_usd"] == claudes
    assert {row["key"] for row in home.json("tools", "--client", "codex")["rows"]} == {
        "exec",
        "spawn_agent",
        "wait_agent",
    }
    assert {miss["client"] for miss in home.json("misses", "--client", "gem")["misses"]} == {"gemini"}
    found = home.json("limits", "--since", "2027-01-01")
    assert {(row["client"], row["window"]) for row in found["limits"] + found["past"]} >= {("codex", "five_hour")}


def test_a_variable_names_a_clients_folder_and_narrows_that_client_alone(home):
    for name in ("codex-fleet", "gemini-fleet"):
        unpack(home, name)
    everything, elsewhere = home.total()["requests"], home.folder / "elsewhere"
    assert home.json("report", CODEX_HOME=str(elsewhere))["total"]["requests"] == 23
    assert home.json("report", "--account", "all", CODEX_HOME=str(elsewhere))["total"]["requests"] == everything
    home.places.store.unlink()
    elsewhere.mkdir()
    home.gemini.rename(elsewhere / ".gemini")
    home.codex.rename(elsewhere / "codex")
    moved = home.json("report", CODEX_HOME=str(elsewhere / "codex"), GEMINI_CLI_HOME=str(elsewhere))
    assert moved["total"]["requests"] == everything
