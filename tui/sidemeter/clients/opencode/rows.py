"""The fields of OpenCode's messages and parts that sidemeter uses."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from sidemeter.ingest.values import MOST_DOLLARS, Millis, Tokens

_ABSENT = Raw()


class CacheTokens(Struct, frozen=True):
    read: Tokens = 0
    write: Tokens = 0


class Usage(Struct, frozen=True):
    """`input` leaves out the cache. So does `output` the `reasoning`, unless the `total` shows otherwise."""

    total: Tokens | None = None
    input: Tokens = 0
    output: Tokens = 0
    reasoning: Tokens = 0
    cache: CacheTokens = CacheTokens()

    @property
    def all_output(self) -> int:
        holds_reasoning = self.total == self.input + self.output + self.cache.read + self.cache.write
        return self.output if holds_reasoning else self.output + self.reasoning


class Times(Struct, frozen=True):
    completed: Millis | None = None
    start: Millis | None = None
    end: Millis | None = None


class Failure(Struct):
    name: str = ""


class Message(Struct):
    role: str = ""
    parent_id: str = field(default="", name="parentID")
    agent: str = ""
    mode: str = ""
    model: str = field(default="", name="modelID")
    provider: str = field(default="", name="providerID")
    cost: Annotated[float, Meta(ge=0, le=MOST_DOLLARS)] | None = None
    tokens: Usage = Usage()
    time: Times = Times()
    finish: str | None = None
    error: Failure | None = None

    @property
    def is_open(self) -> bool:
        return self.role == "assistant" and not (self.time.completed or self.error)

    @property
    def was_aborted(self) -> bool:
        return bool(self.error and self.error.name == "MessageAbortedError")


class ToolInput(Struct):
    command: Any = None


class ToolMetadata(Struct, rename="camel"):
    session_id: Any = None


class ToolState(Struct):
    status: str = ""
    input: ToolInput | str | None = None
    output: Raw = _ABSENT
    error: Any = None
    metadata: ToolMetadata | None = None
    time: Times = Times()

    @property
    def was_refused(self) -> bool:
        return str(self.error).startswith(("The user rejected permission", "The user dismissed"))


class Part(Struct):
    type: str = ""
    tool: str = ""
    state: ToolState = field(default_factory=ToolState)
