"""Reads what is new in a file, for every file source."""

import codecs
import os
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from sidemeter.events import Event, Heard, Position, Source

CHUNK = 2**21
LONGEST_LINE = 128 * 2**20
_LARGEST_DOCUMENT = 8 * 2**20
_CHECKED_BYTES = 256


class Parsed(NamedTuple):
    events: list[Event]
    memory: bytes = b""
    skipped: int = 0


class Format(NamedTuple):
    source: Source
    parse: Callable[[str, int, memoryview, bytes], Parsed]
    """Takes the path, its modification time, whole lines, and the memory that it returned for the lines before."""
    rewritten: bool = False
    """The file is one document that is replaced, not a log that grows."""
    is_whole: Callable[[bytes], bool] | None = None
    """Whether a last line with no newline is nevertheless complete."""
    version: int = 0
    """Raised when `parse` learns to take more, so that files are read again from their start."""


def stamp_of(status: os.stat_result, form: Format) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {form.version}"


def read_new(position: Position, form: Format) -> Iterator[list[Event]]:
    """Batches of events, each ending with the position after it. A line still being written waits."""
    path = position.path
    if position.version != form.version:
        position = Position(path)
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        stamp, modified = stamp_of(status, form), status.st_mtime_ns // 10**6
        if form.rewritten:
            parsed = form.parse(
                path,
                modified,
                _without_mark(memoryview(file.read(min(status.st_size, _LARGEST_DOCUMENT)))),
                position.memory,
            )
            yield [
                *parsed.events,
                Heard(form.source, modified),
                Position(path, stamp, memory=parsed.memory, version=form.version),
            ]
            return
        if position.offset and _checksum(file, position.offset) != position.checksum:
            position = Position(path)  # truncated or replaced; reading it again doubles nothing

        offset, memory, skipped = position.offset, position.memory, position.skipped
        while True:
            lines, end, too_long = _whole_lines(file, offset, status.st_size, form)
            parsed = form.parse(path, modified, _without_mark(lines), memory)
            finished = end == offset or end >= status.st_size
            offset, memory, skipped = end, parsed.memory, skipped + parsed.skipped + too_long
            position = Position(
                path, stamp if finished else "", offset, _checksum(file, offset), memory, skipped, form.version
            )
            yield [*parsed.events, Heard(form.source, modified), position]
            if finished:
                return


def _without_mark(text: memoryview) -> memoryview:
    return text[len(codecs.BOM_UTF8) :] if bytes(text[:3]) == codecs.BOM_UTF8 else text


def _whole_lines(file: BinaryIO, offset: int, size: int, form: Format) -> tuple[memoryview, int, bool]:
    """About a chunk of complete lines, the offset after them, and whether a line past the limit was dropped."""
    file.seek(offset)
    lines = file.read(max(0, min(CHUNK, size - offset)))
    cut = lines.rfind(b"\n") + 1
    if cut < len(lines) < CHUNK and form.is_whole and form.is_whole(lines[cut:]):
        cut = len(lines)
    if cut or len(lines) < CHUNK:
        return memoryview(lines)[:cut], offset + cut, False
    while piece := file.read(CHUNK):  # find the end of a long line before deciding to hold it
        if cut := piece.find(b"\n") + 1:
            end = file.tell() - len(piece) + cut
            too_long = end - offset > LONGEST_LINE
            file.seek(offset)
            return memoryview(b"" if too_long else file.read(end - offset)), end, too_long
    return memoryview(b""), offset, False


def _checksum(file: BinaryIO, offset: int) -> int:
    """Of the start and the end of what was read."""
    count = min(offset, _CHECKED_BYTES)
    file.seek(0)
    head = file.read(count)
    file.seek(offset - count)
    return zlib.crc32(head + file.read(count))
