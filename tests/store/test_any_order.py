"""Each request counts once, whatever reports it, in whatever order and however often."""

import itertools
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sidemeter.events import UNATTRIBUTED, Request, SessionTotal, Usage
from sidemeter.store import runs
from sidemeter.store.database import EVERYONE
from sidemeter.units import DOLLAR, FOREVER
from tests.conftest import Books
from tests.home import Home
from tests.wire import OPUS, T0

_numbers = itertools.count()


@st.composite
def sightings(draw):
    """How many requests were made, and what the sources saw of them."""
    seen, count = [], draw(st.integers(1, 8))
    with_ids, with_agent_ids = draw(st.tuples(st.booleans(), st.booleans())), draw(st.booleans())
    for n in range(count):
        agent, at = draw(st.sampled_from(["a1", "a2"])), T0 + n * 200_000 + draw(st.integers(0, 150_000))
        kind = draw(st.sampled_from(["agent", "agent", "summary"]))
        usage = Usage(OPUS, n + 1, 200, *draw(st.sampled_from([(0, 50_000), (50_000, 900), (20_000, 31_000)])))
        request_id, reported_id = (f"req{n}" if has_id else "" for has_id in with_ids)
        thread = agent if with_agent_ids else "s" + UNATTRIBUTED
        ways = [
            [
                Request(
                    "otlp",
                    reported_id or f"s {at}",
                    reported_id,
                    "s",
                    thread,
                    at + 9,
                    kind,
                    usage,
                    reported_cost=DOLLAR,
                )
            ]
        ]
        if kind == "summary":
            ways.append([Request("debug", f"summary {at}", "", "", agent, at, kind, replace(usage, model=""))])
        else:
            final = Request("transcript", f"msg{n}", request_id, "s", agent, at, kind, usage)
            early = replace(final, at=at - 500, usage=replace(usage, output=1))
            copied = replace(final, session="fork", thread="a9", claim=1)
            ways.append([final, *draw(st.lists(st.sampled_from([early, copied]), max_size=2))])
        seen += [each for way in draw(st.sampled_from([ways, ways[:1], ways[1:]])) for each in way]
    return count, seen + [SessionTotal("s", T0, 20 * DOLLAR, T0, FOREVER)] * draw(st.booleans())


def stored(folder, batches):
    books = Books(Home(folder / str(next(_numbers))))
    with closing(books.writer.database):
        for batch in batches:
            books.writer.write(batch)
        entries = [entry for key in sorted(books.reader.threads_active()) for entry in books.reader.requests.of(key)]
        return books.report(), books.report("model"), entries, books.reader.series(EVERYONE, 0)


@given(sightings(), st.data())
def test_order_and_repetition_change_nothing(tmp_path, monkeypatch, made, data):
    monkeypatch.setattr(runs, "_LONGEST_RUN", data.draw(st.sampled_from([1, 2, 64])))
    count, seen = made
    shuffled = data.draw(st.permutations(seen + data.draw(st.lists(st.sampled_from(seen), max_size=4))))
    size = data.draw(st.integers(1, 3))
    at_once = stored(tmp_path, [seen])
    assert stored(tmp_path, [shuffled[n : n + size] for n in range(0, len(shuffled), size)]) == at_once
    assert at_once[0]["total"]["requests"] == at_once[1]["total"]["requests"] == len(at_once[2]) == count
    assert at_once[0]["total"]["output_tokens"] == 200 * count
