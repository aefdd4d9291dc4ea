"""Decoding the JSON that Claude Code writes."""

import json
import re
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
