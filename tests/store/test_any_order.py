"""Each request counts once, whatever reports it, in whatever order and however often."""

import itertools
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sidemeter.events import Label, SessionTotal
from sidemeter.request import UNATTRIBUTED, Request
from sidemeter.units import DOLLAR, FOREVER
from tests.conftest import Books
from tests.home import Home
from tests.wire import OPUS, T0

_numbers = itertools.count()
ABOUT_THREADS = [
    SessionTotal("s", T0, 20 * DOLLAR, T0, FOREVER),
    Label("s", "s", project="/shop", account="/claude"),
    Label("a1", "s", agent_type="Explore", turn="first", turn_at=T0),
    Label("a2", "s", parent="a1", turn="second", turn_at=T0 + 1),
]


@st.composite
def observations(draw):
    """How many requests were made, and what the sources saw of them."""
    seen, count = [], draw(st.integers(1, 8))
    with_ids, with_agent_ids = draw(st.tuples(st.booleans(), st.booleans())), draw(st.booleans())
    for n in range(count):
        agent, at = draw(st.sampled_from(["a1", "a2"])), T0 + n * 200_000 + draw(st.integers(0, 150_000))
        kind = draw(st.sampled_from(["agent", "agent", "summary"]))
        read, write = draw(st.sampled_from([(0, 50_000), (50_000, 900), (20_000, 31_000)]))
        request_id, reported_id = (f"req{n}" if has_id else "" for has_id in with_ids)
        final = Request("transcript", f"msg{n}", request_id, "s", agent, at, kind, OPUS, n + 1, 200, read, write)
        reported = replace(final, source="otlp", key=reported_id or f"s {at}", request_id=reported_id, at=at + 9)
        reported = replace(reported, thread=agent if with_agent_ids else "s" + UNATTRIBUTED, reported_cost=DOLLAR)
        if kind == "summary":
            local = [replace(final, source="debug", key=f"summary {at}", request_id="", session="", model="")]
        else:
            final = replace(final, branch=draw(st.sampled_from(["main", "fix"])))
            early = replace(final, at=at - 500, output=1)
            copied = replace(final, session="fork", thread="a9", claim=1)
            local = [final, *draw(st.lists(st.sampled_from([early, copied]), max_size=2))]
        seen += draw(st.sampled_from([[reported, *local], [reported], local]))
    return count, seen + draw(st.lists(st.sampled_from(ABOUT_THREADS), unique=True))


def stored(folder, batches):
    books = Books(Home(folder / str(next(_numbers))))
    with closing(books.writer.database):
        for batch in batches:
            books.writer.write(batch)
        rollup = rollup_of(books)
        books.reader.requests.rebuild_rollup()
        assert rollup_of(books) == rollup
        requests = [replace(each, observations=()) for each in books.reader.requests.select("counted ORDER BY key")]
        return books.report(), books.report("model"), requests, rollup


def rollup_of(books):
    return sorted(books.writer.database.sql.execute("SELECT * FROM rollup"))


@given(observations(), st.data())
def test_order_and_repetition_change_nothing(tmp_path, made, data):
    count, seen = made
    shuffled = data.draw(st.permutations(seen + data.draw(st.lists(st.sampled_from(seen), max_size=4))))
    size = data.draw(st.integers(1, 3))
    at_once = stored(tmp_path, [seen])
    assert stored(tmp_path, [shuffled[n : n + size] for n in range(0, len(shuffled), size)]) == at_once
    assert at_once[0]["total"]["requests"] == at_once[1]["total"]["requests"] == len(at_once[2]) == count
    assert at_once[0]["total"]["output_tokens"] == 200 * count


def test_one_more_request_takes_the_same_work_however_long_its_session(books):
    def steps_to_add(first, count):
        made = [
            Request("transcript", f"m{n}", f"r{n}", "s", "s", T0 + n * 1000, "main", OPUS, 1, 1, 9000)
            for n in range(first, first + count)
        ]
        total = SessionTotal("s", made[-1].at, 900 * DOLLAR + first, T0, made[-1].at, live=True)
        steps = itertools.count()
        books.writer.database.sql.set_progress_handler(lambda: next(steps) < 0, 1)
        books.writer.write([*made, total])
        books.viewer.snapshot(made[-1].at)
        return next(steps)

    steps_to_add(0, 900)
    short = steps_to_add(900, 1)
    steps_to_add(901, 8999)
    assert steps_to_add(9900, 1) < 1.5 * short
