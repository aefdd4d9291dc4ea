"""Connecting Claude Code, and undoing exactly that."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, json

from sidemeter.clients.claude_code.folder import Folder
from sidemeter.clients.claude_code.settings import Settings, managed_settings, read_settings
from sidemeter.clients.user_files import check_unchanged, check_writable, explained, is_read_only, write_atomically
from sidemeter.config import EVERY_ADDRESS, Receiver
from sidemeter.ingest.values import clean

PLUGIN_SOURCE = Path(__file__).parent / "plugin"

_SWITCH = "CLAUDE_CODE_ENABLE_TELEMETRY"
_EXPORTER = "OTEL_LOGS_EXPORTER"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
# Where managed settings have one of these, Claude Code drops the user's endpoints, and keeps the user's exporter.
_DISPLACING = [
    f"OTEL_EXPORTER_OTLP_{signal}{name}"
    for signal in ("", "LOGS_")
    for name in ("ENDPOINT", "HEADERS", "CLIENT_KEY", "CLIENT_CERTIFICATE")
]
_OFF = ("", "0", "false", "no", "off", "none")
_WITHOUT_TELEMETRY = (
    "sidemeter will see transcripts and the plugin: every working request and each session's true total. "
    "Summaries will be counted as unitemised unless Claude Code runs with --debug or your collector sends a copy here."
)


class _Receipt(Struct):
    """What setup added, so that undo removes that and nothing else."""

    added: dict[str, str] = {}
    made_env: bool = False
    made_file: bool = False


class Plan(NamedTuple):
    lines: list[str]
    """What would change; empty if nothing."""
    notes: list[str]
    settings: Settings
    values: dict[str, Any]
    receipt: _Receipt | None
    """None for an undo."""


def telemetry_variables(receiver: Receiver) -> dict[str, str]:
    """Logs only, and none of the switches that would send prompts or tool content."""
    return {
        _SWITCH: "1",
        _EXPORTER: "otlp",
        "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"http://127.0.0.1:{receiver.http_port}/v1/logs",
        "OTEL_LOGS_EXPORT_INTERVAL": "250",
    }


def plugin_is_current(claude: Folder) -> bool:
    installed = ((source, claude.plugin / source.relative_to(PLUGIN_SOURCE)) for source in PLUGIN_SOURCE.rglob("*.js*"))
    return all(copy.is_file() and copy.read_bytes() == source.read_bytes() for source, copy in installed)


def sends_here(env: Mapping[str, Any], receiver: Receiver) -> bool:
    endpoint = next(filter(None, map(env.get, _ENDPOINTS)), "")
    switched_on = str(env.get(_SWITCH, "")).lower() not in _OFF and "otlp" in str(env.get(_EXPORTER))
    return switched_on and receiver.is_at(str(endpoint))


def effective_env(claude: Folder, settings: Settings, shell: Mapping[str, str]) -> dict[str, Any]:
    """As Claude Code sees it: managed settings over the user's, and those over the shell."""
    own = {**shell, **settings.env}
    managed = {key: value for each in managed_settings(claude.path) for key, value in each.env.items()}
    if any(managed.get(key) for key in _DISPLACING):
        own = {key: value for key, value in own.items() if key not in _ENDPOINTS}
    return own | managed


def diverted_by(claude: Folder, receiver: Receiver) -> str:
    """The managed setting that sends elsewhere the events that setup turned on; nothing if none does."""
    settings = read_settings(claude.settings)
    if not {_SWITCH, _EXPORTER} & _still_ours(settings, _read_receipt(claude)).keys():
        return ""
    if sends_here(effective_env(claude, settings, {}), receiver):
        return ""
    for each in managed_settings(claude.path):
        for key in _DISPLACING:
            if each.env.get(key):
                return f"{key} in {each.path}"
    return ""


def _still_ours(settings: Settings, receipt: _Receipt) -> dict[str, str]:
    return {key: value for key, value in receipt.added.items() if settings.env.get(key) == value}


def _withdrawn(settings: Settings, receipt: _Receipt) -> tuple[list[str], dict[str, Any]]:
    """The settings without the variables that setup added, and that change in words."""
    ours, values = _still_ours(settings, receipt), dict(settings.values)
    if not ours:
        return [], values
    values["env"] = {key: value for key, value in settings.env.items() if key not in ours}
    if receipt.made_env and not values["env"]:
        del values["env"]
    return [f'Remove from "env" in {settings.path}:', *(f'  - "{key}": "{ours[key]}"' for key in ours)], values


