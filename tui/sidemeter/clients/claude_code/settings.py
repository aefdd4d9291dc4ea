"""Claude Code's settings files, the user's and the organisation's."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sidemeter.clients.user_files import indent_of, read_text
from sidemeter.errors import SidemeterError

_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}
MANAGED_FOLDER = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))


class Settings(NamedTuple):
    path: Path
    text: str
    """As found; empty if there is no file."""
    values: dict[str, Any]

    @property
    def env(self) -> dict[str, Any]:
        env: dict[str, Any] = self.values.get("env", {})
        return env

    def rendered(self, values: Mapping[str, Any]) -> str:
        """`values` in this file's own indentation and line endings."""
        text = json.dumps(values, indent=indent_of(self.text), ensure_ascii=False) + "\n"
        return text.replace("\n", "\r\n") if "\r\n" in self.text else text


def read_settings(path: Path) -> Settings:
    text = read_text(path)
    try:
        values = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise SidemeterError(f"{path} is not valid JSON, and was left alone: {error}") from error
    if not isinstance(values, dict) or not isinstance(values.get("env", {}), dict):
        raise SidemeterError(f'{path} must hold a JSON object, as must its "env", and was left alone')
    return Settings(path, text, values)


def managed_settings(claude: Path) -> list[Settings]:
    """An organisation's settings, lowest rank first. The last is Claude Code's copy of what its server delivered."""
    paths = [MANAGED_FOLDER / "managed-settings.json", *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))]
    return [read_settings(path) for path in (*paths, claude / "remote-settings.json")]
