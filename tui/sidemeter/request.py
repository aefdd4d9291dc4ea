"""One model request, in the one form that it keeps from its source to its row in the store.

A source fills in what it saw, which makes an *observation*. The ledger merges the observations of a request, and fills
in the rest. Each field is a column of `requests`, and `store/schema.sql` says what each means.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from sidemeter.units import FOREVER, HOUR, MINUTE

Source = Literal["otlp", "transcript", "debug", "plugin", "total"]
Kind = Literal["main", "agent", "summary", "compaction", "side", "unitemised"]
Origin = Literal["", "notification", "scheduled", "peer", "teammate"]
After = Literal["", "rewind", "tool_search", "microcompact", "resume", "compaction"]
"""What came just before a request and can disturb its cache. Of several, the last in this list counts."""
Basis = Literal["reported", "estimated", "unpriced", "pending", "lost"]
"""The tokens of a `pending` request are not written yet, and those of a `lost` one never will be."""
WITHOUT_TOKENS = ("pending", "lost")

CLAUDE_CODE = "claude-code"
UNATTRIBUTED = "/unattributed"
"""After a session id, the thread of requests that no source has tied to one agent."""
UNITEMISED = "/unitemised"
"""After a session id, the thread of what its client's own total has beyond the known requests."""
# Added to a file's claim on a request. Between equals, the file that was finished first made it.
PERHAPS_COPIED = 2**45  # every line after /clear looks like this too
COPIED = 2**46
IN_A_SUBAGENT = 2**47

SHORT_LIFETIME = 5 * MINUTE
LONG_LIFETIME = HOUR
UNKNOWN_LIFETIME = FOREVER

WORK = ("main", "agent")
"""The kinds of request that carry a conversation forward."""
_SHARED_WITH_SIDE_PASSES = (
    *("source", "session", "thread", "at", "origin", "claim", "reader"),
    *("project", "branch", "skill", "turn", "account"),
)


class Usage(Struct, frozen=True, gc=False, omit_defaults=True):
    """Tokens billed at one model's rates. `input` excludes the cache; `write` includes `write_1h`."""

    model: str
    input: int = 0
    output: int = 0
    read: int = 0
    write: int = 0
    write_1h: int = 0
    fast: bool = False
    us_only: bool = False
    searches: int = 0
    tier: str = ""

    @property
    def prompt(self) -> int:
        return self.input + self.read + self.write


class Parent(Struct, frozen=True, gc=False):
    """The request that another carries on from, and whose cache it should read."""

    key: str
    started: int
    at: int
    usage: Usage
    version: str
    effort: str
    turn: str
    lifetime: int


class Request(Struct, tag=True, frozen=True, gc=False, omit_defaults=True):
    source: Source
    key: str
    request_id: str
    session: str
    thread: str
    at: int
    kind: Kind
    model: str
    input: int = 0
    output: int = 0
    read: int = 0
    write: int = 0
    write_1h: int = 0
    duration: int = 0
    version: str = ""
    effort: str = ""
    origin: Origin = ""
    claim: int = 0
    reader: int = 0
    project: str = ""
    branch: str = ""
    skill: str = ""
    turn: str = ""

    # The ledger's.
    account: str = ""
    agent_type: str = ""
    cost: int = 0
    basis: Basis = "unpriced"
    client_cost: int = 0
    lifetime: int = 0

    # From here on, most requests in a transcript have the defaults.
    client: str = CLAUDE_CODE
    tier: str = ""
    fast: bool = False
    us_only: bool = False
    searches: int = 0
    after: After = ""
    diagnosis: str = ""
    client_cause: str = ""
    reported_cost: int | None = None
    lifetime_known: bool = True
    unfinished: bool = False
    counted: bool = True

    # The ledger's.
    client_cost_known: bool = True
    lifetime_fell: bool = False
    miss_cause: str = ""
    miss_tokens: int = 0
    miss_cost: int = 0
    miss_gap: int = 0

    last_pass: Usage | None = None
    parent: Parent | None = None
    miss_parent: Parent | None = None
    side_passes: tuple[Usage, ...] = ()
    observations: tuple["Request", ...] = ()

    @property
    def prompt(self) -> int:
        return self.input + self.read + self.write

    @property
    def started(self) -> int:
        return self.at - self.duration

    @property
    def context(self) -> "Billed":
        """The tokens of the conversation as it stood at the end."""
        return self.last_pass or self

    @property
    def carries_on(self) -> bool:
        """It took its thread's cached conversation a step further."""
        return self.lifetime > 0 and self.kind != "summary"

    @property
    def lapsed_lifetime(self) -> int:
        """Of the cache that it missed. It may be `UNKNOWN_LIFETIME`."""
        return (self.miss_parent and self.miss_parent.lifetime) or self.lifetime

    @property
    def is_reported(self) -> bool:
        """Telemetry has had it."""
        return self.source == "otlp" or bool(self.observations)

    def as_parent(self) -> Parent:
        usage = self.last_pass or Usage(self.model, self.input, self.output, self.read, self.write, fast=self.fast)
        return Parent(self.key, self.started, self.at, usage, self.version, self.effort, self.turn, self.lifetime)

    def side_rows(self) -> list["Request"]:
        """A side pass is billed at another model's rates, so it has a row of its own, which is not counted."""
        shared = {name: getattr(self, name) for name in _SHARED_WITH_SIDE_PASSES}
        return [
            Request(
                key=f"{self.key} side {number}", request_id="", kind="side", counted=False, **shared, **asdict(usage)
            )
            for number, usage in enumerate(self.side_passes)
        ]


Billed = Usage | Request
"""Either has a model and its tokens, under the same names."""
