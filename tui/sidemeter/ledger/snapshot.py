"""Everything that one frame shows, frozen."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from sidemeter.events import Stop, Tick
from sidemeter.ledger.limits import Outlook
from sidemeter.ledger.tally import Tally
from sidemeter.request import Request
from sidemeter.running import Instance, PluginStatus
from sidemeter.units import DAY

State = Literal[
    "working",
    "tool",
    "needs_you",
    "waiting",
    "idle",
    "scheduled",
    "limited",
    "stopping",
    "stopped",
    "finished",
    "failed",
    "ended",
    "no_signal",
]
RowKind = Literal["session", "agent", "teammate", "workflow", "schedule", "remainder"]
"""A remainder is spend that belongs to no one thread: unattributed or unitemised."""
Split = Literal["agent", "source", "model"]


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
    expires: int | None
    """None where its lifetime is not known."""
    wake_cost: int | None
    """Of rebuilding it cold."""
    fell: bool
    """Its lifetime went from an hour to five minutes."""
    warm_cost: int | None
    """Of reading it again before it expires."""
    lifetime: int

    def is_cold(self, moment: int) -> bool:
        return self.expires is not None and moment >= self.expires

    def cost_at(self, moment: int) -> int | None:
        return self.wake_cost if self.is_cold(moment) else self.warm_cost


class Timetable(NamedTuple):
    """Of a schedule."""

    period: int | None
    """The mean time between runs; None for one that runs once."""
    next_run: int | None
    runs: int
    run_cost: int | None
    """The mean of its latest runs; before any, one request at the session's present size."""

    @property
    def daily_cost(self) -> int | None:
        return self.run_cost * DAY // self.period if self.run_cost is not None and self.period else None


class Row(Struct, frozen=True, gc=False, kw_only=True):
    key: str
    kind: RowKind
    client: str
    session: str
    """Whose process it runs in. A teammate in a pane has its own, though it stands under its lead."""
    name: str
    """Safe to store and to pass on."""
    live_name: str = ""
    """Its client's name for it, where that may repeat a prompt."""
    aliases: tuple[str, ...] = ()
    """What else it can be found by."""
    stop_id: str = ""
    """What its client stops it by; empty where that is not known."""
    project: str
    parent: str
    state: State = "no_signal"
    alive: bool = False
    since: int = 0
    detail: str = ""
    """The tool that it is in, what it waits on, the limit that it hit or the error that ended it."""
    parked: bool = False
    """It is between turns, and `detail` is what will wake it."""
    busy: bool = False
    """Its command shows signs of work."""
    idle_for: int | None = None
    """How long it has waited with no request and no sign of work, while nothing below it works."""
    is_unseen: bool = False
    """Of a session: its terminal has quit, and something in it is still at work."""
    resets: int | None = None
    continues: bool = False
    started: int
    last_request: int
    model: str
    own: Tally
    below: Tally | None = None
    """For a workflow, what its agents spent; for a schedule, its runs. Other rows hold the same requests."""
    reported_cost: int = 0
    """The client's own figure for an agent, where the plugin has one."""
    recent: Tally = Tally()
    rate: int | None = None
    """What it is spending at present, an hour. None if it is not, or has not been for long enough to measure."""
    cache: Cache | None
    cadence: Cadence
    timetable: Timetable | None = None
    stop: Stop | None
    label: str = ""

    @property
    def shown_name(self) -> str:
        return self.live_name or self.name

    @property
    def spent(self) -> Tally:
        return self.own if self.below is None else self.below

    @property
    def is_agent(self) -> bool:
        return self.kind in ("agent", "teammate")

    @property
    def is_idle(self) -> bool:
        return self.state == "idle"

    @property
    def has_own_process(self) -> bool:
        return self.key == self.session


class Session(NamedTuple):
    main: Row
    rows: tuple[Row, ...]
    """All but the main thread."""
    total: Tally
    counted: Tally
    """The part of `total` that the client counts as this session's: all but its teammates in panes."""
    recent: Tally
    rate: int | None
    instances: Mapping[str, Instance]
    """By session: its own, and those of its teammates in panes."""
    plugins: Mapping[str, PluginStatus]
    """Likewise, where the plugin is loaded."""
    telemetry_lag: int
    """For how long requests have gone on since its last telemetry; zero if it never sent any."""
    unread: str
    """Why what it is doing may be out of date; nothing if it is not."""

    @property
    def instance(self) -> Instance | None:
        return self.instances.get(self.main.key)

    @property
    def plugin(self) -> PluginStatus | None:
        return self.plugins.get(self.main.key)

    @property
    def alive(self) -> bool:
        return self.main.alive or any(row.alive for row in self.rows)

    def row(self, key: str) -> Row | None:
        return next((row for row in (self.main, *self.rows) if row.key == key), None)

    def descendants(self, key: str) -> list[Row]:
        """Parents before their children."""
        rows = [row for row in self.rows if row.kind != "remainder" and row.key != key]
        found = [row for row in rows if row.parent == key]
        for parent in found:
            found += [row for row in rows if row.parent == parent.key and row not in found]
        return found


class Period(NamedTuple):
    """The time range that the panes draw."""

    since: int
    until: int
    step: int
    slots: dict[int, Tally]
    splits: Mapping[Split, Mapping[str, Mapping[int, Tally]]]
    """The slots of each agent, source and model. They may reach outside the period."""
    total: Tally
    misses: tuple[Request, ...] = ()
    """Oldest first."""
    names: Mapping[str, str] = {}
    """Of its threads."""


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
    limits: tuple[Outlook, ...]
    sessions: tuple[Session, ...]
    period: Period
    misses: tuple[Request, ...]
    """The newest few."""
    alerts: tuple[Alert, ...] = ()
    health: tuple[Health, ...] = ()
    problems: tuple[str, ...] = ()
    needs_setup: bool = False
    loading: float | None = None
    """The share of history read, while it is being read."""

    def rows(self) -> list[Row]:
        return [row for session in self.sessions for row in (session.main, *session.rows)]

    def find(self, key: str) -> tuple[Session, Row] | None:
        found = ((session, row) for session in self.sessions for row in (session.main, *session.rows))
        return next((pair for pair in found if pair[1].key == key), None)
