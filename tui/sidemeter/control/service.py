"""`serve` as a user service, which the system starts at login and again whenever it ends."""

import asyncio
import os
import plistlib
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from sidemeter.clients import registry
from sidemeter.clients.base import Change, Finding
from sidemeter.clients.programs import find_program, run_program
from sidemeter.clients.user_files import check_unchanged, check_writable, explained, read_text, write_atomically
from sidemeter.config import Receiver
from sidemeter.errors import SidemeterError
from sidemeter.places import absolute, xdg_config_folder
from sidemeter.processes import own_module

_MARK = "Written by `sidemeter setup --service`"
_COMMAND = (*own_module("sidemeter"), "serve", "--exit-on-change")
_CARRIED = ("PATH", "TZ", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "TMUX_TMPDIR")
_RESTART_S = 5


class Manager:
    """The system's service manager."""

    program: str
    file: Path
    log: str
    """Where the user finds what the service prints."""

    def definition(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        raise NotImplementedError

    def start(self) -> None:
        """Now, in place of any that is running, and at each login."""
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def is_running(self) -> bool:
        raise NotImplementedError

    def _run(self, *arguments: str) -> bytes:
        return asyncio.run(run_program(self.program, *arguments))


class Systemd(Manager):
    program = "systemctl"
    log = "`journalctl --user -u sidemeter`"

    def __init__(self) -> None:
        self.file = xdg_config_folder() / "systemd/user/sidemeter.service"

    def definition(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        lines = [
            f"# {_MARK}",
            "[Unit]",
            "Description=sidemeter, the spend monitor for coding agents",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={' '.join(map(_quoted, command))}",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
            "Restart=always",
            f"RestartSec={_RESTART_S}",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def start(self) -> None:
        self._run("--user", "enable", str(self.file))  # by its path, since the manager may have another config folder
        self._run("--user", "restart", self.file.name)

    def stop(self) -> None:
        self._run("--user", "disable", "--now", self.file.name)

    def is_running(self) -> bool:
        with suppress(SidemeterError):
            return self._run("--user", "is-active", self.file.name).strip() == b"active"
        return False


class Launchd(Manager):
    program = "launchctl"
    _LABEL = "sidemeter.serve"

    def __init__(self) -> None:
        self.file = absolute(f"~/Library/LaunchAgents/{self._LABEL}.plist")
        self.log = str(absolute("~/Library/Logs/sidemeter.log"))
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{self._LABEL}"

    def definition(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        job = {
            "Label": self._LABEL,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(variables),
            "KeepAlive": True,
            "ThrottleInterval": _RESTART_S,
            "StandardOutPath": self.log,
            "StandardErrorPath": self.log,
        }
        # An XML comment cannot hold two hyphens, so the mark is a key.
        return plistlib.dumps({"ServiceDescription": _MARK, **job}, sort_keys=False).decode()

    def start(self) -> None:
        self.stop()
        self._run("bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        """`bootout` returns before the job has gone, and until it has, the job cannot be loaded again."""
        if not self._status():
            return
        self._run("bootout", self._service)
        for _ in range(50):
            if not self._status():
                return
            time.sleep(0.1)
        raise SidemeterError(f"launchd has not ended {self._service} yet; try again")

    def is_running(self) -> bool:
        return b"state = running" in self._status()

    def _status(self) -> bytes:
        """Empty unless the job is loaded."""
        with suppress(SidemeterError):
            return self._run("print", self._service)
        return b""


def find_manager() -> Manager | None:
    kinds: dict[str, type[Manager]] = {"linux": Systemd, "darwin": Launchd}
    kind = kinds.get(sys.platform)
    return kind() if kind and find_program(kind.program) else None


def install(manager: Manager, receiver: Receiver) -> Change:
    if receiver.listen and not receiver.token:
        raise SidemeterError("the service is not given SIDEMETER_TOKEN, so receiver.listen needs receiver.token")
    old, new = _installed(manager), manager.definition(_COMMAND, _variables())
    start = "Start it now, and at each login"
    if old != new:
        lines = [f"Write the service {manager.file}:", *(f"  + {line}".rstrip() for line in new.splitlines()), start]
    else:
        lines = [] if manager.is_running() else [f"The service {manager.file} is not running. {start}"]
    return Change(lines, apply=partial(_install, manager, old, new))


def remove(manager: Manager) -> Change:
    lines = [f"Stop the service, and remove {manager.file}"] if _installed(manager) else []
    return Change(lines, apply=partial(_remove, manager))


def is_installed(manager: Manager) -> bool:
    return _MARK in read_text(manager.file)


def check(manager: Manager) -> Iterator[Finding]:
    if not is_installed(manager):
        return
    if manager.is_running():
        yield Finding("ok", "service", "running")
    else:
        remedy = f"See {manager.log} for why, then run `sidemeter setup --service`."
        yield Finding("fault", "service", "installed, but not running", remedy)


def _variables() -> dict[str, str]:
    """A service does not get the shell's. Only those that locate things are carried over, and never a secret."""
    variables = {name: os.environ.get(name, "") for name in _CARRIED}
    for client in registry.CLIENTS.values():
        variables |= client.locating_variables()
    for name, value in variables.items():
        if not value.isprintable():
            raise SidemeterError(f"{name} holds a character that cannot be written in a service's definition")
    return {name: value for name, value in variables.items() if value}


def _quoted(word: str) -> str:
    """As one word of a systemd unit."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _installed(manager: Manager) -> str:
    text = read_text(manager.file)
    if text and _MARK not in text:
        raise SidemeterError(f"{manager.file} was not written by sidemeter, and was left alone")
    return text


def _install(manager: Manager, old: str, new: str) -> None:
    """One that the manager does not take is taken back."""
    check_unchanged(manager.file, old)
    check_writable(manager.file)
    with explained():
        write_atomically(manager.file, new)
        try:
            manager.start()
        except SidemeterError:
            if old:
                write_atomically(manager.file, old)
            else:
                with suppress(SidemeterError):
                    manager.stop()
                manager.file.unlink(missing_ok=True)
            raise


def _remove(manager: Manager) -> None:
    manager.stop()
    with explained():
        manager.file.unlink(missing_ok=True)
