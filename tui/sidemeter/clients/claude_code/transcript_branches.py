"""Which reply a line carries on from, after a rewind or while two clients append to one session.

That is rare, so nothing is remembered for it. The file is searched backwards instead.
"""

from contextlib import suppress
from typing import NamedTuple

from sidemeter.clients.claude_code.transcript_lines import Line, Message, decode_line

_SEARCHED_BYTES = (2**18, 2**22, 2**25)
"""A near parent is found with little reading. One further back than the last of these stays unknown."""


class Branch(NamedTuple):
    reply: Line
    was_rewound: bool
    """The conversation had already gone on from there another way."""


def find_branch(path: str, end: int, line: Line) -> Branch | None:
    """`line` lies before the offset `end`."""
    with suppress(OSError), open(path, "rb") as file:
        for size in _SEARCHED_BYTES:
            start = file.seek(max(0, end - size))
            found = _follow_parents(file.read(end - start), line)
            if found or start == 0:
                return found
    return None


def _follow_parents(text: bytes, line: Line) -> Branch | None:
    wanted, before, was_rewound = line.uuid, len(text), False
    is_own = True
    while wanted and (found := text.rfind(wanted.encode(errors="replace"), 0, before)) >= 0:
        before = text.rfind(b"\n", 0, found) + 1
        ends = text.find(b"\n", found)
        earlier = decode_line(text[before : ends if ends >= 0 else None])
        if earlier is None:
            continue
        if earlier.uuid != wanted:
            was_rewound |= not is_own and earlier.parent_uuid == wanted and _is_prompt(earlier)
        elif not is_own and _is_billed(earlier):
            return Branch(earlier, was_rewound)
        else:
            wanted, is_own = earlier.parent_uuid, False
    return None


def _is_billed(line: Line) -> bool:
    message = line.message
    return isinstance(message, Message) and message.usage is not None and message.model != "<synthetic>"


def _is_prompt(line: Line) -> bool:
    return line.type == "user" and line.tool_use_result is None and not line.is_meta
