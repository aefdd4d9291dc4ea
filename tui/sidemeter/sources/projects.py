"""Which project a working folder belongs to."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

from sidemeter.ledger.names import project_folder
from sidemeter.sources.values import clean, clean_path

_LINKED_WORKTREE = re.compile(r"gitdir: (.+)[/\\]\.git[/\\]worktrees[/\\][^/\\]+\s*")
_AGENT_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\](agent-\w+)")


def folder_slug(folder: str) -> str:
    """The name under which Claude Code keeps a project's transcripts."""
    return re.sub(r"[^A-Za-z0-9]", "-", folder)


@lru_cache(maxsize=256)
def project_of(folder: str) -> str:
    """A worktree belongs to the project that it was made from."""
    folder = project_folder(folder)
    marker = os.path.join(folder, ".git")
    with suppress(OSError, ValueError):
        if os.path.isfile(marker) and (linked := _LINKED_WORKTREE.fullmatch(Path(marker).read_text("utf-8"))):
            folder = os.path.normpath(os.path.join(folder, linked[1]))
    return clean_path(folder)


def project_of_agent(folder: str, transcript: str) -> str:
    """An agent starts wherever its parent's shell had got to, which may be below the project."""
    slugs = PurePath(transcript).parts
    above = (folder[: separator.start()] for separator in re.finditer(r"(?<=.)[/\\]", folder))
    return project_of(next((each for each in (folder, *above) if folder_slug(each) in slugs), folder))


def own_branch(folder: str) -> str:
    """Of an agent in a worktree of its own, whose lines still name its parent's branch."""
    worktree = _AGENT_WORKTREE.search(folder)
    return f"worktree-{clean(worktree[1])}" if worktree else ""
