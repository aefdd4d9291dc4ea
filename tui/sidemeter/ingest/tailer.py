"""Reads what is new in a file, for every file source."""

import codecs
import errno
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from msgspec.structs import replace

from sidemeter.events import Event, Heard, Position
from sidemeter.ingest.files import File
from sidemeter.ingest.formats import Parsed, Parser, SourceFile
from sidemeter.ingest.outside_json import is_whole

CHUNK = 2**21
LONGEST_LINE = 128 * 2**20
_LARGEST_DOCUMENT = 512 * 2**20
_CHECKED_BYTES = 256

_Step = tuple[Parsed, Position]


def bytes_to_read(file: File, position: Position) -> int:
    carries_on = (
        position.version == file.form.version and file.form.shape != "document" and position.offset <= file.size
    )
    return file.size - position.offset if carries_on else file.size


def read_new(file: File, position: Position) -> Iterator[list[Event]]:
    """Batches of events, each ending with the position after it. A line still being written waits."""
    form = file.form
    with open(file.path, "rb", buffering=0) as opened:
        status = os.fstat(opened.fileno())
        modified, stamp = form.measure(file.path, status)
        source = SourceFile(file.path, modified, file.account, position.first_read or modified)
        was_replaced = (
            form.shape == "log" and position.offset and _checksum(opened, position.offset) != position.checksum
        )
        if was_replaced or position.version != form.version:  # reading it again doubles nothing
            position = Position(file.path, version=form.version, first_read=source.first_read)
        read = {"log": _read_log, "document": _read_document, "database": _read_database}[form.shape]
        for parsed, after in read(opened, source._replace(end=status.st_size), form.parse, position):
            is_unfinished = parsed.has_more or parsed.may_change or parsed.problem
            yield [
                *parsed.events,
                Heard(form.client, form.source, modified),
                replace(after, stamp="" if is_unfinished else stamp),
            ]
            if parsed.problem:
                raise OSError(errno.EINVAL, parsed.problem)


def _read_log(opened: BinaryIO, source: SourceFile, parse: Parser, position: Position) -> Iterator[_Step]:
    has_more = True
    while has_more:
        lines, end, too_long = _whole_lines(opened, position.offset, source.end)
        parsed = parse(source._replace(end=end), _without_mark(lines), position.memory)
        has_more, skipped = position.offset != end < source.end, position.skipped + parsed.skipped + too_long
        position = replace(position, offset=end, checksum=_checksum(opened, end), memory=parsed.memory, skipped=skipped)
        yield parsed._replace(has_more=has_more), position


def _read_document(opened: BinaryIO, source: SourceFile, parse: Parser, position: Position) -> Iterator[_Step]:
    if source.end > _LARGEST_DOCUMENT:
        raise OSError(errno.EFBIG, f"it is larger than {_LARGEST_DOCUMENT >> 20} MiB")
    parsed = parse(source, _without_mark(memoryview(opened.read(source.end))), position.memory)
    yield parsed, replace(position, memory=parsed.memory, skipped=parsed.skipped)


def _read_database(_: BinaryIO, source: SourceFile, parse: Parser, position: Position) -> Iterator[_Step]:
    parsed = Parsed([], has_more=True)
    while parsed.has_more:
        parsed = parse(source, memoryview(b""), position.memory)
        position = replace(position, offset=source.end, memory=parsed.memory, skipped=position.skipped + parsed.skipped)
        yield parsed, position


def _without_mark(text: memoryview) -> memoryview:
    return text[len(codecs.BOM_UTF8) :] if bytes(text[:3]) == codecs.BOM_UTF8 else text


def _whole_lines(file: BinaryIO, offset: int, size: int) -> tuple[memoryview, int, bool]:
    """About a chunk of complete lines, the offset after them, and whether a line past the limit was dropped."""
    file.seek(offset)
    lines = file.read(max(0, min(CHUNK, size - offset)))
    cut = lines.rfind(b"\n") + 1
    if cut < len(lines) < CHUNK and is_whole(lines[cut:]):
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
