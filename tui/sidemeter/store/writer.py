"""Events into the store, a batch to a transaction."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from msgspec import json

from sidemeter.events import (
    Activity,
    Breakdown,
    Event,
    Heard,
    Label,
    Limit,
    Mark,
    Position,
    Request,
    SessionTotal,
    Stop,
    Tick,
)
from sidemeter.ledger.prices import Prices, Rates
from sidemeter.ledger.snapshot import Alert
from sidemeter.ledger.unitemised import fullest
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.settlement import PULSES_KEPT, Settlement, Written
from sidemeter.units import DAY, SECOND, Clock

_ABOUT_A_THREAD = Label | Activity | Mark
_HEARD_WITHIN = 5 * SECOND
_NO_PRICES = Prices({})


class PriceList(Protocol):
    @property
    def edition(self) -> str:
        """Differs whenever a look-up could answer differently."""

    def look_up(self, models: Collection[str]) -> Mapping[str, Sequence[Rates]]:
        """An answer for each of `models`, and for any others that come free."""


class Writer:
    def __init__(self, database: Database, price_list: PriceList, clock: Clock) -> None:
        self.database, self._price_list, self._clock = database, price_list, clock
        self._reader, self._sql = Reader(database), database.sql
        self._prices: Prices | None = None
        database.sql.execute("PRAGMA cache_size = -4096")  # the links are hit at random

    def write(self, events: Sequence[Event]) -> Written:
        requests = [event for event in events if type(event) is Request]
        others = [event for event in events if type(event) is not Request]
        models = {request.usage.model for request in requests}
        models.update([usage.model for request in requests for usage in request.advisors])
        prices = self.prices_for(models) if requests else _NO_PRICES
        reported = "otlp" in {request.source for request in requests}
        # Files can be read again after a power cut. Telemetry cannot, so it is flushed before it is acknowledged.
        with self.database.transaction(write=True, flush=reported):
            settlement = Settlement(self._reader, prices, self._clock())
            settlement.load(event.thread for event in others if isinstance(event, _ABOUT_A_THREAD))
            if requests:
                settlement.add(requests)
            for event in others:
                self._apply(event, settlement)
            self._keep_marks([event for event in others if isinstance(event, Mark)])
            self._keep_positions([event for event in others if type(event) is Position])
            self._keep_hearings([*others, Heard("otlp", self._clock())] if reported else others)
            return settlement.finish()

    def prices_for(self, models: Collection[str] = ()) -> Prices:
        """Rates are kept in the store, so that the price list is loaded only for a new model or a new edition."""
        if self._prices is None:
            with self.database.transaction():
                current = self._reader.note(str, "price edition") == self._price_list.edition
                stored, used = self._reader.prices(), set() if current else self._reader.models()
            self._prices = stored if current else self._adopt_edition(stored, used | set(models))
        if unknown := {model for model in models if model and model not in self._prices.by_model}:
            found = self._price_list.look_up(unknown)
            with self.database.transaction(write=True):
                self._note_prices(found)
            self._prices = Prices({**self._prices.by_model, **found})
        return self._prices

    def claim_alert(self, episode: str, alert: Alert, hold: int) -> bool:
        """Record an alert unless its episode is still held, and hold it. True for just one of several monitors."""
        now = self._clock()
        with self.database.transaction(write=True):
            query = "UPDATE alerts SET held_until = ? WHERE episode = ? AND held_until >= ?"
            if self._sql.execute(query, (now + hold, episode, now)).rowcount:
                return False
            self._sql.execute("INSERT INTO alerts VALUES (?, ?, ?, ?)", (episode, now, now + hold, json.encode(alert)))
            return True

    def tidy(self) -> None:
        """Drop what only the live screen needed. Requests stay for good."""
        now = self._clock()
        with self.database.transaction(write=True):
            self._sql.execute("DELETE FROM pulses WHERE slot < ?", (now - PULSES_KEPT,))
            self._sql.execute("DELETE FROM alerts WHERE held_until < ?", (now - 30 * DAY,))

    def _adopt_edition(self, stored: Prices, models: set[str]) -> Prices:
        prices = Prices(self._price_list.look_up(models - {""}))
        changed = [model for model in models if prices.by_model.get(model) != stored.by_model.get(model)]
        with self.database.transaction(write=True):
            self._sql.execute("DELETE FROM notes WHERE topic = 'price'")
            self._note_prices(prices.by_model)
            self._note("price edition", "", self._price_list.edition)
            settlement = Settlement(self._reader, prices, self._clock())
            for thread in self._reader.threads_using(changed):
                settlement.reprice(thread)
            settlement.finish()
        return prices

    def _apply(self, event: Event, settlement: Settlement) -> None:
        match event:
            case Label():
                settlement.thread(event.thread).label(event)
            case Activity():
                settlement.thread(event.thread).observe(event)
            case Tick():
                settlement.thread(event.thread).cover(event.at, event.at)
                settlement.note_change(event.thread, event.at)
            case Stop():
                settlement.thread(event.thread).stop = event
            case SessionTotal():
                self._keep_total(event)
                settlement.sessions.add(event.session)
            case Breakdown():
                self._note("breakdown", event.thread, event)
            case Limit():
                known = self._reader.note(Limit, "limit", event.window)
                if known is None or _freshness(event) > _freshness(known):
                    self._note("limit", event.window, event)

    def _keep_marks(self, marks: Sequence[Mark]) -> None:
        rows = [(type(mark).__name__, mark.thread, mark.at, json.encode(mark)) for mark in marks]
        self.database.insert("OR IGNORE INTO marks", rows)

    def _keep_positions(self, positions: Sequence[Position]) -> None:
        last = {position.path: position for position in positions}.values()
        self.database.insert("OR REPLACE INTO positions", [(p.path, p.stamp, p.skipped, json.encode(p)) for p in last])

    def _keep_hearings(self, events: Sequence[Event]) -> None:
        hearings = sorted((event.at, event.source) for event in events if type(event) is Heard)
        for source, at in {source: at for at, source in hearings}.items():
            if at > (self._reader.note(int, "heard", source) or 0) + _HEARD_WITHIN:
                self._note("heard", source, at)

    def _keep_total(self, total: SessionTotal) -> None:
        """Every total written at an exit stays, since a fork may start from it. Of live ones, the fullest."""
        key = (total.session, -1 - total.started if total.live else total.cost)
        stored = self._sql.execute("SELECT body FROM session_totals WHERE session = ? AND live_or_cost = ?", key)
        total = fullest([*(json.decode(body, type=SessionTotal) for (body,) in stored), total])
        self._sql.execute("REPLACE INTO session_totals VALUES (?, ?, ?, ?)", (*key, total.started, json.encode(total)))

    def _note_prices(self, by_model: Mapping[str, Sequence[Rates]]) -> None:
        for model, rates in by_model.items():
            self._note("price", model, rates)

    def _note(self, topic: str, key: str, body: object) -> None:
        self._sql.execute("REPLACE INTO notes VALUES (?, ?, ?)", (topic, key, json.encode(body)))


def _freshness(limit: Limit) -> tuple[int, int]:
    return limit.resets or 0, limit.at
