"""A steady stream shares a commit each second. That must lose nothing, repeat nothing and delay no miss."""

import pytest

from sidemeter.clients import registry
from sidemeter.events import Position
from sidemeter.ingest.watcher import Watcher
from sidemeter.request import Request
from tests.wire import reply, usage, write


class Feed:
    """A watcher, with a stand-in for the bus and the store behind it."""

    def __init__(self, places):
        self.places, self.catalogue = places, registry.catalogue(places)
        self.commits, self.positions, self.is_full = [], {}, False
        self.watcher = Watcher(self.catalogue, self, self.positions_of, lambda _: None)

    def positions_of(self, paths):
        return {path: self.positions.get(path, Position(path)) for path in paths}

    async def publish(self, events):
        if self.is_full:
            raise OSError("the disk is full")
        self.positions |= {event.path: event for event in events if type(event) is Position}
        if outputs := [event.output for event in events if type(event) is Request]:
            self.commits.append(outputs)

    async def add(self, output, may_hold, **tokens):
        path = write(self.places, reply(str(output), tokens=usage(output=output, **tokens)))
        await self.watcher.read([self.catalogue.file(str(path))], may_hold)


@pytest.fixture
def feed(home):
    return Feed(home.places)


async def test_held_requests_share_the_next_commit_once_each(feed):
    await feed.add(1, may_hold=True)
    await feed.add(2, may_hold=True)
    assert feed.commits == []
    await feed.watcher.read([])
    assert feed.commits == [[1, 2]]


async def test_what_may_be_a_miss_is_stored_at_once(feed):
    await feed.add(1, may_hold=True, read=50_000)
    await feed.add(2, may_hold=True, write=50_000)
    assert feed.commits == [[1, 2]]


async def test_what_was_held_is_read_again_after_a_failed_commit(feed):
    await feed.add(1, may_hold=False)
    await feed.add(2, may_hold=True)
    feed.is_full = True
    with pytest.raises(OSError, match="full"):
        await feed.add(3, may_hold=False)
    feed.is_full = False
    await feed.add(4, may_hold=False)
    assert feed.commits == [[1], [2, 3, 4]]
