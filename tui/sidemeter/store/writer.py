"""Events into the store, a batch to a transaction."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, get_args

from msgspec.structs import astuple, replace

from sidemeter.events import (
    Activity,
    Breakdown,
    Commands,
    Event,
    Finish,
    Heard,
    Label,
    Limit,
    Mark,
    Position,
    Schedule,
    SessionTotal,
    Stop,
    Tick,
    ToolCall,
    Turn,
)
from sidemeter.ledger.snapshot import Alert
from sidemeter.ledger.threads import later
from sidemeter.ledger.unitemised import combined
from sidemeter.request import Request
from sidemeter.store.database import Database, as_json
from sidemeter.store.price_book import PriceBook, PriceList
from sidemeter.store.reader import Reader
from sidemeter.store.rows import path_hash
from sidemeter.store.update import Update, Written
from sidemeter.units import DAY, SECOND, Clock

E = TypeVar("E")

_WITH_ITS_RESULT = """ON CONFLICT (thread, at, id) DO UPDATE SET
    outcome = excluded.outcome, result_bytes = excluded.result_bytes WHERE excluded.outcome != ''"""
_FROM_ITS_START = """ON CONFLICT (key) DO UPDATE SET at = min(at, excluded.at),
    origin = coalesce(excluded.origin, origin), schedule = max(schedule, excluded.schedule)"""


class _Batch:
    """Events by their type, each type in its order, and what can be worked out before the store is locked."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._by_type: defaultdict[type, list[Any]] = defaultdict(list)
        for event in events:
            self._by_type[type(event)].append(event)
        self.models = {request.model for request in self.of(Request)} - {""}
        self.reporting = {request.client for request in self.of(Request) if request.source == "otlp"}
        """The clients whose telemetry is in it."""
        self.tool_call_rows = sorted(map(astuple, self.of(ToolCall)))
        positions = {position.path: position for position in self.of(Position)}
        self.file_rows = [(path_hash(path), *astuple(position)[1:]) for path, position in positions.items()]

    def of(self, kind: type[E]) -> list[E]:
        return self._by_type[kind]


