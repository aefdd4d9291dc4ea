"""Everything that one frame shows, frozen."""

from typing import Literal, NamedTuple

from msgspec import Struct

from sidemeter.events import Client, Kind, Limit, State, Stop, Tick
from sidemeter.ledger.requests import Entry
from sidemeter.ledger.tally import Tally

Condition = State | Literal["stopping", "silent", "none"]
"""`silent` means that no source says whether it still runs. `none` is for rows that are not conversations."""

ALIVE: frozenset[Condition] = frozenset({"working", "tool", "waiting", "parked", "stopping"})


class Cadence(NamedTuple):
    calls: int = 0
    interval: int | None = None
    """The median time between recent ticks."""
    mode: Literal["", "whole", "notes", "off"] = ""
    call_cost: int | None = None
    hourly: int | None = None
    """Projected from the context, the model and the interval, if every tick sends and hits."""
    miss_cost: int | None = None
    """What one call would cost if it missed."""
    sent: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    skipped: tuple[Tick, ...] = ()

    @property
    def skipping(self) -> bool:
        return bool(self.skipped) and self.skipped[-1].at > max(self.sent, default=0)


class Cache(NamedTuple):
    context: int
    expires: int
    wake_cost: int | None
    """Of rebuilding it cold."""
    fell: bool
    """Its lifetime went from an hour to five minutes."""


class Row(Struct, frozen=True, gc=False):
    key: str
    session: str
    name: str
    project: str
    parent: str
    is_agent: bool
    condition: Condition
    since: int
    detail: str
    idle_for: int | None
    """How long it has been parked or blocked with no request, while nothing below it works."""
    is_idle: bool
    started: int
    last_request: int
    model: str
    own: Tally
    recent: Tally
    rate: int | None
    pulse: tuple[int, ...]
    """Cost in each of the last ten minutes."""
    cache: Cache | None
    cadence: Cadence
    stop: Stop | None
    label: str = ""

    @property
    def alive(self) -> bool:
        return self.condition in ALIVE


class Session(NamedTuple):
    main: Row
    rows: tuple[Row, ...]
    """All but the main thread."""
    total: Tally
    recent: Tally
    rate: int | None
    pulse: tuple[int, ...]
    client: Client | None
    has_plugin: bool
    telemetry_lag: int
    """For how long requests have gone on since its last telemetry; zero if it never sent any."""

    @property
    def alive(self) -> bool:
        return self.main.alive or any(row.alive for row in self.rows)

    def descendants(self, key: str) -> list[Row]:
        """Parents before their children."""
        found = [row for row in self.rows if row.is_agent and row.parent == key]
        for parent in found:
            found += [row for row in self.rows if row.parent == parent.key and row.key != key and row not in found]
        return found


class Period(NamedTuple):
    """The time range that the panes draw."""

    since: int
    until: int
    step: int
    slots: dict[int, Tally]
    by_kind: dict[Kind, Tally]
    by_model: dict[str, Tally]
    total: Tally


class Alert(NamedTuple):
    kind: str
    at: int
    message: str
    thread: str = ""
    cost: int = 0


class Health(NamedTuple):
    name: str
    state: Literal["live", "quiet", "off", "failed"]


class Snapshot(NamedTuple):
    now: int
    today: Tally
    recent: Tally
    rate: int | None
    limits: tuple[Limit, ...]
    sessions: tuple[Session, ...]
    period: Period
    misses: tuple[Entry, ...]
    """The newest few."""
    alerts: tuple[Alert, ...] = ()
    health: tuple[Health, ...] = ()
    problems: tuple[str, ...] = ()
    loading: float | None = None
    """The share of history read, while it is being read."""

    def rows(self) -> list[Row]:
        return [row for session in self.sessions for row in (session.main, *session.rows)]

    def find(self, key: str) -> tuple[Session, Row] | None:
        found = ((session, row) for session in self.sessions for row in (session.main, *session.rows))
        return next((pair for pair in found if pair[1].key == key), None)
