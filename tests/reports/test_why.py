import pytest

from sidemeter.reports.why import contributors, why, why_document
from sidemeter.store.sums import Query
from tests.wire import SESSION, T0, prompt, record, reply, usage, write

DAY_S = 86_400
TURNS = [
    prompt(0, promptId="first"),
    reply("a", 1, usage(0, 10_000, write=100_000)),
    reply("b", 2, usage(0, 0, read=100_000)),
    prompt(900, promptId="second"),
    reply("c", 901, usage(0, 0, write=100_000)),
]


def explained(books, query):
    return why_document(why(books.reader, query), contributors(books.reader, query))


def parts(document):
    return {part["key"]: part["cost_usd"] for part in document["parts"]}


def test_the_parts_of_a_day_with_transcripts_only(books):
    books.write(*TURNS)
    found = explained(books, Query())
    assert parts(found) == {"new_input": 0.5, "misses": 0.48, "output": 0.2, "rereading": 0.04, "summaries": None}
    assert (found["cost_usd"], found["usual_day_usd"]) == (1.22, None)
    assert (found["contributors_by"], [row["key"] for row in found["contributors"]]) == ("turn", ["first", "second"])


def test_reported_costs_and_summaries(books):
    books.send(record("a", T0, cost_usd=3.0, model="claude-opus-9"), record("s", T0, query_source="agent_summary"))
    found = parts(explained(books, Query()))
    assert (found["summaries"], sum(found.values())) == (0.25, pytest.approx(3.25))


@pytest.mark.parametrize("recording", ["fleet-358", "expiry-358", "compact-358"])
def test_the_parts_add_up_for_each_session_and_turn(home, books, recording):
    home.unpack(recording)
    books.read()
    for by in ("session", "turn"):
        for key, row in books.rows(by).items():
            found = explained(books, Query().narrowed(**{by: [key]}))
            assert sum(filter(None, parts(found).values())) == pytest.approx(row["cost_usd"], abs=1e-5)
            assert parts(found)["misses"] == row["miss_cost_usd"]


def test_from_the_shell_with_a_usual_day(home):
    write(home.places, *TURNS)
    for days, output in ((1, 10_000), (2, 20_000), (9, 900_000), (40, 1)):
        write(home.places, reply(f"d{days}", -days * DAY_S, usage(0, output), sessionId=f"s{days}"), session=f"s{days}")
    text = home.run("why", "2026-11-30").stdout
    assert text.startswith("2026-11-30: ~$1.22, 3.0 times a usual day ($0.40)")
    assert "summaries unknown" in " ".join(text.split())
    assert home.json("why", "--session", SESSION[:4])["times_usual_day"] == 3.05
    assert home.json("why", "--turn", "second")["cost_usd"] == 0.5
    assert len(home.json("why", "--since", "2026-10")["contributors"]) == 3
    assert home.run("why").stdout == "Today: nothing was spent.\n"
    assert "write --since 7d" in home.run("why", "7d").stderr
    assert "unknown" in home.run("report").stdout.splitlines()[1]


def test_a_project_is_compared_with_its_own_usual_day(books):
    for days in range(4):
        for project, output in (("shop", 500_000 if days == 0 else 50_000), ("api", 900_000)):
            name = f"{project}{days}"
            books.write(reply(name, -days * DAY_S, usage(0, output), sessionId=name, cwd=f"/{project}"), session=name)
    assert explained(books, Query(T0).narrowed(project=["/shop"]))["times_usual_day"] == 10
