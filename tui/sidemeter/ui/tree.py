"""Which rows the live tree lists, and in what order."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.ledger.tally import Tally
from sidemeter.reports.agents import nested
from sidemeter.ui.crowding import Crowd, Family, Shown

SORTS: dict[str, Callable[[Row, Tally, int | None], object]] = {
    "start": lambda row, tally, rate: 0,
    "cost": lambda row, tally, rate: -tally.cost,
    "rate": lambda row, tally, rate: -(rate or 0),
    "cache": lambda row, tally, rate: 2 if row.recent.hit_rate is None else row.recent.hit_rate,
    "idle": lambda row, tally, rate: -(row.idle_for or 0),
    "name": lambda row, tally, rate: row.shown_name.casefold(),
}
MORE_SESSIONS = "more sessions"
_AFTER_THE_RUNNING = 10**9


class Item(NamedTuple):
    id: str
    shape: Literal["session", "thread", "note", "more"]
    session: Session
    row: Row
    depth: int = 0
    is_open: bool = True
    hidden: Sequence[Row] = ()
    """What a `more` row stands for: rows of its session, or other sessions' main threads."""
    hidden_cost: int = 0
    has_namesake: bool = False


class Tree:
    """Order is fixed when a row first appears or a sort is chosen, so rows never trade places on their own."""

    def __init__(self, sort: str) -> None:
        self.sort = sort if sort in SORTS else "start"
        self.filter = ""
        self._places: dict[str, int] = {}
        self._next_place = 0
        self._ended: set[str] = set()
        self._unfolded: dict[str, bool] = {}
        """By session, where the user has chosen."""
        self._shown = Shown()

    def items(self, snapshot: Snapshot, room: int, selected: str, with_notes: bool, hold_still: bool) -> list[Item]:
        """Those that matter most, within `room` lines. What the user has unfolded or filtered for is all listed."""
        self._place(snapshot)
        sessions = sorted(snapshot.sessions, key=lambda session: self._places[session_id(session)])
        families = [family for session in sessions if (family := self._family(session))]
        crowd = Crowd(families, snapshot, with_notes, lists_all=bool(self.filter or self._unfolded.get(MORE_SESSIONS)))
        self._shown = shown = crowd.choose(room, selected, self._shown, hold_still)
        items = [item for family in families if family.id in shown.rows for item in self._items(family, shown)]
        if left_out := [family.session for family in families if family.id not in shown.rows]:
            hidden, cost = [each.main for each in left_out], sum(each.total.cost for each in left_out)
            items.append(Item(MORE_SESSIONS, "more", left_out[0], hidden[0], hidden=hidden, hidden_cost=cost))
        return items

    def start_over(self, sort: str = "") -> None:
        self.sort = sort or self.sort
        self._places.clear()

    def toggle(self, item: Item) -> str:
        """Returns the id of the row that stands for it afterwards."""
        name = item.id if item.id == MORE_SESSIONS else session_id(item.session)
        self._unfolded[name] = item.shape == "more" or not item.is_open
        return name

    def toggle_all(self, items: Sequence[Item]) -> None:
        """Unfolding them all goes back to showing what matters most."""
        if any(item.shape == "session" and item.is_open for item in items):
            self._unfolded = {name: False for name in self._places if name.startswith("session ")}
        else:
            self._unfolded = {}

    def matches(self, row: Row) -> bool:
        text = f"{row.shown_name} {row.project} {row.model}".casefold()
        states = (
            []
            if row.kind == "remainder"
            else [row.kind, row.client, row.state, *row.state.split("_"), "parked" * row.parked]
        )
        words = self.filter.casefold().split()
        return all(word in text or word in states or (len(word) > 3 and row.key.startswith(word)) for word in words)

    def _place(self, snapshot: Snapshot) -> None:
        ended = {session_id(session) for session in snapshot.sessions if not session.alive}
        for resumed in self._ended - ended:
            self._places.pop(resumed, None)
        self._ended = ended
        names = {
            name for session in snapshot.sessions for name in (session_id(session), *(r.key for r in session.rows))
        }
        if names == self._places.keys():
            return
        key, order = SORTS[self.sort], dict[str, tuple[object, ...]]()
        for session in snapshot.sessions:
            main = session.main
            order[session_id(session)] = (0, not session.alive, key(main, session.total, session.rate), -main.started)
            order |= {row.key: (1, key(row, row.spent, row.rate), row.started, row.key) for row in session.rows}
        self._places = {name: place for name, place in self._places.items() if name in names}
        self._unfolded = {name: is_open for name, is_open in self._unfolded.items() if name in {*names, MORE_SESSIONS}}
        for name in sorted(names - self._places.keys(), key=lambda name: (order[name], name)):
            self._next_place += 1
            # A running session goes after the others that run, and before all that had ended when they were placed.
            self._places[name] = self._next_place + _AFTER_THE_RUNNING * (name in ended)

    def _family(self, session: Session) -> Family | None:
        rows = sorted(session.rows, key=lambda row: (row.kind == "remainder", self._places[row.key]))
        if not self.filter or self.matches(session.main):
            rows = [session.main, *rows] if rows else []
        elif not (rows := list(filter(self.matches, rows))):
            return None
        name = session_id(session)
        return Family(name, session, rows, True if self.filter else self._unfolded.get(name))

    def _items(self, family: Family, shown: Shown) -> Iterator[Item]:
        session, main = family.session, family.session.main
        rows = [row for row in family.rows if row.key in shown.rows]
        yield Item(family.id, "session", session, main, is_open=bool(rows))
        if family.id in shown.notes:
            yield Item(f"note {family.id}", "note", session, main)
        names = Counter(row.shown_name for row in rows)
        own = [(main, 1)] if main.key in shown.rows else []
        for row, depth in (*own, *nested(row for row in rows if row is not main)):
            yield Item(row.key, "thread", session, row, depth, has_namesake=names[row.shown_name] > 1)
            if row.key in shown.notes:
                yield Item(f"note {row.key}", "note", session, row, depth)
        if rows and (hidden := [row for row in family.rows if row.key not in shown.rows]):
            cost = sum(row.own.cost for row in hidden)
            yield Item(f"more {family.id}", "more", session, main, 1, hidden=hidden, hidden_cost=cost)


def session_id(session: Session) -> str:
    return f"session {session.main.key}"
