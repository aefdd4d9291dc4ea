"""Sending Gemini CLI's telemetry here, by its settings.json, which may have comments."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import json5

from sidemeter.clients.telemetry_setting import TelemetrySetting, Values
from sidemeter.clients.user_files import indent_of
from sidemeter.config import Receiver
from sidemeter.ingest.values import clean

_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": r"C:\ProgramData\gemini-cli"}
MANAGED_FOLDER = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/gemini-cli"))

_OPENING = re.compile(r"(?:\s|//[^\n]*|/\*.*?\*/)*+\{", re.DOTALL)
_OURS = r'\s*"telemetry"\s*:\s*\{[^{}]*\}'


class GeminiTelemetry(TelemetrySetting):
    section = "telemetry"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "settings.json")

    def decode(self, text: str) -> Any:
        return json5.loads(text)

    def wanted(self, receiver: Receiver) -> Values:
        endpoint = f"http://127.0.0.1:{receiver.http_port}"
        return {
            "enabled": True,
            "target": "local",
            "otlpEndpoint": endpoint,
            "otlpProtocol": "http",
            "logPrompts": False,
        }

    def with_added(self, text: str, values: Values) -> str:
        """As the first key, in the file's own layout. Writing the file out afresh would lose its comments."""
        alone = json.dumps({self.section: values}, indent=indent_of(text)) + "\n"
        if not (opening := _OPENING.match(text)):
            return alone
        entry = alone.removeprefix("{").removesuffix("\n}\n") + ("," if self.decode(text) else "\n")
        return opening[0] + entry.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[opening.end() :]

    def removals(self, text: str, values: Values) -> Iterable[str]:
        return [re.sub(form, "", text, count=1) for form in (f"{_OURS},", f",{_OURS}", _OURS)]

    def decided_by(self, section: Values, shell: Mapping[str, str]) -> str:
        """Variables outrank its settings, so with one of these the telemetry would go elsewhere, or hold prompts."""
        for key, value in shell.items():
            if value and (key.startswith("GEMINI_TELEMETRY_") or key == "OTEL_EXPORTER_OTLP_ENDPOINT"):
                return f"{clean(key)} in the shell"
        system = Path(shell.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or MANAGED_FOLDER / "settings.json")
        defaults = Path(shell.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
        for path in (system, defaults, self.path):
            is_set = bool(section) if path is self.path else self.section in self.read(path)
            if is_set:
                return f"telemetry in {path}"
        return ""

    def sends_here(self, section: Values, receiver: Receiver) -> bool:
        return section.get("enabled") is True and receiver.is_at(
            str(section.get("otlpEndpoint", "http://localhost:4317"))
        )
