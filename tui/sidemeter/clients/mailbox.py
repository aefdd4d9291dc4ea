"""An owner-only folder through which a plugin reports, and is asked to stop things."""

import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import json

from sidemeter import units
from sidemeter.errors import SidemeterError
from sidemeter.units import DAY, SECOND

STOP_TIMEOUT = 5 * SECOND
_KEPT = 7 * DAY


class Mailbox(NamedTuple):
    path: Path

    @property
    def reports(self) -> Path:
        return self.path / "reports"

    @property
    def stops(self) -> Path:
        return self.path / "stops"

    def is_ready(self) -> bool:
        return self.stops.is_dir() and self.reports.is_dir() and self._is_owner_only()

    def make(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for folder in (self.path, self.reports, self.stops):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.path.chmod(0o700)

    @contextmanager
    def asking(self, run: str, wanted: Mapping[str, object]) -> Iterator[str]:
        """A request to one run of a plugin, and its name. It is withdrawn afterwards, and expires if it is not."""
        if not run.isalnum():
            raise SidemeterError("its plugin's report is not understood; run `sidemeter setup`")
        request = self.stops / f"{run}-{os.urandom(6).hex()}.json"
        draft = request.with_name(f".{request.name}")
        try:
            if not self._is_owner_only():
                raise SidemeterError(f"other users can reach {self.path}; `sidemeter setup` mends that")
            draft.write_bytes(json.encode({**wanted, "expires": units.now() + STOP_TIMEOUT}))
            draft.replace(request)
        except OSError as error:
            raise SidemeterError(f"cannot write to {self.stops}: {error.strerror}") from error
        try:
            yield request.name
        finally:
            request.unlink(missing_ok=True)

    def tidy(self, in_use: Set[str]) -> None:
        """Remove old reports whose names are not in use, and requests that a killed sidemeter left."""
        for path in self.path.glob("*/*.json"):
            with suppress(OSError):
                if units.now() - path.stat().st_mtime * SECOND > _KEPT and path.stem not in in_use:
                    path.unlink()

    def _is_owner_only(self) -> bool:
        status = self.path.stat()
        return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
