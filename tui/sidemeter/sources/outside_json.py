"""Decoding the JSON that Claude Code writes."""

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")

UNREADABLE = (ValueError, RecursionError)
"""What decoding it can raise."""

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def decode_json(data: bytes | memoryview, shape: type[T]) -> T:
    """Claude Code cuts text in the middle of an emoji, and strict JSON refuses the half that is left."""
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError:
        if not _SURROGATE.search(data):
            raise
    return msgspec.json.decode(
        json.dumps(json.loads(bytes(data)), ensure_ascii=False).encode(errors="replace"), type=shape
    )


def read_json(path: str | Path, shape: type[T]) -> T | None:
    """None for a file that is missing, half written or not understood."""
    try:
        with open(path, "rb", buffering=0) as file:
            return decode_json(file.read(), shape)
    except (OSError, *UNREADABLE):
        return None
