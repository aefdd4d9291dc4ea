"""What is brought up to date piece by piece equals what is read and drawn afresh."""

import itertools
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from sidemeter.events import Activity, Label, SessionTotal, Tick
from sidemeter.monitor.viewer import Viewer
from sidemeter.request import UNATTRIBUTED, Request, Usage
from sidemeter.running import Instance, Instances
from sidemeter.units import DAY, DOLLAR, HOUR, MINUTE, SECOND
from tests.conftest import Books
from tests.home import Home
from tests.wire import OPUS, T0

_numbers = itertools.count()
RUNNING = Instances((Instance("s", T0, checked=True), Instance("after clear", T0, checked=True)))


def request(number, source, thread, kind, usage, at):
    session = "after clear" if number > 8 else "s"
    key = f"req{number}" if source == "otlp" else f"msg{number}"
    kind = kind if thread else "main"
    return Request(source, key, f"req{number}", session, thread or session, at, kind, **asdict(usage))


def events(now):
    threads, times = st.sampled_from(["a1", "a2"]), st.integers(now - 12 * MINUTE, now) | st.integers(now - 5000, now)
    usages = st.sampled_from([Usage(OPUS, 5, 200, 0, 50_000), Usage(OPUS, 5, 200, 50_000, 900), Usage("new", 700, 9)])
    sources, kinds = st.sampled_from(["otlp", "transcript"]), st.sampled_from(["agent", "summary"])
    return st.one_of(
        st.builds(
            request,
            st.integers(0, 12),
            sources,
            threads | st.sampled_from(["", "s" + UNATTRIBUTED]),
            kinds,
            usages,
            times,
        ),
        st.builds(Tick, threads, times, st.sampled_from(["whole", "skipped"]), st.just("")),
        st.builds(Activity, threads, times, st.sampled_from(["tool", "finished"]), st.just("Bash"), st.booleans()),
        st.builds(Label, threads, st.just("s"), st.sampled_from(["Short", "A task with a rather long name, this"])),
        st.integers(1, 4).map(lambda dollars: SessionTotal("s", now, dollars * DOLLAR, T0, now, live=True)),
    )


@given(st.data())
def test_following_the_writes_shows_what_the_store_holds(tmp_path, data):
    books = Books(Home(tmp_path / str(next(_numbers))))
    books.viewer.observe(RUNNING)
    with closing(books.writer.database):
        for _ in range(8):
            books.now += data.draw(st.sampled_from([SECOND, SECOND, 40 * SECOND]))
            for batch in data.draw(st.lists(st.lists(events(books.now), min_size=1, max_size=4), max_size=3)):
                books.writer.write(batch)
            afresh = Viewer(books.reader, 2 * MINUTE)
            afresh.observe(RUNNING)
            snapshot = books.viewer.snapshot(books.now)
            assert snapshot == afresh.snapshot(books.now)


def test_an_agent_that_moved_on_unseen_is_read_afresh_when_its_session_is_shown(books):
    usage, long_ago = Usage(OPUS, 1_000_000, 0), T0 - 3 * HOUR
    books.viewer.observe(Instances((Instance("s", T0, checked=True),)))
    for number in (0, 9):
        books.writer.write([request(number, "otlp", "a1", "agent", usage, long_ago + number)])
        books.snapshot(0)
    sessions = books.viewer.snapshot(T0, DAY).sessions
    assert {session.main.key: session.total.cost for session in sessions} == {
        "s": 4 * DOLLAR,
        "after clear": 4 * DOLLAR,
    }
