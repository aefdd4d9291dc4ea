"""Checks each link between Claude Code and sidemeter, and names the remedy for each that is broken."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from sidemeter.config import EVERY_ADDRESS, Receiver
from sidemeter.control.programs import run_program
from sidemeter.control.settings import managed_settings, read_settings
from sidemeter.control.setup import (
    diverted_by,
    effective_env,
    mailbox_is_ready,
    plan_setup,
    plugin_is_current,
    sends_here,
)
from sidemeter.errors import SidemeterError
from sidemeter.ingest.ports import holder_of, listen_error, loopbacks
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.places import Places
from sidemeter.sources.files import Catalogue
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import plural, span

_FIRST_WITH_PLUGINS = (2, 1, 287)
_FIRST_WITH_AGENT_IDS = (2, 1, 310)
_PLUGIN_BLOCKERS = ("disableAllHooks", "allowManagedHooksOnly", "allowManagedModsOnly")


class Finding(NamedTuple):
    level: Literal["ok", "note", "fault"]
    topic: str
    text: str
    remedy: str = ""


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


def check_settings(places: Places, receiver: Receiver, shell: Mapping[str, str]) -> Iterator[Finding]:
    try:
        settings = read_settings(places.settings)
        env = effective_env(places, settings, shell)
        connected, plan = sends_here(env, receiver), plan_setup(places, receiver, shell)
        everywhere = [settings, *managed_settings(places.claude)]
        diverted = diverted_by(places, receiver)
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
    elif plan.notes and plan.values == settings.values:
        yield Finding("note", "settings", plan.notes[0], "Have your collector send a copy here, or use --forward.")
    else:
        yield Finding("fault", "settings", "telemetry is not sent here", "Run `sidemeter setup`.")
    for each in everywhere:
        for key in _PLUGIN_BLOCKERS:
            if each.values.get(key):
                yield Finding("fault", "plugin", f"{key} in {each.path} keeps it from loading", f"Remove {key}.")


def check_ports(receiver: Receiver) -> Iterator[Finding]:
    for key, port in (("grpc_port", receiver.grpc_port), ("http_port", receiver.http_port)):
        if not any(listen_error(host, port) for host in loopbacks()):
            remedy = "Keep `sidemeter` or `sidemeter serve` running; telemetry sent meanwhile is not itemised."
            yield Finding("note", "ports", f"nothing is listening on {port}", remedy)
        elif (holder := holder_of(port)).is_sidemeter:
            yield Finding("ok", "ports", f"{holder.name} is listening on {port}")
        else:
            remedy = f"Stop it, or set receiver.{key} in the config and run `sidemeter setup` again."
            yield Finding("fault", "ports", f"{port} is held by {holder.name}", remedy)


def check_plugin(places: Places) -> Finding:
    if not places.plugin.exists():
        return Finding("fault", "plugin", "not installed, so agents cannot be stopped", "Run `sidemeter setup`.")
    if not plugin_is_current(places):
        return Finding("fault", "plugin", "differs from this sidemeter's", "Run `sidemeter setup`.")
    if not mailbox_is_ready(places):
        return Finding("fault", "plugin", f"{places.mailbox} is missing or not owner-only", "Run `sidemeter setup`.")
    return Finding("ok", "plugin", "installed")


def check_files(catalogue: Catalogue) -> Iterator[Finding]:
    for file in catalogue.scan():
        try:
            open(file.path, "rb").close()
        except OSError as error:
            catalogue.note_failure(file.path, error)
    for problem in catalogue.unreadable.values():
        yield Finding("fault", "files", problem, "Make it readable; until then its requests are left out.")


def check_sessions(places: Places, snapshot: Snapshot) -> Iterator[Finding]:
    restart = "Restart that session; `claude --resume` keeps it."
    for session in snapshot.sessions:
        if session.client is None:
            continue
        name, plugin, folder = session.main.name, session.plugin, places.of_folder(session.client.folder)
        if plugin is None and folder.plugin.exists():
            yield Finding("fault", "plugin", f"not loaded in {name}", restart)
        elif plugin and plugin.outdated:
            remedy = restart if plugin_is_current(folder) else "Run `sidemeter setup`, then restart that session."
            yield Finding("fault", "plugin", f"{name} runs an older one, which cannot cancel loops", remedy)
        elif plugin and plugin.fault:
            remedy = "Upgrade sidemeter and run `sidemeter setup`."
            yield Finding("fault", "plugin", f"in {name}: {plugin.fault}", remedy)


def check_store(reader: Reader, places: Places, now: int) -> Iterator[Finding]:
    by_model = {model: tally for (model,), tally in reader.sums.by(Query(), "model")}
    listed = reader.prices().by_model
    unlisted = {
        model: tally for model, tally in by_model.items() if model and (tally.unpriced or not listed.get(model))
    }
    for model, tally in unlisted.items():
        remedy = (
            "For a newer price list, run `uv tool upgrade sidemeter` or `pip install --upgrade genai-prices`. "
            f'Or add [prices."{model}"] with input, output and cache_read to {places.config_file}.'
        )
        if tally.unpriced:
            yield Finding("fault", "prices", f"{model} has no price ({plural(tally.unpriced, 'request')})", remedy)
        else:
            yield Finding("note", "prices", f"{model} is not on the price list; its reported costs stand in", remedy)
    if not unlisted:
        yield Finding("ok", "prices", f"every model seen has a price ({len(by_model.keys() - {''})})")
    heard = reader.properties(int, "heard")
    for source, topic, remedy in (
        (
            "transcript",
            "transcripts",
            f"Start Claude Code, or set CLAUDE_CONFIG_DIR if it does not use {places.claude}.",
        ),
        ("otlp", "otlp", "Restart Claude Code after setup, with sidemeter running."),
        ("debug", "debug log", "Optional: `claude --debug` adds skipped summaries and their reasons."),
        ("plugin", "live status", "Restart Claude Code after setup."),
    ):
        if source in heard:
            yield Finding("ok", topic, f"last event {span(now - heard[source])} ago")
        else:
            yield Finding("note", topic, "no event yet", remedy)
    if skipped := reader.skipped_lines():
        yield Finding(
            "note",
            "files",
            f"{plural(skipped, 'unreadable line')} skipped",
            "A crash can leave one. If it keeps growing, upgrade sidemeter.",
        )
