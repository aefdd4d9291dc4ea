import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidemeter.events import ToolCall
from sidemeter.ledger.carrying import carry
from sidemeter.ledger.prices import USUAL_RATES, Prices
from sidemeter.reports.dimensions import filtered
from sidemeter.reports.tools import tools, tools_document
from sidemeter.request import Request
from sidemeter.store.sums import Query
from tests.wire import OPUS, SESSION, T0, line, prompt, reply, usage, write

SEARCH = "mcp__tickets__search"


def calls(name, seconds, tokens, *tool_names, **fields):
    content = [{"type": "tool_use", "id": f"{name}{n}", "name": tool} for n, tool in enumerate(tool_names)]
    return reply(name, seconds, tokens, tool="any", message={"content": content}, **fields)


def answer(call_id, seconds, size, **more):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": "x" * (size - 2), **more}
    return line("user", seconds, message={"content": [block]})


# Two results of 30,000 and 10,000 tokens, which the two requests after the one that writes them read again.
LINES = [
    prompt(0, promptId="p1"),
    calls("a", 1, usage(0, 100, write=20_000), SEARCH, "Read", gitBranch="fix"),
    answer("a0", 2, 3000),
    answer("a1", 2, 1000, is_error=True),
    reply("b", 3, usage(0, 0, read=20_000, write=40_100)),
    reply("c", 4, usage(0, 0, read=60_100)),
    reply("d", 5, usage(0, 0, read=60_100)),
]


def asked(books, **filters):
    return tools_document(tools(books.reader, filtered(books.reader, Query(), filters)))


def figures(books, **filters):
    return {row["key"]: (row["calls"], row["tokens"], row["cost_usd"]) for row in asked(books, **filters)["rows"]}


def test_growth_is_shared_by_size_and_priced_as_a_write_and_later_reads(books):
    books.write(*LINES)
    assert figures(books) == {SEARCH: (1, 30_000, 0.162), "Read": (1, 10_000, 0.054)}
    found = asked(books)
    assert (found["total"]["failures"], found["total"]["reread_cost_usd"]) == (1, 0.016)
    assert [(row["key"], row["cost_usd"]) for row in found["servers"]] == [("tickets", 0.162)]
    dearest = found["results"][0]
    assert (dearest["tool"], dearest["session"], dearest["turn"], dearest["rereads"]) == (SEARCH, SESSION, "p1", 2)


@pytest.mark.parametrize(
    ("between", "cost"),
    [
        ([], 0.168),
        ([line("system", 6, subtype="compact_boundary")], 0.162),
    ],
)
def test_a_later_request_adds_to_the_cost_until_a_compaction(books, between, cost):
    books.write(*LINES)
    figures(books)
    books.write(*between, reply("e", 7, usage(0, 0, read=60_100)))
    assert figures(books)[SEARCH] == (1, 30_000, cost)


def test_a_micro_compaction_clears_only_as_much_as_it_saved(books):
    books.write(*LINES, line("system", 6, subtype="microcompact_boundary"), reply("e", 7, usage(0, 0, write=50_100)))
    assert figures(books) == {SEARCH: (1, 30_000, 0.168), "Read": (1, 10_000, 0.054)}


def test_a_result_goes_to_the_next_request_of_its_own_branch(books):
    def chained(each, name, parent):
        return each | {"uuid": f"line-{name}", "parentUuid": f"line-{parent}"}

    books.write(
        chained(reply("first", 0, usage(0, 0, write=10_000)), "first", "none"),
        chained(calls("a", 1, usage(0, 0, 10_000, 100), "Read"), "a", "first"),
        chained(reply("other", 2, usage(0, 0, 10_000, 50)), "other", "first"),
        chained(answer("a0", 3, 1000), "answer", "a"),
        chained(reply("b", 4, usage(0, 0, 10_100, 40_000)), "b", "answer"),
    )
    assert figures(books) == {"Read": (1, 40_000, 0.2)}


def test_a_result_that_was_never_sent_is_a_call_that_cost_nothing(books):
    books.write(*LINES[:4])
    assert figures(books) == {SEARCH: (1, 0, 0), "Read": (1, 0, 0)}


def test_a_prompt_that_comes_with_a_result_is_not_counted_as_part_of_it(books):
    books.write(*LINES[:4], prompt(2, promptId="p2"), *LINES[4:])
    assert figures(books)[SEARCH][1] == 750


def test_a_fork_repeats_no_call_and_filters_apply(books):
    books.write(*LINES)
    copies = [each | {"sessionId": "fork", "requestSessionId": SESSION} for each in LINES]
    books.write(*copies, calls("f", 9, usage(read=60_100), "Bash", sessionId="fork"), session="fork")
    assert {tool: row[0] for tool, row in figures(books).items()} == {SEARCH: 1, "Read": 1, "Bash": 1}
    assert set(figures(books, session="fork")) == {"Bash"}
    assert set(figures(books, branch="fix")) == {SEARCH, "Read"}


def test_from_the_shell(home):
    assert "No tool calls" in home.run("tools").stdout
    write(home.places, *LINES)
    rows = [text.split()[:4] for text in home.run("tools").stdout.splitlines()[2:6]]
    assert rows == [
        ["tickets", "(MCP)", "~0.16", "1"],
        ["search", "~0.16", "1", "0"],
        ["Read", "~0.05", "1", "1"],
        ["Total", "~0.22", "2", "1"],
    ]
    assert home.json("tools", "--since", "2026-12")["rows"] == []


@given(st.lists(st.tuples(st.integers(1, 5000), st.lists(st.integers(0, 10**6), max_size=3)), max_size=12))
def test_results_never_cost_more_than_the_requests_that_carried_them(steps):
    requests, made, size = [], [], 0
    for n, (growth, result_sizes) in enumerate(steps):
        tokens = {"output": 50, "read": size, "write": growth, "lifetime": 1}
        requests.append(Request("transcript", f"m{n}", "", "s", "s", T0 + n, "main", OPUS, **tokens))
        made += [ToolCall("s", T0 + n, f"{n} {k}", f"m{n}", "Read", "ok", each) for k, each in enumerate(result_sizes)]
        size += growth
    results = carry(requests, made, Prices({OPUS: [USUAL_RATES]}))
    assert len(results) == len(made)
    assert sum(result.tokens for result in results) <= size
    assert sum(result.cost for result in results) <= sum(map(USUAL_RATES.cost, requests))
