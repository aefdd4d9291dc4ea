"""Claude Code's settings files: reading them, finding who already exports telemetry, and writing safely."""

import json
import os
import re
import stat
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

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
        indented = re.search(r"^[ \t]+(?=\")", self.text, re.MULTILINE)
        text = json.dumps(values, indent=indented[0] if indented else 2, ensure_ascii=False) + "\n"
        return text.replace("\n", "\r\n") if "\r\n" in self.text else text


def read_settings(path: Path) -> Settings:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        values = json.loads(text) if text.strip() else {}
    except FileNotFoundError:
        return Settings(path, "", {})
    except OSError as error:
        raise SidemeterError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SidemeterError(f"{path} is not UTF-8 text, and was left alone") from error
    except (ValueError, RecursionError) as error:
        raise SidemeterError(f"{path} is not valid JSON, and was left alone: {error}") from error
    if not isinstance(values, dict) or not isinstance(values.get("env", {}), dict):
        raise SidemeterError(f'{path} must hold a JSON object, as must its "env", and was left alone')
    return Settings(path, text, values)


def managed_settings(claude: Path) -> list[Settings]:
    """An organisation's settings, lowest rank first. The last is Claude Code's copy of what its server delivered."""
    paths = [MANAGED_FOLDER / "managed-settings.json", *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))]
    return [read_settings(path) for path in (*paths, claude / "remote-settings.json")]


def write_atomically(path: Path, text: str) -> None:
    """Through any symlink, keeping the file's mode and owner. A reader sees the old text or the new, whole."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(text.encode(errors="backslashreplace"))  # half an emoji goes back as the escape that it was
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            status = target.stat()
            os.chmod(draft, stat.S_IMODE(status.st_mode))
            if os.name == "posix" and status.st_uid != os.getuid():
                os.chown(draft, status.st_uid, status.st_gid)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
