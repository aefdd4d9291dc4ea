"""What the screen remembers from one run to the next."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, json

from sidemeter.ingest.outside_json import read_json
from sidemeter.ledger.snapshot import Split


class Preferences(Struct):
    sort: str = "start"
    list_sorts: dict[str, str] = {}
    length: int = 0
    """Of the panes' range."""
    focus: str = "agents"
    colours: Split = "agent"

    @classmethod
    def load(cls, path: Path) -> "Preferences":
        return read_json(str(path), cls) or cls()

    def save(self, path: Path) -> None:
        with suppress(OSError):
            path.write_bytes(json.encode(self))
