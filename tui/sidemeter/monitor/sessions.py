"""Which sessions are open, in every client that is found."""

from collections.abc import Set

from sidemeter.clients import registry
from sidemeter.clients.base import Watch
from sidemeter.events import Activity, Event
from sidemeter.places import Places
from sidemeter.running import Instances


class Sessions:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._watches: dict[str, Watch] = {}
        self._told: tuple[set[str], Instances] | None = None
        self._ended: set[str] = set()

    def changes(self, now: int) -> list[Event]:
        """The open sessions and the end of any that has gone; nothing, if nothing changed."""
        for client, folders in registry.each_client(self._places):
            if client.name not in self._watches and any(folder.is_dir() for folder in folders):
                self._watches[client.name] = client.watch(folders)
        looks = [watch.look() for watch in self._watches.values()]
        instances = Instances(tuple(instance for look in looks for instance in look.running))
        running = {instance.session for instance in instances.running}
        listed = running.union(*(look.listed for look in looks))
        if (listed, instances) == self._told:
            return []
        gone = (listed | (self._told[0] if self._told else set())) - running
        newly_gone = gone - self._ended
        self._told, self._ended = (listed, instances), gone
        return [
            instances,
            *(event for look in looks for event in look.news),
            *(Activity(session, now, "ended", verdict=True) for session in newly_gone),
        ]


def statuses(places: Places, running: Set[str] = frozenset()) -> list[Event]:
    return [event for client, folders in registry.found(places) for event in client.statuses(folders, running)]
