"""Which rows the agent tree lists, in what order, and which is selected."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.ledger.tally import Tally
from sidemeter.reports.agents import nested
from sidemeter.units import MINUTE

_FINISHED_LINGER = 2 * MINUTE

SORTS: dict[str, Callable[[Row, Tally, int | None], object]] = {
    "start": lambda row, tally, rate: 0,
    "cost": lambda row, tally, rate: -tally.cost,
    "rate": lambda row, tally, rate: -(rate or 0),
    "cache": lambda row, tally, rate: 2 if row.recent.hit_rate is None else row.recent.hit_rate,
    "idle": lambda row, tally, rate: -(row.idle_for or 0),
    "name": lambda row, tally, rate: row.shown_name.casefold(),
}


class Item(NamedTuple):
    id: str
    shape: Literal["session", "thread", "finished"]
    session: Session
    row: Row
    depth: int = 0
    open: bool = True
    folded: tuple[Row, ...] = ()


class Tree:
    """Order is fixed when a row first appears or a sort is chosen, so rows never trade places on their own."""

    def __init__(self) -> None:
        self.sort = "start"
        self.filter = ""
        self.items: list[Item] = []
        self.cursor = 0
        self.top = 0
        self._places: dict[str, int] = {}
        self._open: dict[str, bool] = {}
        self._next_place = 0
        self.touched = False
        """Until the user acts, the selection stays at the top, where new sessions appear."""

    @property
    def selected(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def update(self, snapshot: Snapshot) -> None:
        chosen, before = self.selected, self.cursor
        self._place(snapshot)
        sessions = sorted(snapshot.sessions, key=lambda session: self._places[_session_id(session)])
        pinned = chosen.row.key if chosen and chosen.shape == "thread" and not chosen.folded else ""
        self.items = [item for session in sessions for item in self._items(session, pinned, snapshot.now)]
        ids = [item.id for item in self.items]
        self.cursor = (
            ids.index(chosen.id) if self.touched and chosen and chosen.id in ids else max(0, min(before, len(ids) - 1))
        )
        if self.top:  # in a scrolled list the selected row keeps its line; at the top, new sessions come into view
            self.top += self.cursor - before

    def move(self, lines: int) -> None:
        self.touched = True
        self.cursor = max(0, min(len(self.items) - 1, self.cursor + lines))

    def visible(self, height: int) -> range:
        self.top = max(0, min(self.cursor, max(self.top, self.cursor - height + 1), len(self.items) - height))
        return range(self.top, min(len(self.items), self.top + height))

    def select_match(self) -> None:
        if self.filter:
            self.touched = True
            self.cursor = next((n for n, item in enumerate(self.items) if self._matches(item.row)), 0)

    def start_over(self) -> None:
        self.items = []
        self._places.clear()

    def sort_by(self, sort: str) -> None:
        self.sort = sort
        self._places.clear()

    def toggle(self) -> None:
        if item := self.selected:
            if item.shape == "thread":
                self._select_session_of(item)
                item = self.items[self.cursor]
            self._open[item.id] = not item.open

    def toggle_all(self) -> None:
        sessions = [item for item in self.items if item.shape == "session"]
        self._open |= dict.fromkeys((item.id for item in sessions), not any(item.open for item in sessions))
        if item := self.selected:
            self._select_session_of(item)

    def _select_session_of(self, item: Item) -> None:
        self.cursor = next(n for n, each in enumerate(self.items) if each.id == _session_id(item.session))

    def _place(self, snapshot: Snapshot) -> None:
        key = SORTS[self.sort]
        order: dict[str, tuple[object, ...]] = {}
        for session in snapshot.sessions:
            main, name = session.main, _session_id(session)
            order[name] = (0, key(main, session.total, session.rate), not session.alive, -main.started, name)
            order |= {row.key: (1, key(row, row.spent, row.rate), row.started, row.key) for row in session.rows}
            if session.alive or len(snapshot.sessions) == 1:
                self._open.setdefault(name, True)
        if order.keys() != self._places.keys():
            self._places = {name: place for name, place in self._places.items() if name in order}
            self._open = {name: shown for name, shown in self._open.items() if name.removesuffix(" finished") in order}
            for name in sorted(order.keys() - self._places.keys(), key=order.__getitem__):
                self._next_place += 1
                # A new session goes above old ones, so that a day's ended sessions never bury it.
                newest_first = order[name][0] == 0 and self._places and self.items and self.sort == "start"
                self._places[name] = -self._next_place if newest_first else self._next_place

    def _items(self, session: Session, pinned: str, now: int) -> Iterator[Item]:
        main, name = session.main, _session_id(session)
        rows = sorted(session.rows, key=lambda row: (row.kind == "remainder", self._places[row.key]))
        whole = self._matches(main)
        if not whole and not (rows := [row for row in rows if self._matches(row)]):
            return
        is_open = bool(self.filter) or self._open.get(name, False)
        yield Item(name, "session", session, main, open=is_open)
        if not (is_open and rows):
            return
        if whole:
            yield Item(main.key, "thread", session, main, 1)
        done = tuple(
            row
            for row in rows
            if row.kind != "remainder" and not row.alive and row.key != pinned and now - row.since > _FINISHED_LINGER
        )
        done = done if session.alive and len(done) > 1 and not self.filter else ()
        hidden = {row.key for row in done}
        for row, depth in nested([row for row in rows if row.key not in hidden]):
            yield Item(row.key, "thread", session, row, depth)
        if done:
            shown = self._open.get(f"{name} finished", False)
            yield Item(f"{name} finished", "finished", session, main, 1, shown, done)
            for row, depth in nested(done) if shown else ():
                yield Item(row.key, "thread", session, row, depth + 1, folded=done)

    def _matches(self, row: Row) -> bool:
        text = f"{row.shown_name} {row.project} {row.model}".casefold()
        states = [] if row.kind == "remainder" else [row.kind, row.state, *row.state.split("_"), "parked" * row.parked]
        words = self.filter.casefold().split()
        return all(word in text or word in states or (len(word) > 3 and row.key.startswith(word)) for word in words)


def _session_id(session: Session) -> str:
    return f"session {session.main.key}"
