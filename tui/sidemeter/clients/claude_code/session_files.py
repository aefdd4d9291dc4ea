"""What sessions/<pid>.json says of a session, whether or not its process still runs."""

import os
import re
from collections.abc import Iterable

from msgspec import Struct

from sidemeter.clients.claude_code.folder import Folder
from sidemeter.events import Label
from sidemeter.ingest.outside_json import read_json
from sidemeter.ingest.projects import project_of
from sidemeter.ingest.values import Millis, clean
from sidemeter.ledger.names import is_typed_title


class SessionFile(Struct, rename="camel", frozen=True):
    pid: int
    session_id: str
    started_at: Millis = 0
    cwd: str | None = None
    proc_start: str | None = None
    pid_domain: str | None = None
    name: str | None = None
    name_source: str | None = None
    entrypoint: str | None = None
    waiting_for: str | None = None
    kind: str | None = None
    job_id: str | None = None
    tmux: str | None = None

    @property
    def name_may_be_kept(self) -> bool:
        """It is known not to repeat a prompt. Older clients do not say where a name came from."""
        if self.name_source is None:
            folder = os.path.basename(self.cwd or "")
            return bool(re.fullmatch(rf"{re.escape(folder)}-[0-9a-f]{{2}}", self.name or "", re.IGNORECASE))
        return self.name_source in ("derived", "user") and not is_typed_title(self.name or "")

    def label(self, account: str) -> Label:
        """Until a session has a title, Claude Code names it after its folder. No other file has that name."""
        session, name = clean(self.session_id), clean(self.name or "") if self.name_may_be_kept else ""
        return Label(session, session, default_name=name, project=project_of(self.cwd or ""), account=account)


def session_labels(folders: Iterable[Folder]) -> list[Label]:
    labels = []
    for each in folders:
        files = (read_json(str(path), SessionFile) for path in each.path.glob("sessions/*.json"))
        labels += [file.label(each.account) for file in files if file]
    return labels
