"""Events into the store, a batch to a transaction."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import json

from sidemeter.events import (
    Activity,
    Breakdown,
    Commands,
    Compaction,
    Decision,
    Event,
    Heard,
    Label,
    Limit,
    Loaded,
    Mark,
    Position,
    Request,
    Run,
    Schedule,
    SessionTotal,
    Stop,
    Tick,
)
from sidemeter.ledger.prices import Prices, Rates
from sidemeter.ledger.snapshot import Alert
from sidemeter.ledger.threads import later
from sidemeter.ledger.unitemised import fullest
from sidemeter.store.booking import PULSES_KEPT
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.settlement import Settlement, Written
from sidemeter.units import DAY, SECOND, Clock

E = TypeVar("E")

_NO_PRICES = Prices({})


class PriceList(Protocol):
    @property
    def edition(self) -> str:
        """Differs whenever a look-up could answer differently."""

    def prepare(self) -> None:
        """A look-up is coming."""

    def look_up(self, models: Collection[str]) -> Mapping[str, Sequence[Rates]]:
        """An answer for each of `models`, and for any others that come free."""


class _Batch:
    """Events by their type, each type in its order."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._by_type: defaultdict[type, list[Any]] = defaultdict(list)
        for event in events:
            self._by_type[type(event)].append(event)

    def of(self, kind: type[E]) -> list[E]:
        return self._by_type[kind]


