"""Where Claude Code's files and sidemeter's own are."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs

COWORK = "local-agent-mode-sessions"
"""The desktop app's folder, which has a Claude Code folder for each Cowork task."""


class Places(NamedTuple):
    claude: Path
    data: Path
    config: Path
    others: tuple[Path, ...] = ()
    """Further Claude Code folders. Each folder is an *account*."""
    cowork: Path | None = None
    is_narrowed: bool = False
    """Figures cover these folders alone, whatever else the store holds."""

    @classmethod
    def of_user(cls) -> "Places":
        own = platformdirs.PlatformDirs("sidemeter", appauthor=False)
        named = _named_folders(os.environ.get("CLAUDE_CONFIG_DIR", ""))
        if named:
            return cls(named[0], own.user_data_path, own.user_config_path, is_narrowed=True).plus(named)
        return cls(_default_folder(), own.user_data_path, own.user_config_path).widened()

    @classmethod
    def under(cls, folder: Path) -> "Places":
        """A self-contained set, which touches nothing of the user's."""
        return cls(folder / "claude", folder / "data", folder / "config")

    def plus(self, folders: Iterable[str | Path]) -> "Places":
        distinct: dict[str, Path] = {}
        for folder in (self.claude, *self.others, *map(_absolute, folders)):
            distinct.setdefault(os.path.realpath(folder), folder)
        return self._replace(others=tuple(distinct.values())[1:])

    def widened(self) -> "Places":
        """With the folders that are read when none is named, and figures that cover all that is stored."""
        cowork = platformdirs.user_config_path("Claude", appauthor=False, roaming=True) / COWORK
        return self.plus([_default_folder()])._replace(cowork=cowork, is_narrowed=False)

    def each(self) -> list["Places"]:
        """One for each Claude Code folder."""
        return [self.of_folder(folder) for folder in (self.claude, *self.others)]

    def of_folder(self, claude: str | Path) -> "Places":
        return Places(Path(claude), self.data, self.config)

    @property
    def account(self) -> str:
        """Cowork's tasks are all one account, since the folders below it are named after account ids."""
        above, cowork, _ = os.path.realpath(self.claude).partition(COWORK)
        return above + cowork

    @property
    def transcripts(self) -> str:
        """Where they really are. The folder may be a link to another disk, or to another account's."""
        return _transcripts_of(self.claude)

    @property
    def scope(self) -> list[str] | None:
        """The accounts that figures cover; None for all."""
        return [each.account for each in self.each()] if self.is_narrowed else None

    @property
    def store(self) -> Path:
        return self.data / "sidemeter.db"

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def settings(self) -> Path:
        return self.claude / "settings.json"

    @property
    def plugin(self) -> Path:
        return self.claude / "skills" / "sidemeter"

    @property
    def mailbox(self) -> Path:
        """The owner-only folder shared with the plugin, which finds it relative to itself."""
        return self.claude / "sidemeter"

    @property
    def plugin_reports(self) -> Path:
        return self.mailbox / "reports"

    @property
    def stop_requests(self) -> Path:
        return self.mailbox / "stops"


def sharing_transcripts(accounts: Sequence[str], others: Iterable[str]) -> list[str]:
    """With those of the others that keep their transcripts in the same place, where they cannot be told apart."""
    shared = set(map(_transcripts_of, accounts))
    candidates = {*others, *map(os.path.dirname, shared)}
    return [*accounts, *(each for each in candidates if _transcripts_of(each) in shared and each not in accounts)]


def _transcripts_of(folder: str | Path) -> str:
    return os.path.realpath(os.path.join(folder, "projects"))


def _named_folders(variable: str) -> list[Path]:
    """A comma list, unless the whole of it is one folder's name."""
    names = [variable] if os.path.isdir(os.path.expanduser(variable)) else variable.split(",")
    return [_absolute(name.strip()) for name in names if name.strip()]


def _default_folder() -> Path:
    return _absolute("~/.claude")


def _absolute(folder: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(folder)))