def plan_setup(claude: Folder, receiver: Receiver, shell: Mapping[str, str]) -> Plan:
    settings, receipt = read_settings(claude.settings), _read_receipt(claude)
    ours = set(_still_ours(settings, receipt))
    wanted, values = telemetry_variables(receiver), settings.values
    theirs = {key for key, value in settings.env.items() if key not in ours}
    lines, notes = [], []
    if not (plugin_is_current(claude) and claude.mailbox.is_ready()):
        lines += [f"Install the plugin in {claude.plugin}", f"Make the owner-only folder {claude.mailbox.path}"]
    # The shell of a command that Claude Code runs has setup's own variables in it.
    shell = {key: value for key, value in shell.items() if not (key in ours and receipt.added[key] == value)}
    if diverted := diverted_by(claude, receiver):
        removal, values = _withdrawn(settings, receipt)
        lines += removal
        notes += [f"Your organisation ({diverted}) now gets the events that setup turned on.", _WITHOUT_TELEMETRY]
    elif found := _other_telemetry(claude, settings, ours, shell):
        if sends_here(effective_env(claude, settings, shell), receiver):
            notes.append(f"Telemetry already comes here ({found}), and is left as it is.")
        else:
            notes += [f"Telemetry is already configured ({found}), and is left untouched.", _WITHOUT_TELEMETRY]
    elif added := {key: value for key, value in wanted.items() if key not in theirs and settings.env.get(key) != value}:
        variables = [f'  + "{key}": "{value}"' for key, value in added.items()]
        if is_read_only(claude.settings):  # as when a dotfile manager owns it
            notes += [f'{claude.settings} is read-only, and left alone. For telemetry, add to "env":', *variables]
        else:
            lines += [f'Add to "env" in {claude.settings}:', *variables]
            values = {**values, "env": settings.env | added}
            receipt = _Receipt(
                receipt.added | added,
                receipt.made_env or "env" not in settings.values,
                receipt.made_file or not os.path.lexists(claude.settings),
            )
    if receiver.listen in EVERY_ADDRESS:
        notes.append(
            f"receiver.listen is {receiver.listen}, so Claude Code needs the token in OTEL_EXPORTER_OTLP_HEADERS too."
        )
    return Plan(lines, notes, settings, values, receipt)


def _other_telemetry(claude: Folder, settings: Settings, ours: set[str], shell: Mapping[str, str]) -> str:
    """The first sign that someone else has decided about telemetry.

    Any exporter or content setting counts, switched on or not: turning telemetry on would wake it.
    """
    theirs = {key: value for key, value in settings.env.items() if key not in ours}
    owners = [(str(each.path), each.env, each.values) for each in managed_settings(claude.path)]
    for where, env, values in (*owners, (str(settings.path), theirs, settings.values), ("the shell", shell, {})):
        if "otelHeadersHelper" in values:
            return f"otelHeadersHelper in {where}"
        for key, value in env.items():
            switched_off = str(value).lower() in _OFF
            if key in (_SWITCH, _EXPORTER):
                deciding = True
            else:
                watched = (
                    "OTEL_EXPORTER_",
                    "OTEL_LOG_",
                    "OTEL_METRICS_EXPORTER",
                    "OTEL_TRACES_EXPORTER",
                    "BETA_TRACING_",
                )
                deciding = key.startswith(watched) and not switched_off
            if deciding:
                return f"{clean(key)} in {where}"
    return ""


def plan_undo(claude: Folder) -> Plan:
    settings, receipt = read_settings(claude.settings), _read_receipt(claude)
    changed = settings.env.keys() - _still_ours(settings, receipt).keys()
    notes = [f"{key} was changed since setup, and stays." for key in receipt.added if key in changed]
    removal, values = _withdrawn(settings, receipt)
    lines = [f"Remove {folder}" for folder in (claude.plugin, claude.mailbox.path) if folder.exists()]
    return Plan([*lines, *removal], notes, settings, values, None)


def apply(claude: Folder, plan: Plan) -> None:
    check_unchanged(claude.settings, plan.settings.text)
    if plan.values != plan.settings.values:
        check_writable(claude.settings)
    with explained():
        if plan.receipt is None:
            _undo(claude, plan)
            return
        claude.mailbox.make()
        if not plugin_is_current(claude):
            shutil.copytree(PLUGIN_SOURCE, claude.plugin, dirs_exist_ok=True, copy_function=shutil.copyfile)
        # The receipt goes first: one that names more than was added is harmless, and the reverse is not.
        write_atomically(_receipt_file(claude), json.encode(plan.receipt).decode())
        if plan.values != plan.settings.values:
            write_atomically(claude.settings, plan.settings.rendered(plan.values))


def _undo(claude: Folder, plan: Plan) -> None:
    if not plan.values and _read_receipt(claude).made_file and not claude.settings.is_symlink():
        claude.settings.unlink(missing_ok=True)
    elif plan.values != plan.settings.values:
        write_atomically(claude.settings, plan.settings.rendered(plan.values))
    for folder in (claude.plugin, claude.mailbox.path):
        if folder.exists():
            shutil.rmtree(folder)
    with suppress(OSError):
        claude.plugin.parent.rmdir()  # only if it is empty


def _receipt_file(claude: Folder) -> Path:
    return claude.mailbox.path / "setup.json"


def _read_receipt(claude: Folder) -> _Receipt:
    try:
        return json.decode(_receipt_file(claude).read_bytes(), type=_Receipt)
    except (OSError, ValueError):
        return _Receipt()
