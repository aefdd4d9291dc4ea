"""What crosses the bus. Nothing past here knows a wire format.

A *thread* is one conversation with one prompt cache: a subagent, under its agent id, or a session's
main thread, under the session id. Events may arrive in any order and any number of times.
The store keeps some of these as JSON, so the names of their fields are part of its format.
"""

from typing import Literal

from msgspec import Struct

from sidemeter.request import CLAUDE_CODE, Origin, Request, Source
from sidemeter.running import Instances, PluginStatus

Doing = Literal["working", "tool", "waiting", "parked", "limited", "finished", "failed", "stopped", "ended"]
"""`parked` is an agent between turns, which its own background work or a message will wake."""
Outcome = Literal["", "ok", "error", "denied"]
"""Of a tool call. It has none until its result comes."""
Awaited = Literal["", "agent", "user"]
"""Whom a tool call waits for by its nature, as a launch or a question does."""
Role = Literal["", "teammate", "workflow", "schedule"]
"""What a thread is, where it is not a plain session or agent. A workflow or a schedule makes no requests itself."""


class Turn(Struct, tag=True, frozen=True):
    """A main thread was set to work."""

    key: str
    at: int
    origin: Origin | None
    """None where the source does not say."""
    schedule: str = ""


class ToolCall(Struct, tag=True, frozen=True, gc=False):
    """Never its input or its output."""

    thread: str
    at: int
    id: str
    request: str
    name: str
    outcome: Outcome = ""
    result_bytes: int = 0


class Label(Struct, tag=True, frozen=True):
    """Who a thread is. An empty field says nothing."""

    thread: str
    session: str = ""
    name: str = ""
    chosen_name: str = ""
    """Set by the user, so it outranks a generated `name`."""
    parent: str = ""
    project: str = ""
    at: int = 0
    """When `session` held. A running agent moves to the session that /clear starts."""
    role: Role = ""
    team: str = ""
    teammate: str = ""
    """Its name in `team`."""
    conversation: str = ""
    """For a teammate's address, `name@team`: the session in which that teammate runs, if it has one of its own."""
    task: str = ""
    """For a workflow: the id by which its run is stopped."""
    default_name: str = ""
    """For want of any other."""
    account: str = ""
    agent_type: str = ""
    reported_type: str = ""
    """As its requests name it. `agent_type`, from its launch, outranks this."""
    turn: str = ""
    turn_at: int = 0
    """When an agent was seen in `turn`. The earliest turn is the one that launched it."""
    withheld: str = ""
    """A name that repeats a prompt. It is never stored, and any stored copy of it is erased."""
    client: str = ""


class Call(Struct, frozen=True):
    """A tool call that has no result yet."""

    id: str
    tool: str
    at: int
    command: int = 0
    """A checksum of its shell command: enough to tell its process from the others, and too short to give it away."""
    cron: str = ""
    description: str = ""
    """Of the agent that it launches, as is the next."""
    agent_type: str = ""
    awaits: Awaited = ""


class Activity(Struct, tag=True, frozen=True):
    thread: str
    at: int
    state: Doing
    detail: str = ""
    verdict: bool = False
    """The client's word on the thread, as against what its own transcript suggests."""
    calls: tuple[Call, ...] = ()
    background: tuple[int, ...] = ()
    """The checksums of the last few commands that it left running."""
    resets: int | None = None
    """When the limit that it hit lifts."""
    continues: bool = False
    """It is set to carry on by itself then."""


class Finish(Struct, tag=True, frozen=True):
    """An agent's run ended, by a source that cannot say how: it may have failed, or be parked."""

    thread: str
    at: int


class Schedule(Struct, tag=True, frozen=True):
    """When a loop or a wake-up runs. Never what it says."""

    thread: str
    at: int
    job: str
    cron: str
    recurring: bool
    next_run: int | None


class Decision(Struct, tag=True, frozen=True):
    """A tool call in this session was allowed or refused, so it is not waiting for permission."""

    thread: str
    at: int
    call: str


