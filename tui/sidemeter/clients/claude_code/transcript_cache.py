"""What a transcript shows between one reply and the next that bears on the next one's cache."""

from typing import get_args

from msgspec import Struct

from sidemeter.clients.claude_code.transcript_branches import find_branch
from sidemeter.clients.claude_code.transcript_lines import Attachment, Line, Progress
from sidemeter.clients.claude_code.transcript_replies import as_parent
from sidemeter.ingest.formats import SourceFile
from sidemeter.request import After, Parent

_RANKS = get_args(After)
_BOUNDARIES: dict[str | None, After] = {"compact_boundary": "compaction", "microcompact_boundary": "microcompact"}
_EXITS = ("<command-name>/exit<", "<command-name>/quit<")
LINES_KEPT = 20


class Interlude(Struct):
    """Since the latest reply began."""

    after: After = ""
    lines: list[str] = []
    """Their ids. A line whose parent is none of them is on another branch."""
    has_branched: bool = False

    def note(self, after: After) -> None:
        self.after = max(self.after, after, key=_RANKS.index)

    def note_notice(self, line: Line) -> None:
        source = line.attachment or line.data
        if isinstance(source, Attachment | Progress) and source.hook_name == "SessionStart:resume":
            self.note("resume")
        self.note(_BOUNDARIES.get(line.subtype, ""))
        self.note_command(line.content)

    def note_command(self, content: object) -> None:
        if isinstance(content, str) and content.startswith(_EXITS):
            self.note("resume")

    def end(self, file: SourceFile, reply: Line) -> tuple[After, Parent | None]:
        """What came before a new reply, and what it carries on from if that may not be the latest one."""
        parent = None
        if self.has_branched and self.after != "compaction" and (branch := find_branch(file.path, file.end, reply)):
            parent = as_parent(branch.reply)
            self.note("rewind" if branch.was_rewound else "")
        after, self.after, self.has_branched = self.after, "", False
        del self.lines[:-1]
        return after, parent
