"""The limits on what any source may hand on, and making outside text harmless."""

import re
import zlib
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from sidemeter import units
from sidemeter.ledger.names import without_account_ids

MOST_TOKENS = 50_000_000
MOST_DOLLARS = 10_000
LONGEST_NAME = 120

Tokens = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]
Millis = Annotated[int, Meta(ge=0, le=2**50)]
SessionDollars = Annotated[float, Meta(ge=0, le=100 * MOST_DOLLARS)]

_EARLIEST, _LATEST = 1_577_836_800_000, 4_102_444_800_000  # 2020 and 2100
# Control characters, and the invisible ones that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}\b")
_MODEL = re.compile(r"(?:.*[-_./:])?(claude-[a-z0-9.-]+?)(?:[-@]\d{8})?(?:-v\d+(?::\d+)?)?(?:[@:]\w+|-latest)?")
_FAMILY, _VERSION = r"(?P<family>opus|sonnet|haiku|fable|mythos)", r"(?P<version>\d(?:-\d)?)"
_ORDERS = (re.compile(f"claude-{_FAMILY}-{_VERSION}"), re.compile(f"claude-{_VERSION}-{_FAMILY}"))


def plausible_times(known: int = 0) -> range:
    """Up to a day after now, or after a later time that is `known` to have come."""
    return range(_EARLIEST, max(units.now(), min(known, _LATEST)) + units.DAY)


def clean(text: str, longest: int = LONGEST_NAME) -> str:
    """One printable line of bounded length, without e-mail addresses."""
    line = text[: 2 * longest]
    line = (line if line.isprintable() else _UNPRINTABLE.sub(" ", line)).strip()
    line = _ADDRESS.sub("(address)", line) if "@" in line else line
    return line if len(line) <= longest else line[: longest - 1] + "…"


def clean_path(path: str) -> str:
    return clean(without_account_ids(path), 400)


@lru_cache(maxsize=1024)
def clean_word(text: str) -> str:
    """For ids, versions and the like, which repeat on every line."""
    return clean(text)


def command_checksum(command: str) -> int:
    """Sixteen bits, never zero. It is the same however the shell quotes the command or closes its input."""
    letters = re.sub(r"[\W_]+", "", command).replace("devnull", "")
    return zlib.crc32(letters.encode(errors="replace")) % 0xFFFF + 1


@lru_cache(maxsize=256)
def model_name(spelling: str) -> str:
    """One name for a model, however a provider spells it. An ARN loses its account id."""
    name = clean(spelling, 300).lower().removesuffix("[1m]")
    if name.startswith("arn:"):
        name = name.split(":", 5)[-1]
    known = _MODEL.fullmatch(name) if "claude-" in name else None
    if known is None:
        return clean(name) or "unknown"
    name = known[1].replace(".", "-")
    for order in _ORDERS:
        if parts := order.fullmatch(name):
            family, version = parts["family"], parts["version"]
            return f"claude-{version}-{family}" if version < "4" else f"claude-{family}-{version}"
    return clean(name)
