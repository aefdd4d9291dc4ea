"""Run the real Claude Code client, with background agents, against a scripted local model.

No account, key or network is involved. The client is installed from npm on first use.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import stage
from model import Model, serve
from stage import HOME, KEY, PORT

ENDPOINTS = {"record": PORT, "grpc": 4317, "http/protobuf": 4318, "http/json": 4318}


def install_client(version: str) -> Path:
    modules = stage.install(f"@anthropic-ai/claude-code@{version}", version)
    return next(modules.glob("@anthropic-ai/claude-code-linux-*/claude"))


def furnish_home(client: Path, scenario: dict) -> None:
    stage.keep_private(Path(f"/tmp/cc-daemon-{os.getuid()}"))  # where background sessions meet
    stage.write(HOME / "bin/claude", "")
    subprocess.run(["mount", "--bind", client, HOME / "bin/claude"], check=True)
    (HOME / ".claude.json").write_text(json.dumps({
        "hasCompletedOnboarding": True, "hasSeenAutoDefaultNudge": True, "theme": "dark",
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {str(HOME / "shop"): {"hasTrustDialogAccepted": True}},
    }))  # fmt: skip
    allowed = ["Bash(perl *)", "Bash(echo *)", "Agent", *scenario.get("allow", [])]
    settings = {"permissions": {"allow": allowed, "defaultMode": "default"}, **scenario.get("settings", {})}
    stage.write(HOME / ".claude/settings.json", json.dumps(settings, indent=2) + "\n")
    for name, text in scenario.get("files", {}).items():
        stage.write(HOME / name, text)
    subprocess.run(scenario.get("prepare", ":"), shell=True, check=True, cwd=HOME / "shop")


def run_inside(options: argparse.Namespace) -> int:
    scenario = json.loads(options.scenario.read_text())
    furnish_home(options.binary, scenario)
    launched = scenario.get("wait_for") or [agent["name"] for agent in scenario.get("agents", [])] or ["main"]
    model = Model(scenario, HOME)
    serve(model, PORT)
    os.environ["CLAUDE_CODE_OAUTH_TOKEN" if "limits" in scenario else "ANTHROPIC_API_KEY"] = KEY
    os.environ.update(ANTHROPIC_BASE_URL=f"http://127.0.0.1:{PORT}", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    os.environ.update(scenario.get("env", {}))
    if options.otlp != "none":
        os.environ.update(
            CLAUDE_CODE_ENABLE_TELEMETRY="1", OTEL_LOGS_EXPORTER="otlp",
            OTEL_EXPORTER_OTLP_PROTOCOL="http/json" if options.otlp == "record" else options.otlp,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{ENDPOINTS[options.otlp]}",
        )  # fmt: skip
    debug = "" if options.no_debug else " --debug"
    terminal = stage.Terminal(options, "claude", f"claude --model {scenario['model']}{debug}")
    prompt = scenario.get("prompt", "Start the agents.")
    terminal.begin("❯", prompt, lambda: all(model.caches[name].tokens for name in launched))
    if options.during:
        return stage.hold(options)
    time.sleep(scenario["seconds"])
    for line in scenario.get("then", []):
        terminal.type_line(line)
        time.sleep(6)
    terminal.type_line("/exit")
    time.sleep(5)
    return subprocess.run(options.after, shell=True).returncode if options.after else 0


def main() -> int:
    parser = stage.command_line(__doc__, "2.1.358")
    parser.add_argument(
        "--otlp", default="record", choices=[*ENDPOINTS, "none"], help="record it, or send it to the standard port"
    )
    parser.add_argument("--no-debug", action="store_true", help="write no debug log")
    parser.add_argument("--after", help="command to run after the client has exited")
    return stage.run_sealed(parser.parse_args(), install_client, run_inside)


if __name__ == "__main__":
    sys.exit(main())
