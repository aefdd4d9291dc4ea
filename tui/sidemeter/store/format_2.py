"""The shapes in a store of format 2. Its structs are arrays, so the order of their fields is all that names them."""

from typing import Any

from msgspec import Struct

from sidemeter.events import Doing
from sidemeter.request import After, Basis, Kind, Origin, Source


class Usage(Struct, array_like=True):
    model: str
    input: int = 0
    output: int = 0
    read: int = 0
    write: int = 0
    write_1h: int = 0
    fast: bool = False
    searches: int = 0


class Observation(Struct, array_like=True, tag="r"):
    source: Source
    key: str
    request_id: str
    session: str
    thread: str
    at: int
    kind: Kind
    usage: Usage
    duration: int = 0
    version: str = ""
    effort: str = ""
    claim: int = 0
    origin: Origin = ""
    after: After = ""
    diagnosis: str = ""
    reported_cost: int | None = None
    last_pass: Usage | None = None
    advisors: tuple[Usage, ...] = ()
    lifetime_known: bool = True


class Miss(Struct, array_like=True):
    lost: int = 0
    extra: int = 0
    cause: str = ""
    gap: int = 0


class Entry(Struct, array_like=True):
    """A row of `runs` holds a list of these, as MessagePack under LZ4."""

    request: Observation
    observations: tuple[Observation, ...] = ()
    cost: int = 0
    basis: Basis = "unpriced"
    lifetime: int = 0
    lifetime_fell: bool = False
    miss: Miss | None = None
    advisor_costs: tuple[int, ...] = ()


class Activity(Struct, array_like=True, tag=True):
    thread: str
    at: int
    state: Doing
    detail: str = ""
    verdict: bool = False


class Thread(Struct):
    key: str
    session: str = ""
    name: str = ""
    chosen_name: str = ""
    parent: str = ""
    project: str = ""
    first_at: int = 0
    last_at: int = 0
    joined_at: int = 0
    last_reported: int = 0
    doing: Activity | None = None
    verdict: Activity | None = None
    stop: list[Any] | None = None


class Position(Struct, array_like=True, tag=True):
    path: str
    stamp: str = ""
    offset: int = 0
    checksum: int = 0
    memory: bytes = b""
    skipped: int = 0


class TranscriptMemory(Struct):
    claim: int = 0
