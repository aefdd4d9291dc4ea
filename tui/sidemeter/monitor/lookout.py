"""A fresh look at what is running, which rests on nothing that was read earlier.

Every stop is checked against one. It works with or without a monitor, and with or without a store that can be written.
"""

import threading
from collections.abc import Sequence
from contextlib import closing

from sidemeter import units
from sidemeter.clients import registry
from sidemeter.config import Config
from sidemeter.errors import StoreError
from sidemeter.events import Event
from sidemeter.ingest.catch_up import plan, read_job
from sidemeter.ingest.commands import sample_commands
from sidemeter.ingest.price_list import GenaiPrices
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ledger.waiting import processes_to_sample
from sidemeter.monitor.sessions import Sessions, statuses
from sidemeter.monitor.viewer import Viewer
from sidemeter.places import Places
from sidemeter.running import Instances, Pause
from sidemeter.store.database import IN_MEMORY, Database
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer
from sidemeter.units import HOUR, Clock

_LOCK_WAIT_S = 0.3
_JOB_BYTES = 8 * 2**20


class Lookout:
    def __init__(self, places: Places, config: Config, clock: Clock = units.now) -> None:
        self._places, self._config, self._clock = places, config, clock
        self._standby: Writer | None = None
        """A store in memory, which follows the running sessions while the real one cannot."""
        self._turn = threading.Lock()

    def look(self, pauses: Sequence[Pause] = ()) -> Snapshot:
        """It leaves history unread, so that a stop never waits for an import."""
        with self._turn:
            try:
                with closing(Database(self._places.store, _LOCK_WAIT_S)) as database:
                    snapshot = self._look_with(self._writer(database), pauses)
            except StoreError as error:
                self._standby = self._standby or self._writer(Database(IN_MEMORY))
                snapshot = self._look_with(self._standby, pauses)
                return snapshot._replace(problems=(str(error), *snapshot.problems))
            self._drop_standby()
            return snapshot

    def close(self) -> None:
        with self._turn:
            self._drop_standby()

    def _drop_standby(self) -> None:
        if self._standby:
            self._standby.database.close()
            self._standby = None

    def _writer(self, database: Database) -> Writer:
        return Writer(database, GenaiPrices(self._config.prices), self._clock)

    def _look_with(self, writer: Writer, pauses: Sequence[Pause]) -> Snapshot:
        events = Sessions(self._places).changes(self._clock())
        instances = [instance for event in events if isinstance(event, Instances) for instance in event.running]
        running = {instance.session for instance in instances}
        catalogue = registry.catalogue(self._places, [path for instance in instances for path in instance.files])
        # A teammate in a pane has no file in sessions/, so its transcript is found by its age.
        joined = [member.joined for instance in instances if instance.roster for member in instance.roster.members]
        since = min([units.now() - HOUR, *filter(None, joined)])
        reader = Reader(writer.database, registry.scope(self._places))
        for job in plan(catalogue.scan_recent(since, running), reader, _JOB_BYTES):
            found, failures = read_job(job)
            writer.write(found)
            for path, error in failures.items():
                catalogue.note_failure(path, error)
        writer.write(events)

        viewer = Viewer(reader, self._config.idle_after, catalogue)
        viewer.pauses = pauses
        known_here: list[Event] = [*events, *statuses(self._places, running)]
        for event in known_here:
            viewer.observe(event)
        if pids := processes_to_sample(viewer.snapshot(self._clock()), waited=0):
            writer.write(sample_commands(pids, reader.last_commands(pids), self._clock()))
        return viewer.snapshot(self._clock())._replace(problems=tuple(catalogue.unreadable.values()))
