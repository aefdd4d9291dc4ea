"""Names that Claude Code makes out of a prompt. They are shown while their thread runs, and never kept or passed on.

| Made by | Name |
|---|---|
| `/branch`, `/fork` | The first prompt and "(Branch)"; the title, a fork sign and the new prompt |
| `/subtask` | The start of its prompt. Older clients put three of its words in the agent's id too |
| A skill that runs as an agent | The command with its arguments |
| A workflow's agent with no label | The start of its prompt |
"""

import glob
import os

from msgspec import Struct

from sidemeter.ingest.outside_json import read_json
from sidemeter.ingest.values import clean

_LABEL_LENGTH = 60


class Meta(Struct, rename="camel"):
    """An agent's `.meta.json`."""

    description: str | None = None
    name: str | None = None
    agent_type: str | None = None
    parent_agent_id: str | None = None
    tool_use_id: str | None = None
    team_name: str | None = None
    spawned_agent_type: str | None = None
    is_fork: bool = False
    in_workflow_run: bool = False
    finished: bool = False


def stand_in(meta: Meta) -> str:
    """What to call an agent whose description repeats a prompt; nothing for any other agent."""
    description = meta.description or ""
    if meta.tool_use_id:  # the model called it, and wrote a description apart from the prompt
        return ""
    if meta.is_fork:
        return "/subtask"
    return clean(description.split()[0]) if description.startswith("/") else ""


def is_cut_from(prompt: str, description: str) -> bool:
    """Whether a workflow's agent is described by the start of its prompt, for want of a label."""
    words = " ".join(description.split())
    return len(words) >= _LABEL_LENGTH - 1 or " ".join(prompt.split()).endswith(words)


def live_name(projects: str, session: str, agent: str) -> str:
    """An agent's description, read afresh, for the screen alone."""
    folder = os.path.join(glob.escape(projects), "*", glob.escape(session), "subagents")
    for path in glob.iglob(os.path.join(folder, "**", f"agent-*{glob.escape(agent[1:])}.meta.json"), recursive=True):
        if meta := read_json(path, Meta):
            return clean(meta.description or "")
    return ""
