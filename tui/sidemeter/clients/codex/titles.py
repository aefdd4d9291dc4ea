"""Codex's index of the titles that it or its user gave to sessions."""

from msgspec import Struct

from sidemeter.clients.codex.files import CODEX
from sidemeter.events import Label
from sidemeter.ingest.formats import Parsed, SourceFile
from sidemeter.ingest.outside_json import decode_lines
from sidemeter.ingest.values import clean


class _Entry(Struct):
    id: str = ""
    thread_name: str | None = None


def parse_titles(file: SourceFile, data: memoryview, memory: bytes) -> Parsed:
    entries, skipped = decode_lines(data, _Entry)
    named = (entry for entry in entries if entry.id and entry.thread_name)
    return Parsed(
        [Label(clean(each.id), name=clean(each.thread_name or ""), client=CODEX) for each in named], b"", skipped
    )
