"""What the tailer and a file's reader know of each other."""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Literal, NamedTuple

from sidemeter.events import Event
from sidemeter.ingest.values import plausible_times
from sidemeter.request import Source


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
    has_more: bool = False
    """Of a database: its reader is to be called again at once."""
    may_change: bool = False
    """Of a database: what it means can change while it stays the same, so it never counts as read."""
    problem: str = ""
    """Why some of it cannot be read."""


Parser = Callable[[SourceFile, memoryview, bytes], Parsed]


class Format(NamedTuple):
    client: str
    source: Source
    reader: str
    """A `Parser`, as `module:function`. It is imported at first need, since most commands find nothing new to read.

    It takes whole lines, and the memory that it returned for the lines before.
    """
    version: int
    """Raised when the reader learns to take more, so that files are read again from their start."""
    shape: Literal["log", "document", "database"] = "log"
    """A log of lines grows, and a document is replaced whole. A database's reader gets no lines, and opens it."""

    @property
    def parse(self) -> Parser:
        module, _, function = self.reader.partition(":")
        parser: Parser = getattr(import_module(module), function)
        return parser

    def measure(self, path: str, status: os.stat_result) -> tuple[int, str]:
        """When a file last changed, and a stamp that differs after any change."""
        size, modified = status.st_size, status.st_mtime_ns
        if self.shape == "database":
            with suppress(FileNotFoundError):
                log = os.stat(f"{os.path.realpath(path)}-wal")
                size, modified = size + log.st_size, max(modified, log.st_mtime_ns)
        return modified // 10**6, f"{size} {modified} {self.version}"