class Command(Struct, frozen=True):
    """A child process of a client, with all below it."""

    pid: int
    started: int
    checksum: int
    """As in a `Call`."""
    measured_at: int
    cpu: int
    """Milliseconds used by then."""
    traffic: int
    """Bytes read and written by then."""
    worked_at: int
    """When it last showed signs of work; zero if it never has."""


class Commands(Struct, tag=True, frozen=True):
    """One look at what a session's process is running."""

    thread: str
    at: int
    running: tuple[Command, ...]


class SessionTotal(Struct, tag=True, frozen=True):
    """The client's own running total, as one of a session's processes had it."""

    session: str
    at: int
    cost: int
    started: int
    """When the count began. A fork carries on its parent's count, and so shares this."""
    until: int
    """It covers no request after this time."""
    live: bool = False
    run: str = ""
    """The same in each total of that process."""
    base: int | None = None
    """What the count stood at when the process took it up; None where that is not known."""
    since: int = 0
    """It covers no request before this time."""


class Tick(Struct, tag=True, frozen=True):
    """A summary timer fired."""

    thread: str
    at: int
    outcome: Literal["whole", "notes", "skipped", "off"]
    reason: str = ""


class Compaction(Struct, tag=True, frozen=True):
    thread: str
    at: int
    before: int
    after: int


class Part(Struct, frozen=True):
    """The size of something loaded into the context; never its content."""

    category: str
    tokens: int
    path: str = ""
    lines: int = 0
    cut: bool = False


class Loaded(Struct, tag=True, frozen=True):
    """What a transcript shows being loaded, with sizes estimated from its length."""

    thread: str
    at: int
    parts: tuple[Part, ...]


class Offered(Struct, tag=True, frozen=True):
    """The skills or MCP servers that a main thread was told of, with the tokens of each; or a skill that any used."""

    thread: str
    at: int
    skills: dict[str, int] = {}
    servers: dict[str, int] = {}
    """Their tools' definitions."""
    instructions: dict[str, int] = {}
    """Each server's own."""
    skill_used: str = ""


class Stop(Struct, tag=True, frozen=True):
    """A step in a stop that sidemeter asked for."""

    thread: str
    at: int
    step: Literal["stopping", "stopped", "failed"]
    reason: str
    asked_at: int = 0
    wakes: str = ""
    """The thread that the stop wakes for a request."""


class Breakdown(Struct, tag=True, frozen=True):
    """The client's own count of what a main thread has loaded."""

    thread: str
    at: int
    parts: tuple[Part, ...]
    compacts_at: int | None = None
    """The size at which it compacts by itself."""


class Limit(Struct, tag=True, frozen=True):
    """A plan limit, as its client reported it."""

    window: str
    at: int
    percent: float
    resets: int | None
    account: str = ""
    repeated_at: int = 0
    client: str = CLAUDE_CODE

    @property
    def seen_at(self) -> int:
        return max(self.at, self.repeated_at)


class LimitHit(Struct, tag=True, frozen=True):
    """A plan's limit refused a request. Older clients say neither which nor until when."""

    thread: str
    at: int
    window: str
    resets: int | None
    account: str


class Position(Struct, tag=True, frozen=True):
    """How far a file has been read. It is stored with the events that it covers, so neither outruns the other."""

    path: str
    stamp: str = ""
    """The file's size and modification time, once it is read to the end."""
    offset: int = 0
    checksum: int = 0
    """Of the bytes before `offset`: a file that was replaced no longer matches."""
    memory: bytes = b""
    """What the file's reader needs to carry on."""
    skipped: int = 0
    version: int = 0
    """Of that reader."""
    first_read: int = 0
    """The file's modification time when it was first read."""


class Heard(Struct, tag=True, frozen=True):
    """A source has shown signs of life."""

    client: str
    source: Source
    at: int


Mark = Tick | Compaction | Loaded | Offered | LimitHit | Stop | Decision
AboutThread = Label | Activity | Finish | Schedule | Commands
Event = (
    Request
    | Turn
    | ToolCall
    | AboutThread
    | SessionTotal
    | Mark
    | Breakdown
    | Limit
    | Position
    | Heard
    | Instances
    | PluginStatus
)
