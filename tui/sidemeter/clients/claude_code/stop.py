"""Stopping in Claude Code: through the plugin, by `claude stop`, or with a signal."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct, json

from sidemeter.clients.claude_code.errand import Errand
from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.sessions import Sessions
from sidemeter.clients.claude_code.tools import LAUNCHES
from sidemeter.clients.programs import run_program
from sidemeter.clients.stopping import tries
from sidemeter.errors import SidemeterError
from sidemeter.ingest.commands import is_running
from sidemeter.ingest.outside_json import UNREADABLE
from sidemeter.ledger.activity import OWN_WORK
from sidemeter.ledger.snapshot import Row, Session
from sidemeter.running import Instance
from sidemeter.units import SECOND

_WITHOUT_PLUGIN = (
    "its session runs without the sidemeter plugin. Run `sidemeter setup` and restart Claude Code; "
    "for now, type /tasks there and press x on the agent"
)
_OUTDATED_PLUGIN = (
    "its session runs an older sidemeter plugin. Run `sidemeter setup` and restart Claude Code; "
    "for now, ask Claude there to cancel it"
)
_BACKGROUND = (
    "A background session keeps its conversation, and hands its agents, workflows and commands to its next process. "
    "`claude attach` restarts it, and they carry on."
)
_PLUGIN_REPORTS_WITHIN = 10 * SECOND


class _Job(Struct):
    id: str = ""
    state: str = ""


def obstacle(session: Session, row: Row) -> str:
    plugin = session.plugins.get(_plugin_for(session, row))
    if plugin is None:
        return _WITHOUT_PLUGIN
    if row.kind == "schedule" and plugin.outdated:
        return _OUTDATED_PLUGIN
    if row.kind == "schedule" and (row.state == "working" or not row.stop_id):
        return "its next wake-up is not set yet; try again once this run ends"
    return "" if row.stop_id else "its launch is in no transcript; stop it with /workflows in its session"


def obstacle_to_guards(session: Session, now: int) -> str:
    is_starting = session.instance and now - session.instance.started < _PLUGIN_REPORTS_WITHIN
    return "" if session.plugin or is_starting else "it runs without the plugin"


def is_woken(parent: Row, row: Row) -> bool:
    """Only a plain agent's parent is told, and not even that if the agent has reported back and parked.

    A parent at work hears of it in a request that it was making anyway.
    """
    if row.kind != "agent" or row.detail == OWN_WORK or parent.kind == "workflow":
        return False
    is_in_another_tool = parent.state in ("tool", "idle") and not (parent.parked or parent.detail in LAUNCHES)
    return not (parent.state in ("working", "limited") or is_in_another_tool)


def whole_stop(instance: Instance) -> tuple[str, str]:
    if instance.job:
        return "background session", _BACKGROUND
    return "`claude -p` run", "A `claude -p` is sent SIGTERM, and leaves its turn unfinished."


async def stop(session: Session, rows: Sequence[Row]) -> dict[str, str]:
    instance = session.instance
    if instance is None:
        raise SidemeterError("its session's process has gone")
    if rows[0].kind == "session":
        await (_stop_job(instance.job, instance.folder) if instance.job else _terminate(instance))
        return {}
    by_plugin: dict[str, list[Row]] = {}
    for row in rows:
        by_plugin.setdefault(_plugin_for(session, row), []).append(row)
    workflows = {row.key for row in session.rows if row.kind == "workflow"}
    runs = {row.key: row.parent for row in rows if row.parent in workflows}
    claude = Folder(Path(instance.folder))
    errands = [Errand(claude, key, asked, session.instances, runs) for key, asked in by_plugin.items()]
    results = await asyncio.gather(*(errand.run() for errand in errands))
    return {key: failure for result in results for key, failure in result.items()}


def _plugin_for(session: Session, row: Row) -> str:
    """The session whose plugin stops a row. A teammate in a pane is stopped by its lead."""
    return session.main.key if row.has_own_process else row.session


async def _terminate(instance: Instance) -> None:
    sessions = Sessions([Folder(Path(instance.folder))])
    sessions.look()
    process = sessions.headless_process(instance)
    if process is None:
        raise SidemeterError("its process has gone, or is no longer certain to be this session's")
    try:
        process.terminate()  # psutil checks once more that the pid has not passed to another process
    except psutil.Error as error:
        raise SidemeterError(f"process {instance.pid} cannot be signalled ({type(error).__name__})") from error
    async for _ in tries():
        if not is_running(process):
            return
    raise SidemeterError(f"process {instance.pid} was sent SIGTERM, and has not ended yet")


async def _stop_job(job: str, folder: str) -> None:
    if not job.isalnum():
        raise SidemeterError(f"{job!r} is not a background session's id")
    # Each folder has a supervisor of its own. Naming the default one would move the client's other files too.
    env = {key: value for key, value in os.environ.items() if key != "CLAUDE_CONFIG_DIR"}
    if os.environ.get("CLAUDE_CONFIG_DIR") == folder or folder != os.path.expanduser("~/.claude"):
        env["CLAUDE_CONFIG_DIR"] = folder
    await run_program("claude", "stop", job, env=env)
    async for _ in tries():
        with suppress(*UNREADABLE):
            listed = json.decode(await run_program("claude", "agents", "--json", "--all", env=env), type=list[_Job])
            if any(each.id == job and each.state in ("stopped", "done", "failed") for each in listed):
                return
    raise SidemeterError("`claude agents` does not show it as stopped")
