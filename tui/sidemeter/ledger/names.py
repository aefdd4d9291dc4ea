"""Rules about names: those that may repeat a prompt, and those of folders, models and tools."""

import re
from collections import Counter
from collections.abc import Iterable

COWORK = "local-agent-mode-sessions"
"""The desktop app's folder, which has a Claude Code folder for each Cowork task."""

_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)|(?:ses|msg)_[0-9a-f]{10}")
_TYPED_TITLE = re.compile(r"\((?:Branch|Fork)(?: \d+)?\)|⑂")
_LABELLED_ID = re.compile(r"a[\w-]+-([0-9a-f]{16})")
_COWORK_IDS = re.compile(rf"(?<={COWORK}[/\\])[^/\\]+[/\\][^/\\]+")
_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\].*")


def is_typed_title(title: str) -> bool:
    """`/branch` and `/fork` make a session's title out of a prompt."""
    return bool(_TYPED_TITLE.search(title))


def unlabelled(agent: str) -> str:
    """An agent's id without any words in it, which may be a prompt's. Telemetry names it this way too."""
    labelled = _LABELLED_ID.fullmatch(agent)
    return f"a{labelled[1]}" if labelled else agent


def is_labelled_from(agent: str, name: str) -> bool:
    """Whether the words in an agent's id are the first of its name, as they are for a `/subtask`."""
    label = agent[1:].rpartition("-")[0]
    return re.sub(r"[^a-z0-9]", "", name.lower()).startswith(label.replace("-", ""))


def project_folder(folder: str) -> str:
    """Claude Code keeps the worktrees that it makes inside their project. Cowork's tasks are all one project."""
    return "Cowork" if COWORK in folder else _WORKTREE.sub("", folder)


def without_account_ids(path: str) -> str:
    """The desktop app names Cowork's folders after the user's organisation and account."""
    return _COWORK_IDS.sub("…", path)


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


def short_id(key: str) -> str:
    """Enough of its start to tell it from others. One that begins with its time needs all of that."""
    timed = _TIMED_ID.match(key)
    return timed[0] if timed else key[:8]


def short_model(model: str) -> str:
    return model.removeprefix("claude-")


def version_numbers(text: str) -> tuple[int, ...]:
    """Of a client's version or a model's name, for telling which is newer."""
    return tuple(map(int, re.findall(r"\d{1,9}", text)))


def server_of(tool: str) -> str:
    """The MCP server that a tool belongs to, if any."""
    return tool.split("__")[1] if tool.startswith("mcp__") else ""


def tool_name(tool: str) -> str:
    return tool.removeprefix("mcp__").replace("__", ": ", 1) if server_of(tool) else tool
