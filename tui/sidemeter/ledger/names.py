"""Rules about names: those that may repeat a prompt, and those of folders."""

import re
from collections import Counter
from collections.abc import Iterable

_TYPED_TITLE = re.compile(r"\((?:Branch|Fork)(?: \d+)?\)|⑂")
_LABELLED_ID = re.compile(r"a[\w-]+-([0-9a-f]{16})")
_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\].*")


def is_typed_title(title: str) -> bool:
    """`/branch` and `/fork` make a session's title out of a prompt."""
    return bool(_TYPED_TITLE.search(title))


def unlabelled(agent: str) -> str:
    """An agent's id without any words in it, which may be a prompt's. Telemetry names it this way too."""
    labelled = _LABELLED_ID.fullmatch(agent)
    return f"a{labelled[1]}" if labelled else agent


def outside_worktree(folder: str) -> str:
    """Claude Code keeps the worktrees that it makes inside their project."""
    return _WORKTREE.sub("", folder)


def folder_names(folders: Iterable[str]) -> dict[str, str]:
    """For each folder, the shortest end of its path that tells it from the others."""
    pending = {folder: [part for part in re.split(r"[/\\]", folder) if part] for folder in folders}
    names: dict[str, str] = {}
    length = 0
    while pending:
        length += 1
        endings = {folder: "/".join(parts[-length:]) for folder, parts in pending.items()}
        uses = Counter(endings.values())
        for folder, ending in endings.items():
            if uses[ending] == 1 and ending:
                names[folder] = ending
            elif length >= len(pending[folder]):
                names[folder] = folder
        pending = {folder: parts for folder, parts in pending.items() if folder not in names}
    return names
