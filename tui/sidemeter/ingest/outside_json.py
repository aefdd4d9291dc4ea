"""Decoding the JSON that clients write."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

UNREADABLE = (ValueError, RecursionError)
"""What decoding it can raise."""

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def decode_json(data: bytes | memoryview, shape: type[T]) -> T:
    """A client may cut text in the middle of an emoji, and strict JSON refuses the half that is left."""
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError:
        if not _SURROGATE.search(data):
            raise
    return msgspec.json.decode(
        json.dumps(json.loads(bytes(data)), ensure_ascii=False).encode(errors="replace"), type=shape
    )


def decode_lines(
    data: memoryview, shape: type[T], second_try: Callable[[bytes], T | None] = lambda _: None
) -> tuple[list[T], int]:
    """The readable lines, and how many were not."""
    with suppress(*UNREADABLE):
        return _decoder(shape).decode_lines(data), 0  # type: ignore[arg-type]
    found, lines = [], [line for line in bytes(data).split(b"\n") if line.strip()]
    for line in lines:
        try:
            found.append(decode_json(line, shape))
        except UNREADABLE:
            if (mended := second_try(line)) is not None:
                found.append(mended)
    return found, len(lines) - len(found)


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def is_whole(line: bytes) -> bool:
    """Whether a last line with no newline is nevertheless complete."""
    with suppress(*UNREADABLE):
        return line.rstrip().endswith(b"}") and bool(decode_json(line, msgspec.Raw))
    return False


def read_json(path: str | Path, shape: type[T]) -> T | None:
    """None for a file that is missing, half written or not understood."""
    try:
        with open(path, "rb", buffering=0) as file:
            return decode_json(file.read(), shape)
    except (OSError, *UNREADABLE):
        return None
