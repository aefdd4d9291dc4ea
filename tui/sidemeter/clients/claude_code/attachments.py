"""The sizes of what a transcript shows being loaded into the context."""

import re
from collections import Counter

from msgspec import Raw, Struct, json

from sidemeter.clients.claude_code.transcript_lines import Attachment, InstructionFile
from sidemeter.events import Offered, Part
from sidemeter.ingest.outside_json import UNREADABLE
from sidemeter.ingest.values import clean_path, clean_word
from sidemeter.ledger.names import server_of
from sidemeter.units import BYTES_A_TOKEN

_CUT_NOTICE = re.compile(r"^> WARNING: .*Only part of it was loaded", re.MULTILINE)
_TRUE_LENGTH = re.compile(r" is (\d{1,9}) lines")


class _Tool(Struct):
    name: str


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
    return tuple(Part(category, size // BYTES_A_TOKEN) for category, size in sizes.items() if size)


def offers(attachment: Attachment, thread: str, at: int) -> list[Offered]:
    try:
        if attachment.type == "skill_listing" and attachment.names:
            return [Offered(thread, at, skills=_skills(attachment))]
        if attachment.type == "prompt_snapshot" and b'"mcp__' in bytes(attachment.tools):
            tools = json.decode(attachment.tools, type=list[Raw])
            sizes = {json.decode(tool, type=_Tool).name: len(tool) for tool in tools}
            return [Offered(thread, at, servers=_by_server(sizes))]
        if attachment.type == "deferred_tools_delta" and b'"mcp__' in bytes(attachment.added_names):
            return [
                Offered(thread, at, servers=_by_server({name: len(name) for name in _texts(attachment.added_names)}))
            ]
        if attachment.type == "mcp_instructions_delta":
            blocks = zip(_texts(attachment.added_names), _texts(attachment.added_blocks), strict=False)
            # In its tools' names, a server's name has only these characters.
            sizes = {f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}__": len(block) for name, block in blocks}
            return [Offered(thread, at, instructions=_by_server(sizes))]
    except UNREADABLE:
        pass
    return []


def _texts(listed: Raw) -> list[str]:
    return json.decode(listed, type=list[str])


def _skills(listing: Attachment) -> dict[str, int]:
    entries = ("\n" + json.decode(listing.content, type=str)).split("\n- ")
    sizes = {entry.partition(": ")[0].strip(): len(entry) for entry in entries}
    names = _texts(listing.names)
    usual = len(listing.content) // max(1, len(names))
    return {clean_word(name): sizes.get(name, usual) // BYTES_A_TOKEN for name in names}


def _by_server(tool_bytes: dict[str, int]) -> dict[str, int]:
    sizes = Counter[str]()
    for tool, size in tool_bytes.items():
        sizes[clean_word(server_of(tool))] += size
    return {server: size // BYTES_A_TOKEN for server, size in sizes.items() if server}


def _file(file: InstructionFile) -> Part:
    notice = _CUT_NOTICE.search(file.content)
    true_length = _TRUE_LENGTH.search(notice[0]) if notice else None
    lines = int(true_length[1]) if true_length else len(file.content.splitlines())
    return Part("file", len(file.content.encode()) // BYTES_A_TOKEN, clean_path(file.path), lines, cut=bool(notice))
