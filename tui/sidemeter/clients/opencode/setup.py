"""Installing OpenCode's stop plugin. Its telemetry is left off, since that carries whole prompts."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from sidemeter.clients.base import Change, Finding
from sidemeter.clients.mailbox import Mailbox
from sidemeter.clients.opencode.files import OpenCodeTree, mailbox_of, plugin_file
from sidemeter.clients.user_files import explained, read_text, write_atomically
from sidemeter.errors import SidemeterError

PLUGIN_SOURCE = Path(__file__).with_name("plugin.js")

_FIRST_WORDS = "// sidemeter's hands inside OpenCode."


def connect(folder: Path) -> Change:
    mailbox, plugin = mailbox_of(folder), plugin_file()
    installed, source = read_text(plugin), read_text(PLUGIN_SOURCE)
    if installed and not installed.startswith(_FIRST_WORDS):
        raise SidemeterError(f"{plugin} is not sidemeter's plugin, and was left alone; rename it")
    if installed == source and mailbox.is_ready():
        return Change()
    lines = [f"Install the plugin as {plugin}", f"Make the owner-only folder {mailbox.path}"]
    return Change(lines, apply=partial(_install, mailbox, plugin, source))


def disconnect(folder: Path) -> Change:
    mailbox, plugin = mailbox_of(folder).path, plugin_file()
    ours = [mailbox] if mailbox.exists() else []
    if read_text(plugin).startswith(_FIRST_WORDS):
        ours.append(plugin)
    return Change([f"Remove {path}" for path in ours], apply=partial(_remove, ours))


def check_storage(folder: Path) -> Iterator[Finding]:
    if (folder / "storage" / "message").is_dir() and not OpenCodeTree(folder).loose_files():
        text = f"{folder / 'storage'} has the format of OpenCode before 1.2, which sidemeter does not read"
        yield Finding("fault", "files", text, "Upgrade OpenCode, which moves it into its database.")


def _install(mailbox: Mailbox, plugin: Path, source: str) -> None:
    with explained():
        mailbox.make()
        write_atomically(plugin, source)


def _remove(paths: list[Path]) -> None:
    with explained():
        for path in paths:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()  # only if it is empty
