"""Where sidemeter's own files are, and the data folders of the clients."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import platformdirs

from sidemeter.errors import SidemeterError


class Places(NamedTuple):
    data: Path
    config: Path
    folders: Mapping[str, tuple[Path, ...]] = {}
    """By client, whether or not they exist. Each folder is an *account*."""
    narrowed: frozenset[str] = frozenset()
    """The clients whose figures cover these folders alone, whatever else the store holds."""

    @classmethod
    def of_user(cls) -> "Places":
        """Without any client's folders, which `clients.registry` finds."""
        own = platformdirs.PlatformDirs("sidemeter", appauthor=False)
        return cls(own.user_data_path, own.user_config_path)

    def plus(self, client: str, folders: Iterable[str | Path]) -> "Places":
        distinct: dict[str, Path] = {}
        for folder in (*self.folders.get(client, ()), *map(absolute, folders)):
            distinct.setdefault(os.path.realpath(folder), folder)
        return self._replace(folders={**self.folders, client: tuple(distinct.values())})

    @property
    def store(self) -> Path:
        return self.data / "sidemeter.db"

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"


def folders_in(variable: str) -> list[Path]:
    """An environment variable's comma list, unless the whole of it is one folder's name."""
    text = os.environ.get(variable, "")
    names = [text] if os.path.isdir(os.path.expanduser(text)) else text.split(",")
    folders = [os.path.expanduser(name.strip()) for name in names if name.strip()]
    for folder in folders:
        if folder.startswith("~") and not os.path.isdir(folder):
            raise SidemeterError(f"{variable} has {folder!r}, but there is no such user")
    return [absolute(folder) for folder in folders]


def in_full(variable: str) -> dict[str, str]:
    """The variable, with each of its folders as an absolute path."""
    return {variable: ",".join(map(str, folders_in(variable)))}


def xdg_config_folder() -> Path:
    """For programs that follow the XDG variables on every system."""
    return absolute(os.environ.get("XDG_CONFIG_HOME") or "~/.config")


def absolute(folder: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(folder)))
