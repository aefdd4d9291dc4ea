import pytest

from sidemeter.reports.advice import advice
from sidemeter.store.sums import Query
from sidemeter.units import usd
from tests.wire import T0, call, cost_state, line, prompt, record, reply, result, usage

HAIKU = "claude-haiku-4-5"


def advised(books, kind):
    return next((each for each in advice(books.reader, Query(), T0).rows if each.kind == kind), None)


def saving(books, kind):
    return usd(found.saving) if (found := advised(books, kind)) else None


@pytest.mark.parametrize(("cost", "saved"), [(3.0, 3), (0.05, None)])
def test_turning_summaries_off(books, cost, saved):
    books.send(record("s", T0, cost_usd=cost, query_source="agent_summary"))
    assert saving(books, "summaries") == saved


@pytest.mark.parametrize(("version", "start"), [("2.1.358", '"env"'), ("2.1.309", "Update Claude Code")])
def test_the_summary_switch_depends_on_the_client(books, version, start):
    books.write(reply("a", version=version))
    books.send(record("s", T0, cost_usd=3.0, query_source="agent_summary"))
    assert advised(books, "summaries").setting.startswith(start)


@pytest.mark.parametrize(("wakes", "gap", "saved"), [(2, 600, 1.32), (1, 600, None), (2, 4000, None)])
def test_a_one_hour_cache_net_of_its_dearer_writes(books, wakes, gap, saved):
    books.write(*(reply(str(n), n * gap, usage(0, write=200_000)) for n in range(wakes + 1)), agent="a1")
    assert saving(books, "long_cache") == saved


@pytest.mark.parametrize(
    ("agent", "model", "saved"),
    [
        ("a1", "claude-opus-5-5", 10),
        ("a1", HAIKU, None),
        ("a1", "claude-sonnet-4-6", None),
        (None, "claude-opus-5-5", None),
    ],
)
def test_a_cheaper_model_for_agents(books, agent, model, saved):
    books.write(reply("a", 0, usage(0, 1_000_000), model), agent=agent)
    assert saving(books, "cheaper_model") == saved


@pytest.mark.parametrize(("lines", "saved"), [(1000, 0.8192), (200, None)])
def test_trimming_instruction_files(books, lines, saved):
    files = [{"path": "/shop/CLAUDE.md", "content": ("x" * 79 + "\n") * lines}]
    replies = (reply(str(n), n, usage(read=30_000)) for n in range(232))
    books.write(line("attachment", 0, attachment={"type": "instructions", "files": files}), *replies)
    assert saving(books, "trim_files") == saved


@pytest.mark.parametrize(("tokens", "saved"), [(usage(0, write=200_000), 1.21), (usage(0, read=200_000), None)])
def test_clear_rather_than_compact_or_a_cold_resume(books, tokens, saved):
    books.write(reply("a", 0, usage(0, write=200_000)), cost_state(0), prompt(9000), reply("b", 9001, tokens))
    books.send(record("c", T0 + 9_100_000, query_source="compact"))
    assert saving(books, "clear") == saved


def test_ranked_by_dollars(books):
    books.write(reply("a", 0, usage(0, 1_000_000)), agent="a1")
    books.send(record("s", T0, cost_usd=30.0, query_source="agent_summary"))
    assert [each.kind for each in advice(books.reader, Query(), T0).rows] == ["summaries", "cheaper_model"]


def test_the_cheaper_model_names_the_types_that_it_moves_and_is_net_of_haiku(books):
    for agent, model in (("Explore", "claude-opus-5-5"), ("fork", "claude-opus-5-5"), ("scout", HAIKU)):
        books.write(reply(agent, 0, usage(0, 1_000_000), model), agent=f"a{agent}", task="Look", agentType=agent)
    found = advised(books, "cheaper_model")
    assert {name: usd(each) for name, each in found.savings.items()} == {"Explore": 10, "scout": -5}
    assert "CLAUDE_CODE_SUBAGENT_MODEL_FORCE" in found.setting


@pytest.mark.parametrize(("has_switched", "saved"), [(False, 1.32), (True, None)])
def test_a_one_hour_cache_for_main_threads_until_it_is_in_use(books, has_switched, saved):
    books.write(*(reply(str(n), n * 600, usage(0, write=200_000)) for n in range(3)))
    if has_switched:
        books.write(reply("later", 1300, usage(0, read=200_000, write=10, write_1h=10)))
    assert (saving(books, "main_long_cache"), saving(books, "long_cache"), saving(books, "clear")) == (
        saved,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("tool", "variable"),
    [("Read", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"), ("mcp__wiki__page", "MAX_MCP_OUTPUT_TOKENS"), ("Task", None)],
)
def test_capping_oversized_results(books, tool, variable):
    books.write(reply("a", 0, usage(0, 0, write=20_000), tool=tool), result("a", 1))
    books.write(
        reply("b", 2, usage(0, 0, 20_000, 25_000)), *(reply(str(n), 3 + n, usage(0, 0, 45_000)) for n in range(200))
    )
    assert saving(books, "large_results") == (variable and 0.675)
    assert (
        not variable or advised(books, "large_results").setting == f'"env": {{"{variable}": "10000"}} in settings.json'
    )


def test_servers_and_skills_that_are_loaded_and_never_used(books):
    tools = [{"name": name, "description": "x" * 40_000} for name in ("Bash", "mcp__wiki__page", "mcp__tickets__find")]
    skills = ["tidy", "deploy", "acme:lint"]
    listing = {"type": "skill_listing", "names": skills, "content": "\n".join(f"- {s}: {'x' * 40_000}" for s in skills)}
    books.write(line("attachment", 0, attachment={"type": "prompt_snapshot", "tools": tools}))
    books.write(line("attachment", 0, attachment=listing), *(reply(str(n), n, usage(read=60_000)) for n in range(300)))
    books.write(reply("used", 5, tool="mcp__tickets__find", attributionSkill="deploy"), agent="a1")
    servers, unused = advised(books, "unused_servers"), advised(books, "unused_skills")
    assert (list(servers.savings), round(usd(servers.saving), 2)) == (["wiki"], 0.65)
    assert unused.setting == '"skillOverrides": {"tidy": "user-invocable-only"} in settings.json'


def test_a_skill_that_ran_beside_another_is_not_called_unused(books):
    listing = {"type": "skill_listing", "names": ["deploy", "review"], "content": f"- deploy: {'x' * 80_000}"}
    books.write(
        line("attachment", 0, attachment=listing), call("s", 1, "Skill"), result("s", 2, {"commandName": "deploy"})
    )
    books.write(*(reply(str(n), 3 + n, usage(read=60_000), attributionSkill="review") for n in range(300)))
    assert advised(books, "unused_skills") is None


def test_an_old_agents_type_is_taken_from_its_parents_call(books):
    books.write(
        call("t", 0, "Task", {"subagent_type": "Plan"}), result("t", 9, {"status": "completed", "agentId": "a1"})
    )
    books.write(reply("a", 1, usage(0, 1_000_000)), agent="a1")
    assert list(advised(books, "cheaper_model").savings) == ["Plan"]
