"""What the tailer and a file's reader know of each other."""

import os
from collections.abc import Callable
from typing import NamedTuple

from sidemeter.events import Event
from sidemeter.request import Source
from sidemeter.sources.values import plausible_times


class SourceFile(NamedTuple):
    path: str
    modified: int
    account: str = ""
    first_read: int = 0
    """Its modification time when it was first read."""
    end: int = 0
    """The offset after the lines that are being read."""

    @property
    def plausible(self) -> range:
        """The times that it can hold. Its own time counts, so that a clock set back makes nothing in it absurd."""
        return plausible_times(self.modified)


class Parsed(NamedTuple):
    events: list[Event]
    memory: bytes = b""
    skipped: int = 0


class Format(NamedTuple):
    source: Source
    parse: Callable[[SourceFile, memoryview, bytes], Parsed]
    """Takes whole lines, and the memory that it returned for the lines before."""
    version: int
    """Raised when `parse` learns to take more, so that files are read again from their start."""
    rewritten: bool = False
    """The file is one document that is replaced, not a log that grows."""
    is_whole: Callable[[bytes], bool] | None = None
    """Whether a last line with no newline is nevertheless complete."""

    def stamp(self, status: os.stat_result) -> str:
        return f"{status.st_size} {status.st_mtime_ns} {self.version}"
