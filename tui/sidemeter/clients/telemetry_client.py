"""A client whose whole setup is one addition to its settings, which sends its telemetry here."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sidemeter.clients.base import Change, Client, Finding, Folders
from sidemeter.config import Receiver
from sidemeter.ledger.snapshot import Session

if TYPE_CHECKING:
    from sidemeter.clients.telemetry_setting import TelemetrySetting


def receipt_of(folder: Path) -> Path:
    return folder / "sidemeter" / "setup.json"


class TelemetryClient(Client):
    hidden_requests: str
    """What only its telemetry shows."""

    def setting(self, folder: Path) -> "TelemetrySetting":
        raise NotImplementedError

    def connect(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> list[Change]:
        without = (
            f"{self.title}'s {self.hidden_requests} go uncounted. "
            "To count them, remove that setting and run this again, or have a collector send a copy here."
        )
        return [self.setting(folder).connect(receiver, shell, without) for folder in folders]

    def disconnect(self, folders: Folders) -> list[Change]:
        return [self.setting(folder).disconnect() for folder in folders]

    def is_connected(self, folders: Folders) -> bool:
        return any(receipt_of(folder).exists() for folder in folders)

    def checks(self, folders: Folders, receiver: Receiver, shell: Mapping[str, str]) -> Iterator[Finding]:
        from sidemeter.clients.checks import setup_findings

        without = f"not sent here, so {self.hidden_requests} go uncounted"
        yield from setup_findings(self.connect(folders, receiver, shell), "telemetry", without, self.name)

    def live_checks(self, sessions: Sequence[Session], heard: Mapping[str, int], now: int) -> Iterator[Finding]:
        from sidemeter.clients.checks import last_heard

        yield from super().live_checks(sessions, heard, now)
        yield last_heard(heard.get("otlp"), now, "telemetry", f"Setup is needed. {self.after_setup}")
