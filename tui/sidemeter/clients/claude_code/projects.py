"""How Claude Code names and nests its projects' folders."""

import re
from pathlib import PurePath

from sidemeter.ingest.projects import project_of
from sidemeter.ingest.values import clean

_AGENT_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\](agent-\w+)")


def folder_slug(folder: str) -> str:
    """The name under which Claude Code keeps a project's transcripts."""
    return re.sub(r"[^A-Za-z0-9]", "-", folder)


def project_of_agent(folder: str, transcript: str) -> str:
    """An agent starts wherever its parent's shell had got to, which may be below the project."""
    slugs = PurePath(transcript).parts
    above = (folder[: separator.start()] for separator in re.finditer(r"(?<=.)[/\\]", folder))
    return project_of(next((each for each in (folder, *above) if folder_slug(each) in slugs), folder))


def own_branch(folder: str) -> str:
    """Of an agent in a worktree of its own, whose lines still name its parent's branch."""
    worktree = _AGENT_WORKTREE.search(folder)
    return f"worktree-{clean(worktree[1])}" if worktree else ""
