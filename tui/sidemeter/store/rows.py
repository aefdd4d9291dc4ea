"""Structs as rows, and back. A field is the column of its name, and a field that holds structs is JSON."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar
from zlib import crc32

from msgspec import Struct, json
from msgspec.structs import astuple, fields

from sidemeter.ledger.threads import Thread
from sidemeter.request import Request
from sidemeter.store.database import as_json

S = TypeVar("S", bound=Struct)


class Columns(Generic[S]):
    def __init__(self, shape: type[S], first_json: str) -> None:
        """The JSON fields come last, from `first_json` on."""
        self._shape, self.names = shape, shape.__struct_fields__
        self.listed = ", ".join(self.names)
        self._plain = self.names.index(first_json)
        self.plain_listed = ", ".join(self.names[: self._plain])
        self._nested = [
            (json.Decoder(each.type, strict=False).decode, each.default) for each in fields(shape)[self._plain :]
        ]

    def row(self, value: S) -> tuple[Any, ...]:
        values = astuple(value)
        return *values[: self._plain], *[as_json(each) if each else None for each in values[self._plain :]]

    def struct(self, row: Sequence[Any]) -> S:
        """A row may stop short of its JSON columns."""
        plain, texts = row[: self._plain], row[self._plain :]
        if not any(texts):
            return self._shape(*plain)
        nested = [
            decode(text) if text else default for text, (decode, default) in zip(texts, self._nested, strict=True)
        ]
        return self._shape(*plain, *nested)


REQUEST = Columns(Request, first_json="last_pass")
THREAD = Columns(Thread, first_json="inherited")


def path_hash(path: str) -> int:
    """Two checksums, since importing hashlib would add a twentieth to every command."""
    text = path.encode()
    return crc32(text) << 31 ^ crc32(text[::-1])
