"""Sending Codex's telemetry here, by its config.toml."""

import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from sidemeter.clients.telemetry_setting import TelemetrySetting, Values
from sidemeter.config import Receiver

MANAGED_FOLDER = Path(r"C:\ProgramData\OpenAI\Codex" if sys.platform == "win32" else "/etc/codex")


class CodexTelemetry(TelemetrySetting):
    section = "otel"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "config.toml")

    def decode(self, text: str) -> Any:
        return tomllib.loads(text)

    def wanted(self, receiver: Receiver) -> Values:
        """Logs only, and no tool output. Prompts are left out unless they are asked for."""
        endpoint = f"http://127.0.0.1:{receiver.http_port}/v1/logs"
        return {
            "exporter": {"otlp-http": {"endpoint": endpoint, "protocol": "binary"}},
            "tool_result": {"max_bytes": 0},
        }

    def with_added(self, text: str, values: Values) -> str:
        """At the end, where it can be taken out again in one piece."""
        newline = "\r\n" if "\r\n" in text else "\n"
        gap = newline * (2 - text.endswith("\n")) if text else ""
        return text + gap + tomlkit.dumps({self.section: values}).replace("\n", newline)

    def removals(self, text: str, values: Values) -> Iterable[str]:
        """Line by line, in their order. A comment that was put beside one stays."""
        place = 0
        for line in filter(None, self.with_added("", values).splitlines()):
            if found := re.compile(rf"^{re.escape(line)}[ \t]*(?:\r?\n)?", re.MULTILINE).search(text, place):
                text, place = text[: found.start()] + text[found.end() :], found.start()
        return [text]

    def decided_by(self, section: Values, shell: Mapping[str, str]) -> str:
        """Any exporter or content setting counts: turning telemetry on would wake it."""
        managed = (
            MANAGED_FOLDER / "config.toml",
            MANAGED_FOLDER / "managed_config.toml",
            self.path.with_name("managed_config.toml"),
        )
        for path, found in (*((path, self.read(path).get(self.section, {})) for path in managed), (self.path, section)):
            for key in found:
                if key in ("exporter", "tool_result") or (key.startswith("log_") and found[key]):
                    return f"otel.{key} in {path}"
        return ""

    def sends_here(self, section: Values, receiver: Receiver) -> bool:
        exporters = section.get("exporter")
        tables = exporters.values() if isinstance(exporters, dict) else ()
        return any(isinstance(each, dict) and receiver.is_at(str(each.get("endpoint"))) for each in tables)
