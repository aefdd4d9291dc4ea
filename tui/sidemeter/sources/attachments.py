"""The sizes of what a transcript shows being loaded into the context."""

import re

from msgspec import json

from sidemeter.events import Part
from sidemeter.sources.outside_json import UNREADABLE
from sidemeter.sources.transcript_lines import Attachment, InstructionFile
from sidemeter.sources.values import clean_path

_BYTES_A_TOKEN = 4
_CUT_NOTICE = re.compile(r"^> WARNING: .*Only part of it was loaded", re.MULTILINE)
_TRUE_LENGTH = re.compile(r" is (\d{1,9}) lines")


def loaded_parts(attachment: Attachment) -> tuple[Part, ...]:
    match attachment.type:
        case "instructions":
            try:
                return tuple(map(_file, json.decode(attachment.files, type=list[InstructionFile])))
            except UNREADABLE:
                return ()
        case "prompt_snapshot":
            sizes = {"system prompt": len(attachment.system_prompt), "tools": len(attachment.tools)}
        case "skill_listing":
            sizes = {"skills": len(attachment.content)}
        case "mcp_instructions_delta":
            sizes = {"MCP": len(attachment.added_blocks)}
        case _:
            return ()
    return tuple(Part(category, size // _BYTES_A_TOKEN) for category, size in sizes.items() if size)


def _file(file: InstructionFile) -> Part:
    notice = _CUT_NOTICE.search(file.content)
    true_length = _TRUE_LENGTH.search(notice[0]) if notice else None
    lines = int(true_length[1]) if true_length else len(file.content.splitlines())
    return Part("file", len(file.content.encode()) // _BYTES_A_TOKEN, clean_path(file.path), lines, cut=bool(notice))
