"""Log records, whichever way they were encoded, and how a client's become events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct

from sidemeter.events import Event, Label, Turn
from sidemeter.ingest.values import plausible_times
from sidemeter.units import millis


class Record(Struct, gc=False):
    service: str
    version: str
    nanoseconds: Any
    attributes: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.attributes["event.name"])

    @property
    def at(self) -> int:
        if self.nanoseconds not in (None, 0, "0"):
            return int(self.nanoseconds) // 10**6
        written = self.attributes.get("event.timestamp")
        return millis(datetime.fromisoformat(written)) if written else 0


class Translator(NamedTuple):
    """Of one client's telemetry."""

    attributes: frozenset[str]
    """All that it uses. No other is decoded, since clients put commands and instructions there."""
    takes: Callable[[Record], bool]
    events_of: Callable[[Record, int], Iterable[Event]]
    """Given the record's time. It raises ValueError for one that makes no sense."""


class Translation(NamedTuple):
    events: list[Event]
    rejected: int
    reason: str


def wanted_by(translators: Sequence[Translator]) -> frozenset[str]:
    return frozenset({"event.name", "event.timestamp"}).union(*(each.attributes for each in translators))


def translate(records: Iterable[Record], translators: Sequence[Translator]) -> Translation:
    events: list[Event] = []
    rejected, reason, plausible = 0, "", plausible_times()
    for record in records:
        for translator in translators:
            if translator.takes(record):
                try:
                    if (at := record.at) not in plausible:
                        raise ValueError("its time is missing or absurd")
                    events += translator.events_of(record, at)
                except (ValueError, TypeError, OverflowError) as error:
                    rejected, reason = rejected + 1, f"{record.name}: {error}"
                break
    return Translation(list(_without_repeats(events)), rejected, reason)


def _without_repeats(events: Iterable[Event]) -> Iterator[Event]:
    """Each request repeats what is known of its agent and its turn. The first word on each is enough."""
    told: set[str] = set()
    for event in events:
        subject = ""
        if type(event) is Turn:
            subject = event.key
        elif type(event) is Label and event.turn:
            subject = event.thread
        if subject not in told:
            yield event
        if subject:
            told.add(subject)
