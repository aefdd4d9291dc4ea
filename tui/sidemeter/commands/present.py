"""One look at what is running, for commands that work with or without a monitor."""

from collections.abc import Iterator
from contextlib import contextmanager

from sidemeter.commands.shell import caught_up
from sidemeter.config import Config
from sidemeter.engine.viewer import Viewer
from sidemeter.events import Clients
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.places import Places
from sidemeter.sources.plugin_report import plugin_statuses
from sidemeter.sources.sessions import Sessions
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer
from sidemeter.units import DAY, now


@contextmanager
def present(places: Places, config: Config, everything: bool = False) -> Iterator[tuple[Writer, Snapshot]]:
    """Unless asked for `everything`, it leaves history unread, so that a stop never waits for an import."""
    events = Sessions(places.claude).changes(now())
    running = [client for event in events if isinstance(event, Clients) for client in event.running]
    since = 0 if everything else min([now() - DAY, *(client.started for client in running if client.started)])
    with caught_up(places, config, [client.debug_file for client in running if client.debug_file], since) as writer:
        writer.write(events)
        viewer = Viewer(Reader(writer.database), config.idle_after)
        for event in (*events, *plugin_statuses(places)):
            viewer.observe(event)
        yield writer, viewer.snapshot(now())
