"""What is known of the clients that are running. It crosses the bus as events do, and is never stored."""

from msgspec import Struct

from sidemeter.request import CLAUDE_CODE


class Teammate(Struct, frozen=True):
    """A member of a team. Only one in a pane of its own has a process."""

    address: str
    joined: int
    pane: str = ""
    pid: int = 0


class Roster(Struct, frozen=True):
    at: int
    members: tuple[Teammate, ...]


class Instance(Struct, frozen=True):
    """A session that is open in a running client."""

    session: str
    started: int
    checked: bool
    """False where it runs in another process namespace or on another system, so that it may have died."""
    name: str = ""
    name_may_be_kept: bool = False
    """It is known not to repeat a prompt."""
    waiting_for: str = ""
    job: str = ""
    """A background session's id, by which its client stops it."""
    tmux: str = ""
    files: tuple[str, ...] = ()
    """Those that it writes where they might not be looked for."""
    pid: int = 0
    """Zero unless it is checked."""
    headless: bool = False
    """It is certain that `pid` is this session's, and has no terminal."""
    suspended: bool = False
    roster: Roster | None = None
    """Of the team that it leads."""
    folder: str = ""
    """Its client's data folder."""
    client: str = CLAUDE_CODE
    asking: frozenset[str] | None = frozenset()
    """Threads that are known to wait for permission. None where that cannot be told from a tool that is running."""
    threads: frozenset[str] | None = None
    """Those that its process holds, where that is known."""
    is_detached: bool = False
    """Its terminal has quit, and its work goes on."""
    is_interruptible: bool = False
    """A stop can end its own turn, and leave it open."""
    obstacle: str = ""
    """Why nothing in it can be stopped."""


class Instances(Struct, tag=True, frozen=True):
    """Every open session."""

    running: tuple[Instance, ...]


Pause = tuple[int, int]
"""From when until when a process did not run, as while a laptop sleeps."""


class PluginStatus(Struct, tag=True, frozen=True):
    """Its progress labels are the model's words."""

    session: str
    at: int
    labels: dict[str, str]
    fault: str = ""
    outdated: bool = False
    costs: dict[str, int] = {}
    """The client's own figure for each agent."""
    schedules: frozenset[str] = frozenset()
    listed_at: int = 0
    """When `schedules` was all that the session had; zero if they were never listed."""
    pauses: tuple[Pause, ...] = ()
