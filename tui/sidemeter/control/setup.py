"""Connecting Claude Code, and undoing exactly that."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, json

from sidemeter.config import EVERY_ADDRESS, Receiver
from sidemeter.control.mailbox import is_owner_only
from sidemeter.control.settings import Settings, managed_settings, read_settings, write_atomically
from sidemeter.errors import SidemeterError
from sidemeter.places import Places
from sidemeter.sources.values import clean

PLUGIN_SOURCE = Path(__file__).parent / "plugin"

AFTER_SETUP = "Done. It takes effect in Claude Code sessions started from now on."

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


class Change(NamedTuple):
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


def plugin_is_current(places: Places) -> bool:
    installed = ((source, places.plugin / source.relative_to(PLUGIN_SOURCE)) for source in PLUGIN_SOURCE.rglob("*.js*"))
    return all(copy.is_file() and copy.read_bytes() == source.read_bytes() for source, copy in installed)


def mailbox_is_ready(places: Places) -> bool:
    return places.stop_requests.is_dir() and places.plugin_reports.is_dir() and is_owner_only(places.mailbox)


def sends_here(env: Mapping[str, Any], receiver: Receiver) -> bool:
    endpoint = next(filter(None, map(env.get, _ENDPOINTS)), "")
    switched_on = str(env.get(_SWITCH, "")).lower() not in _OFF and "otlp" in str(env.get(_EXPORTER))
    return switched_on and receiver.is_at(str(endpoint))


def effective_env(places: Places, settings: Settings, shell: Mapping[str, str]) -> dict[str, Any]:
    """As Claude Code sees it: managed settings over the user's, and those over the shell."""
    own = {**shell, **settings.env}
    managed = {key: value for each in managed_settings(places.claude) for key, value in each.env.items()}
    if any(managed.get(key) for key in _DISPLACING):
        own = {key: value for key, value in own.items() if key not in _ENDPOINTS}
    return own | managed


def diverted_by(places: Places, receiver: Receiver) -> str:
    """The managed setting that sends elsewhere the events that setup turned on; nothing if none does."""
    settings = read_settings(places.settings)
    if not {_SWITCH, _EXPORTER} & _still_ours(settings, _read_receipt(places)).keys():
        return ""
    if sends_here(effective_env(places, settings, {}), receiver):
        return ""
    for each in managed_settings(places.claude):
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


def plan_setup(places: Places, receiver: Receiver, shell: Mapping[str, str]) -> Change:
    settings, receipt = read_settings(places.settings), _read_receipt(places)
    ours = set(_still_ours(settings, receipt))
    wanted, values = telemetry_variables(receiver), settings.values
    theirs = {key for key, value in settings.env.items() if key not in ours}
    lines, notes = [], []
    if not (plugin_is_current(places) and mailbox_is_ready(places)):
        lines += [f"Install the plugin in {places.plugin}", f"Make the owner-only folder {places.mailbox}"]
    # The shell of a command that Claude Code runs has setup's own variables in it.
    shell = {key: value for key, value in shell.items() if not (key in ours and receipt.added[key] == value)}
    if diverted := diverted_by(places, receiver):
        removal, values = _withdrawn(settings, receipt)
        lines += removal
        notes += [f"Your organisation ({diverted}) now gets the events that setup turned on.", _WITHOUT_TELEMETRY]
    elif found := _other_telemetry(places, settings, ours, shell):
        if sends_here(effective_env(places, settings, shell), receiver):
            notes.append(f"Telemetry already comes here ({found}), and is left as it is.")
        else:
            notes += [f"Telemetry is already configured ({found}), and is left untouched.", _WITHOUT_TELEMETRY]
    elif added := {key: value for key, value in wanted.items() if key not in theirs and settings.env.get(key) != value}:
        lines += [f'Add to "env" in {places.settings}:', *(f'  + "{key}": "{value}"' for key, value in added.items())]
        values = {**values, "env": settings.env | added}
        receipt = _Receipt(
            receipt.added | added,
            receipt.made_env or "env" not in settings.values,
            receipt.made_file or not os.path.lexists(places.settings),
        )
    if receiver.listen in EVERY_ADDRESS:
        notes.append(
            f"receiver.listen is {receiver.listen}, so Claude Code needs the token in OTEL_EXPORTER_OTLP_HEADERS too."
        )
    return Change(lines, notes, settings, values, receipt)


def _other_telemetry(places: Places, settings: Settings, ours: set[str], shell: Mapping[str, str]) -> str:
    """The first sign that someone else has decided about telemetry.

    Any exporter or content setting counts, switched on or not: turning telemetry on would wake it.
    """
    theirs = {key: value for key, value in settings.env.items() if key not in ours}
    owners = [(str(each.path), each.env, each.values) for each in managed_settings(places.claude)]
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


def plan_undo(places: Places) -> Change:
    settings, receipt = read_settings(places.settings), _read_receipt(places)
    changed = settings.env.keys() - _still_ours(settings, receipt).keys()
    notes = [f"{key} was changed since setup, and stays." for key in receipt.added if key in changed]
    removal, values = _withdrawn(settings, receipt)
    lines = [f"Remove {folder}" for folder in (places.plugin, places.mailbox) if folder.exists()]
    return Change([*lines, *removal], notes, settings, values, None)


def apply(places: Places, change: Change) -> None:
    if read_settings(places.settings).text != change.settings.text:
        raise SidemeterError(
            f"{places.settings} changed while the question was open; nothing was written, so try again"
        )
    with _explained():
        if change.receipt is None:
            _undo(places, change)
            return
        places.claude.mkdir(parents=True, exist_ok=True)
        for folder in (places.mailbox, places.plugin_reports, places.stop_requests):
            folder.mkdir(mode=0o700, exist_ok=True)
        places.mailbox.chmod(0o700)
        if not plugin_is_current(places):
            shutil.copytree(PLUGIN_SOURCE, places.plugin, dirs_exist_ok=True, copy_function=shutil.copyfile)
        # The receipt goes first: one that names more than was added is harmless, and the reverse is not.
        write_atomically(_receipt_file(places), json.encode(change.receipt).decode())
        if change.values != change.settings.values:
            write_atomically(places.settings, change.settings.rendered(change.values))


def _undo(places: Places, change: Change) -> None:
    if not change.values and _read_receipt(places).made_file and not places.settings.is_symlink():
        places.settings.unlink(missing_ok=True)
    elif change.values != change.settings.values:
        write_atomically(places.settings, change.settings.rendered(change.values))
    for folder in (places.plugin, places.mailbox):
        if folder.exists():
            shutil.rmtree(folder)
    with suppress(OSError):
        places.plugin.parent.rmdir()  # only if it is empty


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SidemeterError(f"cannot change {error.filename or 'the Claude Code folder'}: {error.strerror}") from error


def _receipt_file(places: Places) -> Path:
    return places.mailbox / "setup.json"


def _read_receipt(places: Places) -> _Receipt:
    try:
        return json.decode(_receipt_file(places).read_bytes(), type=_Receipt)
    except (OSError, ValueError):
        return _Receipt()
