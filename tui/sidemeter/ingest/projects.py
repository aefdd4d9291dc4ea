"""Which project a working folder belongs to."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from sidemeter.ingest.values import clean_path
from sidemeter.ledger.names import project_folder

_LINKED_WORKTREE = re.compile(r"gitdir: (.+)[/\\]\.git[/\\]worktrees[/\\][^/\\]+\s*")


@lru_cache(maxsize=256)
def project_of(folder: str) -> str:
    """A worktree belongs to the project that it was made from."""
    folder = project_folder(folder)
    marker = os.path.join(folder, ".git")
    with suppress(OSError, ValueError):
        if os.path.isfile(marker) and (linked := _LINKED_WORKTREE.fullmatch(Path(marker).read_text("utf-8"))):
            folder = os.path.normpath(os.path.join(folder, linked[1]))
    return clean_path(folder)
