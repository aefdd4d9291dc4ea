import pytest

from sidemeter.events import Breakdown, Part
from sidemeter.reports.context import contexts
from tests.wire import SESSION, T0, line, reply, result, usage

CUT = "\n\n> WARNING: MEMORY.md is {}. Only part of it was loaded: the rest was cut off."


def attached(seconds, kind, **fields):
    return line("attachment", seconds, attachment={"type": kind, **fields})


def main_context(books):
    return contexts(books.reader, SESSION)[0].context


@pytest.mark.parametrize(
    ("name", "content", "losses"),
    [
        ("MEMORY.md", "note\n" * 200 + CUT.format("260 lines (limit: 200)"), ["memory_cut"]),
        ("MEMORY.md", "long note\n" * 90 + CUT.format("31KB (limit: 24.4KB)"), ["memory_cut"]),
        ("MEMORY.md", "note\n" * 200, []),
        ("CLAUDE.md", "rule\n" * 201, ["instructions_long"]),
        ("CLAUDE.md", "rule\n" * 200, []),
    ],
    ids=range(5),
)
def test_losses_in_instruction_files(books, name, content, losses):
    books.write(attached(0, "instructions", files=[{"path": name, "content": content}]), reply("a", 1))
    assert [loss.kind for loss in main_context(books).losses] == losses


@pytest.mark.parametrize(("again", "losses"), [(True, ["compacted"]), (False, ["skills_lost", "compacted"])])
def test_a_skill_listing_after_a_compaction(books, again, losses):
    boundary = line(
        "system", 60, subtype="compact_boundary", compactMetadata={"preTokens": 150_000, "postTokens": 3000}
    )
    books.write(attached(0, "skill_listing", content="skills"), reply("a", 1), boundary)
    books.write(*[attached(61, "skill_listing", content="skills")] * again, reply("b", 62))
    assert [loss.kind for loss in main_context(books).losses] == losses
    assert "150k to 3.0k" in main_context(books).losses[-1].message


def test_the_fixed_load_is_estimated_until_the_plugin_measures_it(books):
    books.write(attached(0, "prompt_snapshot", systemPrompt="x" * 39_998), reply("a", 1, usage(0, write=30_000)))
    books.write(reply("b", 2, usage(0, read=30_000)), reply("c", 3, usage(0, read=30_000, write=500)))
    found = main_context(books)
    assert (found.measured, found.fixed, found.reread_cost) == (False, 10_000, 4_000_000)
    assert [size for _, size in found.growth] == [30_000, 30_000, 30_500]
    books.writer.write([Breakdown(SESSION, T0, (Part("system prompt", 12_000), Part("MCP", 3000)))])
    assert main_context(books)[1:3] == (True, 15_000)


def test_a_long_first_prompt_is_not_taken_for_the_fixed_load(books):
    books.write(reply("a", 1, usage(2, read=20_000, write=40_000)), line("system", 2, subtype="compact_boundary"))
    books.write(reply("b", 3, usage(2, read=20_000, write=2500)))
    assert (main_context(books).fixed, main_context(books).is_upper_bound) == (22_502, True)


def test_what_it_holds_now_and_how_near_a_compaction_is(books):
    books.write(reply("a", 1, usage(0, 100, write=20_000), tool="Read"), result("a", 2))
    books.write(reply("b", 3, usage(0, 400, read=20_000, write=30_100)))
    books.writer.write([Breakdown(SESSION, T0, (Part("system prompt", 15_000),), compacts_at=167_000)])
    found = main_context(books)
    assert (found.size, found.results, found.conversation) == (50_100, {"Read": 30_000}, 5100)
    assert found.compacts_at == 167_000
