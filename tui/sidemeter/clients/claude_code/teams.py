"""Who is in each running session's team, from teams/<team>/config.json and the process table."""

import os
from collections.abc import Iterable
from contextlib import suppress

import psutil
from msgspec import Struct

from sidemeter import units
from sidemeter.clients.claude_code.folder import Folder
from sidemeter.ingest.commands import is_running, option_value
from sidemeter.ingest.outside_json import read_json
from sidemeter.ingest.values import Millis, clean
from sidemeter.running import Instance, Roster, Teammate
from sidemeter.units import SECOND

_SAME_START = 10 * SECOND
_SEARCHED_AGAIN_AFTER = 30 * SECOND


class _Member(Struct, rename="camel"):
    agent_id: str
    joined_at: Millis = 0
    tmux_pane_id: str = ""
    backend_type: str = "in-process"


class _Lead(Struct, rename="camel"):
    pid: int = 0
    claimed_at: Millis = 0


class _Team(Struct, rename="camel"):
    lead_session_id: str = ""
    lead_agent_id: str = ""
    lead_process: _Lead | None = None
    members: list[_Member] = []

    def is_led_by(self, instance: Instance) -> bool:
        """After /clear the team still names the session that made it."""
        lead = self.lead_process
        same_process = lead and lead.pid == instance.pid and abs(lead.claimed_at - instance.started) < _SAME_START
        return self.lead_session_id == instance.session or bool(same_process)


class Teams:
    def __init__(self, folders: Iterable[Folder]) -> None:
        self._folders = [each.path / "teams" for each in folders]
        self._teams: dict[str, tuple[int, _Team]] = {}
        """With the time at which each was written."""
        self._processes: dict[str, psutil.Process] = {}
        self._searched_at: dict[str, int] = {}

    def refresh(self) -> None:
        known, self._teams = self._teams, {}
        for path in self._paths():
            with suppress(OSError):
                modified = os.stat(path).st_mtime_ns // 10**6
                is_news = path not in known or known[path][0] != modified
                if is_news and (team := read_json(path, _Team)):
                    self._teams[path] = modified, team
                elif path in known:  # unchanged, or in the middle of a rewrite
                    self._teams[path] = known[path]

    def roster_of(self, instance: Instance) -> Roster | None:
        for modified, team in self._teams.values():
            if team.is_led_by(instance):
                members = [member for member in team.members if member.agent_id != team.lead_agent_id]
                return Roster(modified, tuple(self._teammate(member, instance.checked) for member in members))
        return None

    def _paths(self) -> list[str]:
        paths = []
        for folder in self._folders:
            with suppress(OSError):
                paths += [os.path.join(entry.path, "config.json") for entry in os.scandir(folder)]
        return paths

    def _teammate(self, member: _Member, checked: bool) -> Teammate:
        if member.backend_type == "in-process":
            return Teammate(clean(member.agent_id), member.joined_at)
        pid = self._pid_of(member) if checked else 0
        return Teammate(clean(member.agent_id), member.joined_at, clean(member.tmux_pane_id), pid)

    def _pid_of(self, member: _Member) -> int:
        """A teammate in a pane has no file in sessions/, and the roster keeps it even if its process dies."""
        address, now = member.agent_id, units.now()
        if address in self._processes and not is_running(self._processes[address]):
            del self._processes[address]
        is_starting = now - member.joined_at < _SAME_START
        is_due = is_starting or now - self._searched_at.get(address, 0) > _SEARCHED_AGAIN_AFTER
        if address not in self._processes and is_due:
            self._searched_at[address] = now
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if option_value(process.cmdline(), "--agent-id") == address:
                        self._processes[address] = process
                        break
        return self._processes[address].pid if address in self._processes else 0