class Writer:
    def __init__(self, database: Database, price_list: PriceList, clock: Clock) -> None:
        self.database, self._price_list, self._clock = database, price_list, clock
        self._reader, self._sql = Reader(database), database.sql
        self._prices: Prices | None = None
        database.sql.execute("PRAGMA cache_size = -4096")  # the links are hit at random

    def reopened(self) -> "Writer":
        return Writer(Database(self.database.path), self._price_list, self._clock)

    def write(self, events: Sequence[Event]) -> Written:
        batch = _Batch(events)
        requests = batch.of(Request)
        models, reported = set(), False
        for request in requests:
            models.add(request.usage.model)
            if request.advisors:
                models.update([usage.model for usage in request.advisors])
            if request.source == "otlp":
                reported = True
        prices = self.prices_for(models) if requests else _NO_PRICES
        # Files can be read again after a power cut. Telemetry cannot, so it is flushed before it is acknowledged.
        with self.database.transaction(write=True, flush=reported):
            settlement = Settlement(self._reader, prices, self._clock())
            marks: list[Mark] = [*batch.of(Tick), *batch.of(Compaction), *batch.of(Loaded), *batch.of(Stop)]
            marks += batch.of(Run)
            about_threads: list[Label | Activity | Mark] = [*batch.of(Label), *batch.of(Activity), *marks]
            settlement.load([event.thread for event in about_threads])
            marks += batch.of(Decision)
            erased = self._erase_names(batch.of(Label), settlement)
            if requests:
                settlement.add(requests)
            _update_threads(batch, settlement)
            for total in batch.of(SessionTotal):
                self._keep_total(total)
                settlement.booking.sessions.add(total.session)
            for breakdown in batch.of(Breakdown):
                self.database.keep_note("breakdown", breakdown.thread, breakdown)
            self._keep_limits(batch.of(Limit))
            self._keep_marks(marks)
            self._keep_positions(batch.of(Position))
            self._keep_hearings(batch.of(Heard) + [Heard("otlp", self._clock())] * reported)
            written = settlement.finish()
        if erased:
            self.database.purge()
        return written

    def prepare_prices(self) -> None:
        """Start on the price list in the background, if it will be needed."""
        with self.database.explained():
            if not self._prices_are_current():
                self._price_list.prepare()

    def prices_for(self, models: Collection[str] = ()) -> Prices:
        """Rates are kept in the store, so that the price list is loaded only for a new model or a new edition."""
        if self._prices is None:
            with self.database.transaction():
                current = self._prices_are_current()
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
            self._sql.execute("DELETE FROM marks WHERE tag = 'Decision' AND at < ?", (now - DAY,))

    def _erase_names(self, labels: Sequence[Label], settlement: Settlement) -> bool:
        """Whether any withheld name had been stored. The alerts that quote it go with it."""
        erased = False
        for label in labels:
            thread = settlement.thread(label.thread)
            if label.withheld and label.withheld in (thread.name, thread.chosen_name):
                quoted = json.encode(label.withheld).decode()[1:-1]
                self._sql.execute("DELETE FROM alerts WHERE instr(CAST(body AS TEXT), ?)", (quoted,))
                erased = True
        return erased

    def _prices_are_current(self) -> bool:
        return self._reader.note(str, "price edition") == self._price_list.edition

    def _adopt_edition(self, stored: Prices, models: set[str]) -> Prices:
        prices = Prices(self._price_list.look_up(models - {""}))
        changed = [model for model in models if prices.by_model.get(model) != stored.by_model.get(model)]
        with self.database.transaction(write=True):
            self._sql.execute("DELETE FROM notes WHERE topic = 'price'")
            self._note_prices(prices.by_model)
            self.database.keep_note("price edition", "", self._price_list.edition)
            settlement = Settlement(self._reader, prices, self._clock())
            for thread in self._reader.threads_using(changed):
                settlement.reprice(thread)
            settlement.finish()
        return prices

    def _keep_limits(self, limits: Sequence[Limit]) -> None:
        for limit in limits:
            known = self._reader.note(Limit, "limit", limit.window)
            if known is None or _freshness(limit) > _freshness(known):
                self.database.keep_note("limit", limit.window, limit)

    def _keep_marks(self, marks: Sequence[Mark]) -> None:
        rows = [(type(mark).__name__, mark.thread, mark.at, json.encode(mark)) for mark in marks]
        self.database.insert("OR IGNORE INTO marks", rows)

    def _keep_positions(self, positions: Sequence[Position]) -> None:
        last = {position.path: position for position in positions}.values()
        self.database.insert("OR REPLACE INTO positions", [(p.path, p.stamp, p.skipped, json.encode(p)) for p in last])

    def _keep_hearings(self, hearings: Sequence[Heard]) -> None:
        for source, at in dict(sorted([(heard.source, heard.at) for heard in hearings])).items():
            if at > (self._reader.note(int, "heard", source) or 0) + SECOND:
                self.database.keep_note("heard", source, at)

    def _keep_total(self, total: SessionTotal) -> None:
        """Every total written at an exit stays, since a fork may start from it. Of live ones, the fullest."""
        key = (total.session, -1 - total.started if total.live else total.cost)
        stored = self._sql.execute("SELECT body FROM session_totals WHERE session = ? AND live_or_cost = ?", key)
        total = fullest([*(json.decode(body, type=SessionTotal) for (body,) in stored), total])
        self._sql.execute("REPLACE INTO session_totals VALUES (?, ?, ?, ?)", (*key, total.started, json.encode(total)))

    def _note_prices(self, by_model: Mapping[str, Sequence[Rates]]) -> None:
        for model, rates in by_model.items():
            self.database.keep_note("price", model, rates)


def _update_threads(batch: _Batch, settlement: Settlement) -> None:
    for label in batch.of(Label):
        settlement.thread(label.thread).label(label)
    for activity in batch.of(Activity):
        settlement.thread(activity.thread).observe(activity)
    for tick in batch.of(Tick):
        settlement.thread(tick.thread).cover(tick.at, tick.at)
        settlement.booking.note_change(tick.thread, tick.at)
    for run in batch.of(Run):
        settlement.thread(run.thread).cover(run.at, run.at)
    for schedule in batch.of(Schedule):
        thread = settlement.thread(schedule.thread)
        thread.schedule = later(thread.schedule, schedule)
    for commands in batch.of(Commands):
        thread = settlement.thread(commands.thread)
        thread.commands = later(thread.commands, commands)
    for stop in batch.of(Stop):
        thread = settlement.thread(stop.thread)
        thread.stop = later(thread.stop, stop)


def _freshness(limit: Limit) -> tuple[int, int]:
    return limit.resets or 0, limit.at
