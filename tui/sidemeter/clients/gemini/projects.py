"""Which project a folder of chats belongs to."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from sidemeter.ingest.outside_json import read_json


class _Registry(Struct):
    projects: dict[str, str] = {}


def root_of(chats: str) -> str:
    """Older clients leave no marker, and name the folder by a hash of the project's path."""
    folder = Path(chats).parent
    with suppress(OSError, ValueError):
        return (folder / ".project_root").read_text("utf-8").strip()
    registry = read_json(folder.parent.parent / "projects.json", _Registry) or _Registry()
    for root, name in registry.projects.items():
        if folder.name in (name, hashlib.sha256(os.fsencode(root)).hexdigest()):
            return root
    return ""
