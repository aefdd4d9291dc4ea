"""Where Claude Code's files and sidemeter's own are."""

import os
from pathlib import Path
from typing import NamedTuple

import platformdirs


class Places(NamedTuple):
    claude: Path
    data: Path
    config: Path

    @classmethod
    def of_user(cls) -> "Places":
        claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()
        own = platformdirs.PlatformDirs("sidemeter", appauthor=False)
        return cls(claude, own.user_data_path, own.user_config_path)

    @classmethod
    def under(cls, folder: Path) -> "Places":
        """A self-contained set, which touches nothing of the user's."""
        return cls(folder / "claude", folder / "data", folder / "config")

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
