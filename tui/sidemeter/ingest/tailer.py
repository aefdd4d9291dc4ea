"""Reads what is new in a file, for every file source."""

import codecs
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from msgspec.structs import replace

from sidemeter.events import Event, Heard, Position
from sidemeter.sources.files import File
from sidemeter.sources.formats import Format, SourceFile

CHUNK = 2**21
LONGEST_LINE = 128 * 2**20
_LARGEST_DOCUMENT = 8 * 2**20
_CHECKED_BYTES = 256


def bytes_to_read(file: File, position: Position) -> int:
    carries_on = position.version == file.form.version and position.offset <= file.size
    return file.size - position.offset if carries_on else file.size


def read_new(file: File, position: Position) -> Iterator[list[Event]]:
    """Batches of events, each ending with the position after it. A line still being written waits."""
    form = file.form
    with open(file.path, "rb", buffering=0) as opened:
        status = os.fstat(opened.fileno())
        stamp, modified = form.stamp(status), status.st_mtime_ns // 10**6
        source = SourceFile(file.path, modified, file.account, position.first_read or modified)
        heard = Heard(form.source, modified)
        was_replaced = position.offset and _checksum(opened, position.offset) != position.checksum
        if was_replaced or position.version != form.version:  # reading it again doubles nothing
            position = Position(file.path, version=form.version, first_read=source.first_read)
        if form.rewritten:
            document = memoryview(opened.read(min(status.st_size, _LARGEST_DOCUMENT)))
            parsed = form.parse(source, _without_mark(document), position.memory)
            yield [*parsed.events, heard, replace(position, stamp=stamp, memory=parsed.memory)]
            return
        while True:
            lines, end, too_long = _whole_lines(opened, position.offset, status.st_size, form)
            parsed = form.parse(source._replace(end=end), _without_mark(lines), position.memory)
            finished = end == position.offset or end >= status.st_size
            position = replace(
                position,
                stamp=stamp if finished else "",
                offset=end,
                checksum=_checksum(opened, end),
                memory=parsed.memory,
                skipped=position.skipped + parsed.skipped + too_long,
            )
            yield [*parsed.events, heard, position]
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
