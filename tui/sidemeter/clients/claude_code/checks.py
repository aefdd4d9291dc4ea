"""Checks each link between Claude Code and sidemeter, and names the remedy for each that is broken."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sidemeter.clients.base import Finding
from sidemeter.clients.checks import last_heard
from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.plugin_blocks import plugin_blocks
from sidemeter.clients.claude_code.settings import read_settings
from sidemeter.clients.claude_code.setup import (
    diverted_by,
    effective_env,
    plan_setup,
    plugin_is_current,
    sends_here,
)
from sidemeter.clients.programs import run_program
from sidemeter.clients.user_files import is_read_only
from sidemeter.config import EVERY_ADDRESS, Receiver
from sidemeter.errors import SidemeterError
from sidemeter.ledger.snapshot import Session

_FIRST_WITH_PLUGINS = (2, 1, 287)
_FIRST_WITH_AGENT_IDS = (2, 1, 310)


def check_client() -> Finding:
    try:
        found = re.search(rb"(\d+)\.(\d+)\.(\d+)", asyncio.run(run_program("claude", "--version")))
    except SidemeterError as error:
        return Finding(
            "note", "client", str(error), "Put `claude` on the PATH; background sessions are stopped with it."
        )
    if not found:
        return Finding("note", "client", "`claude --version` gave no version", "Check which program `claude` is.")
    version, text = tuple(map(int, found.groups())), f"Claude Code {found[0].decode()}"
    if version < _FIRST_WITH_PLUGINS:
        return Finding("fault", "client", f"{text} cannot load the plugin", "Run `claude update`.")
    if version < _FIRST_WITH_AGENT_IDS:
        remedy = "Run `claude update`, or start it with --debug."
        return Finding("note", "client", f"{text} does not say which agent a summary is for", remedy)
    return Finding("ok", "client", text)


def check_settings(claude: Folder, receiver: Receiver, shell: Mapping[str, str]) -> Iterator[Finding]:
    try:
        settings = read_settings(claude.settings)
        env = effective_env(claude, settings, shell)
        connected, plan = sends_here(env, receiver), plan_setup(claude, receiver, shell)
        blocks = list(plugin_blocks(claude))
        diverted = diverted_by(claude, receiver)
    except SidemeterError as error:
        yield Finding("fault", "settings", str(error), "Mend the file, then run `sidemeter setup`.")
        return
    if diverted:
        text = f"your organisation ({diverted}) now gets the events that setup turned on"
        yield Finding("fault", "settings", text, "Run `sidemeter setup` to withdraw them, then restart Claude Code.")
    elif connected and receiver.listen in EVERY_ADDRESS and not any(key.endswith("_HEADERS") for key in env):
        remedy = 'Set OTEL_EXPORTER_OTLP_HEADERS to "Authorization=Bearer TOKEN" there, or listen on one address.'
        yield Finding(
            "fault", "settings", f"receiver.listen is {receiver.listen}, and Claude Code has no token", remedy
        )
    elif connected:
        yield Finding("ok", "settings", "telemetry is sent here")
    elif is_read_only(claude.settings):
        text = f"telemetry is not sent here, and {claude.settings} is read-only"
        yield Finding("note", "settings", text, "`sidemeter setup --dry-run` says what to add.")
    elif plan.notes and plan.values == settings.values:
        yield Finding("note", "settings", plan.notes[0], "Have your collector send a copy here, or use --forward.")
    else:
        yield Finding("fault", "settings", "telemetry is not sent here", "Run `sidemeter setup`.")
    for block in blocks:
        yield Finding("fault", "plugin", block.cause, block.remedy)


def check_plugin(claude: Folder) -> Finding:
    if not claude.plugin.exists():
        return Finding("fault", "plugin", "not installed, so agents cannot be stopped", "Run `sidemeter setup`.")
    if not plugin_is_current(claude):
        return Finding("fault", "plugin", "differs from this sidemeter's", "Run `sidemeter setup`.")
    if not claude.mailbox.is_ready():
        return Finding(
            "fault", "plugin", f"{claude.mailbox.path} is missing or not owner-only", "Run `sidemeter setup`."
        )
    return Finding("ok", "plugin", "installed")


def check_sessions(sessions: Sequence[Session]) -> Iterator[Finding]:
    restart = "Restart that session; `claude --resume` keeps it."
    for session in sessions:
        if session.instance is None:
            continue
        name, plugin, folder = session.main.name, session.plugin, Folder(Path(session.instance.folder))
        if plugin is None and folder.plugin.exists():
            yield Finding("fault", "plugin", f"not loaded in {name}", _unblocking(folder) or restart)
        elif plugin and plugin.outdated:
            remedy = restart if plugin_is_current(folder) else "Run `sidemeter setup`, then restart that session."
            yield Finding("fault", "plugin", f"{name} runs an older one, which cannot cancel loops", remedy)
        elif plugin and plugin.fault:
            remedy = "Upgrade sidemeter and run `sidemeter setup`."
            yield Finding("fault", "plugin", f"in {name}: {plugin.fault}", remedy)


def _unblocking(claude: Folder) -> str:
    with suppress(SidemeterError):  # a file that does not parse has a finding of its own
        for block in plugin_blocks(claude):
            return block.remedy
    return ""


def check_sources(heard: Mapping[str, int], now: int) -> Iterator[Finding]:
    for source, topic, remedy in (
        ("transcript", "transcripts", "Start Claude Code, or set CLAUDE_CONFIG_DIR if it does not use ~/.claude."),
        ("otlp", "otlp", "Restart Claude Code after setup, with sidemeter running."),
        ("debug", "debug log", "Optional: `claude --debug` adds skipped summaries and their reasons."),
        ("plugin", "live status", "Restart Claude Code after setup."),
    ):
        yield last_heard(heard.get(source), now, topic, remedy)
