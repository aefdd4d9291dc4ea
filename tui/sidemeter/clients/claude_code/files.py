"""The files of a Claude Code folder, and those of the desktop app's Cowork tasks."""

import glob
import os
from collections.abc import Container, Sequence
from pathlib import Path

from sidemeter.clients.claude_code.folder import Folder
from sidemeter.ingest.files import Catalogue, File, Tree, as_folder
from sidemeter.ingest.formats import Format
from sidemeter.request import CLAUDE_CODE

TRANSCRIPT = Format(CLAUDE_CODE, "transcript", f"{__package__}.transcript:parse_transcript", version=2)
META = Format(CLAUDE_CODE, "transcript", f"{__package__}.agent_files:parse_meta", version=1, shape="document")
WORKFLOW_JOURNAL = Format(CLAUDE_CODE, "transcript", f"{__package__}.agent_files:parse_journal", version=1)
WORKFLOW_OUTCOME = META._replace(reader=f"{__package__}.agent_files:parse_workflow_outcome")
DEBUG_LOG = Format(CLAUDE_CODE, "debug", f"{__package__}.debug_log:parse_debug_log", version=1)
PLUGIN_REPORT = Format(CLAUDE_CODE, "plugin", f"{__package__}.plugin_report:parse_report", version=1, shape="document")

JOURNAL = "journal.jsonl"

_AGENT = f"{os.sep}agent-"
_JOURNAL = os.sep + JOURNAL
_OUTCOME = f"{os.sep}workflows{os.sep}wf_"
_PROJECTS_OF_A_TASK = os.path.join(".claude", "projects", "")


class _Transcripts(Tree):
    """A folder for each project, with a transcript for each session and a folder of its agents."""

    def projects_folders(self) -> Sequence[str]:
        raise NotImplementedError

    def inside(self, path: str) -> str | None:
        """What follows the folder of projects in a path."""
        raise NotImplementedError

    def format_of(self, path: str) -> Format | None:
        if path.endswith(".jsonl"):
            return WORKFLOW_JOURNAL if path.endswith(_JOURNAL) else TRANSCRIPT
        if path.endswith(".meta.json"):
            return META if _AGENT in path else None
        return WORKFLOW_OUTCOME if path.endswith(".json") and _OUTCOME in path else None

    def session_of(self, path: str) -> str:
        _, _, inside_project = (self.inside(path) or "").partition(os.sep)
        return inside_project.partition(os.sep)[0].removesuffix(".jsonl")

    def bearing_on(self, since: int, files: Sequence[File]) -> list[File]:
        """Each log written to since, and the rest of its session."""
        recent = [file for file in files if file.modified >= since and file.form is not META]
        sessions = {self.session_of(file.path) for file in recent} - {""}
        sessions |= {_stem(file.path).removesuffix(".json") for file in recent if file.form is PLUGIN_REPORT}
        elsewhere = [file for file in recent if not self.session_of(file.path)]
        return elsewhere + [file for file in files if self.session_of(file.path) in sessions]

    def scan_recent(self, catalogue: Catalogue, since: int, running: Container[str]) -> list[File]:
        found = []
        for project in (folder for top in self.projects_folders() for folder in catalogue.listing(top).folders):
            listing = catalogue.listing(project)
            wanted = [file for file in listing.files if file.modified >= since or _stem(file.path) in running]
            sessions = {_stem(file.path) for file in wanted}
            found += wanted
            for folder in listing.folders:
                if _stem(folder) in sessions or _stem(folder) in running:
                    found += catalogue.files_under(folder)
        return found

    def hides(self, path: str, session: str, project: str) -> bool:
        from sidemeter.clients.claude_code.projects import folder_slug

        inside = self.inside(path)
        # The folder of a project's worktree has a name that starts with the project's.
        is_above = (
            inside is not None and os.sep not in inside and (not inside or inside.startswith(folder_slug(project)))
        )
        return is_above or self.session_of(path) == session


class FolderTree(_Transcripts):
    def __init__(self, claude: Folder) -> None:
        super().__init__(claude.account, [claude.transcripts, claude.path / "debug", claude.mailbox.reports])
        self._projects, self._debug_logs, self._reports = self.watched

    def projects_folders(self) -> Sequence[str]:
        return [self._projects]

    def inside(self, path: str) -> str | None:
        return path.removeprefix(self._projects) if path.startswith(self._projects) else None

    def format_of(self, path: str) -> Format | None:
        if path.startswith(self._projects):
            return super().format_of(path)
        if path.startswith(self._debug_logs):
            return DEBUG_LOG if path.endswith(".txt") else None
        return PLUGIN_REPORT if path.endswith(".json") else None

    def scan_recent(self, catalogue: Catalogue, since: int, running: Container[str]) -> list[File]:
        others = (file for top in (self._debug_logs, self._reports) for file in catalogue.files_under(top))
        return [file for file in others if file.modified >= since] + super().scan_recent(catalogue, since, running)

    def live_name(self, session: str, agent: str) -> str:
        from sidemeter.clients.claude_code.typed_names import live_name

        return live_name(self._projects, session, agent)


class CoworkTree(_Transcripts):
    """Each task has a Claude Code folder, which lies under an organisation and an account."""

    def __init__(self, folder: Path) -> None:
        self._top = as_folder(folder)
        super().__init__(self._top.removesuffix(os.sep), watched=())

    def holds(self, path: str) -> bool:
        return path.startswith(self._top) and _PROJECTS_OF_A_TASK in path

    def tops(self) -> Sequence[str]:
        return glob.glob(os.path.join(glob.escape(self._top), "*", "*", "*", _PROJECTS_OF_A_TASK))

    def projects_folders(self) -> Sequence[str]:
        return self.tops()

    def inside(self, path: str) -> str | None:
        return path.partition(_PROJECTS_OF_A_TASK)[2]


def _stem(path: str) -> str:
    return os.path.basename(path).removesuffix(".jsonl")