class Writer:
    def __init__(self, database: Database, price_list: PriceList, clock: Clock) -> None:
        self.database, self._clock = database, clock
        self._reader, self._sql = Reader(database), database.sql
        self.prices = PriceBook(self._reader, price_list)

    def reopened(self) -> "Writer":
        return Writer(Database(self.database.path), self.prices.price_list, self._clock)

    def write(self, events: Sequence[Event], turn: AbstractContextManager[object] | None = None) -> Written:
        """`turn` is held for as long as the store is needed."""
        batch = _Batch(events)
        with turn or nullcontext():
            while True:
                if batch.models:
                    self.prices.learn(batch.models)
                # Files can be read again after a power cut. Telemetry cannot, so it is flushed before it is answered.
                with self.database.transaction(write=True, flush=bool(batch.reporting)):
                    prices = self.prices.current(batch.models)
                    if batch.models <= prices.by_model.keys():  # or another process has just changed the edition
                        update = Update(self._reader, prices)
                        has_erased = self._label_threads(batch.of(Label), update)
                        written = self._write(batch, update)
                        break
            if has_erased:
                self.database.purge()
        return written

    def claim_alert(self, episode: str, alert: Alert, hold: int) -> bool:
        """Record an alert unless its episode is still held, and hold it. True for just one of several monitors."""
        now = self._clock()
        with self.database.transaction(write=True):
            query = "UPDATE raised_alerts SET held_until = ? WHERE episode = ? AND held_until >= ?"
            if self._sql.execute(query, (now + hold, episode, now)).rowcount:
                return False
            self.database.insert("INTO raised_alerts", [(episode, now + hold, *alert)])
            return True

    def tidy(self) -> None:
        """Drop what only the live screen needed. Requests stay for good."""
        now = self._clock()
        with self.database.transaction(write=True):
            self._sql.execute("DELETE FROM raised_alerts WHERE held_until < ?", (now - 30 * DAY,))
            self._sql.execute("DELETE FROM thread_events WHERE type = 'Decision' AND at < ?", (now - DAY,))

    def _write(self, batch: _Batch, update: Update) -> Written:
        insert = self.database.insert
        _update_threads(batch, update)
        if requests := batch.of(Request):
            update.add(requests)
        for total in batch.of(SessionTotal):
            self._keep_total(total)
            update.unbalanced.add(total.session)
        for breakdown in batch.of(Breakdown):
            self.database.set_property("breakdown", breakdown.thread, breakdown)
        for limit in batch.of(Limit):
            self._keep_limit(limit)
        marks = [mark for kind in get_args(Mark) for mark in batch.of(kind)]
        insert("OR IGNORE INTO thread_events", [(type(m).__name__, m.thread, m.at, as_json(m)) for m in marks])
        insert("OR FAIL INTO tool_calls", batch.tool_call_rows, _WITH_ITS_RESULT)
        insert("INTO turns", list(map(astuple, batch.of(Turn))), _FROM_ITS_START)
        insert("OR REPLACE INTO files", batch.file_rows)
        self._keep_hearings(batch.of(Heard) + [Heard(client, "otlp", self._clock()) for client in batch.reporting])
        return update.finish()

    def _label_threads(self, labels: Sequence[Label], update: Update) -> bool:
        """Whether a name that is now withheld had been stored. The alerts that quote it go with it."""
        update.load(label.thread for label in labels)
        has_erased = False
        for label in labels:
            thread = update.thread(label.thread)
            if label.withheld and label.withheld in (thread.name, thread.chosen_name):
                self._sql.execute("DELETE FROM raised_alerts WHERE instr(message, ?)", (label.withheld,))
                has_erased = True
            thread.label(label)
            if label.account not in ("", thread.account) and thread.session:
                self.database.insert("OR IGNORE INTO copied_sessions", [(label.account, thread.session)])
        return has_erased

    def _keep_total(self, total: SessionTotal) -> None:
        query = "SELECT * FROM client_totals WHERE session = ? AND live = ? AND run = ?"
        if row := self._sql.execute(query, (total.session, total.live, total.run)).fetchone():
            total = combined(SessionTotal(*row), total)
        self.database.insert("OR REPLACE INTO client_totals", [astuple(total)])

    def _keep_limit(self, limit: Limit) -> None:
        query = "SELECT * FROM limit_readings WHERE account = ? AND window = ? AND at <= ? ORDER BY at DESC LIMIT 1"
        if row := self._sql.execute(query, (limit.account, limit.window, limit.at)).fetchone():
            before = Limit(*row)
            if (before.percent, before.resets) == (limit.percent, limit.resets):
                limit = replace(before, repeated_at=max(before.repeated_at, limit.at))
        self.database.insert("OR REPLACE INTO limit_readings", [astuple(limit)])

    def _keep_hearings(self, hearings: Sequence[Heard]) -> None:
        latest = dict(sorted([((f"heard {heard.client}", heard.source), heard.at) for heard in hearings]))
        for (topic, source), at in latest.items():
            if at > (self._reader.property(int, topic, source) or 0) + SECOND:
                self.database.set_property(topic, source, at)


def _update_threads(batch: _Batch, update: Update) -> None:
    update.load(activity.thread for activity in batch.of(Activity))
    for activity in batch.of(Activity):
        update.thread(activity.thread).observe(activity)
    for finish in batch.of(Finish):
        thread = update.thread(finish.thread)
        thread.finished_at = max(thread.finished_at, finish.at)
    for tick in batch.of(Tick):
        update.thread(tick.thread).cover(tick.at, tick.at)
    for turn in batch.of(Turn):
        if turn.schedule:
            update.thread(turn.schedule).cover(turn.at, turn.at)
    for schedule in batch.of(Schedule):
        thread = update.thread(schedule.thread)
        thread.schedule = later(thread.schedule, schedule)
    for commands in batch.of(Commands):
        thread = update.thread(commands.thread)
        thread.commands = later(thread.commands, commands)
    for stop in batch.of(Stop):
        thread = update.thread(stop.thread)
        thread.stop = later(thread.stop, stop)
