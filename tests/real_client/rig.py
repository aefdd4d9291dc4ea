"""Run the real Claude Code client, with background agents, against a scripted local model.

No account, key or network is involved. The client is installed from npm on first use.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from model import Model, serve

HERE = Path(__file__).resolve().parent
HOME = Path("/home/dev")
PORT = 8900
KEY = "placeholder-for-the-local-model"
ENDPOINTS = {"record": PORT, "grpc": 4317, "http/protobuf": 4318, "http/json": 4318}


def install_client(version: str) -> Path:
    folder = Path(tempfile.gettempdir(), "rig-clients", version)
    if not folder.exists():
        package = f"@anthropic-ai/claude-code@{version}"
        subprocess.run(["npm", "install", "--prefix", folder, "--ignore-scripts", "--silent", package], check=True)
    return next(folder.glob("node_modules/@anthropic-ai/claude-code-linux-*/claude"))


def tmux(*words: str) -> str:
    return subprocess.run(["tmux", "-S", HOME / "tmux.sock", *words], capture_output=True, text=True).stdout


def screen() -> str:
    return tmux("capture-pane", "-p", "-t", "claude")


def wait_for(what: str, has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not has_happened():
        if time.monotonic() > deadline:
            sys.exit(f"rig: gave up waiting for {what}. The client shows:\n{screen()}")
        time.sleep(0.25)


def type_line(line: str) -> None:
    tmux("send-keys", "-t", "claude", line)
    time.sleep(1)
    tmux("send-keys", "-t", "claude", "Enter")


def furnish_home(client: str, scenario: dict) -> None:
    for folder in (".claude", "bin", "shop"):
        (HOME / folder).mkdir(exist_ok=True)
    # Background sessions meet in a folder that ignores TMPDIR, and runs side by side must not share it.
    daemon = Path(f"/tmp/cc-daemon-{os.getuid()}")
    daemon.mkdir(mode=0o700, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "none", daemon], check=True)
    (HOME / "bin/claude").touch()
    subprocess.run(["mount", "--bind", client, HOME / "bin/claude"], check=True)
    (HOME / ".claude.json").write_text(json.dumps({
        "hasCompletedOnboarding": True, "hasSeenAutoDefaultNudge": True, "theme": "dark",
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {str(HOME / "shop"): {"hasTrustDialogAccepted": True}},
    }))  # fmt: skip
    allowed = ["Bash(perl *)", "Bash(echo *)", "Agent", *scenario.get("allow", [])]
    settings = {"permissions": {"allow": allowed, "defaultMode": "default"}, **scenario.get("settings", {})}
    (HOME / ".claude/settings.json").write_text(json.dumps(settings, indent=2) + "\n")
    for name, text in scenario.get("files", {}).items():
        (HOME / name).parent.mkdir(parents=True, exist_ok=True)
        (HOME / name).write_text(text)
    subprocess.run(scenario.get("prepare", ":"), shell=True, check=True, cwd=HOME / "shop")


def run_inside(options: argparse.Namespace) -> int:
    scenario = json.loads(options.scenario.read_text())
    furnish_home(options.binary, scenario)
    launched = scenario.get("wait_for") or [agent["name"] for agent in scenario.get("agents", [])] or ["main"]
    model = Model(scenario, HOME)
    serve(model, PORT)
    os.chdir(HOME / "shop")
    os.environ["CLAUDE_CODE_OAUTH_TOKEN" if "limits" in scenario else "ANTHROPIC_API_KEY"] = KEY
    os.environ.update(ANTHROPIC_BASE_URL=f"http://127.0.0.1:{PORT}", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    os.environ.update(scenario.get("env", {}))
    if options.otlp != "none":
        os.environ.update(
            CLAUDE_CODE_ENABLE_TELEMETRY="1", OTEL_LOGS_EXPORTER="otlp",
            OTEL_EXPORTER_OTLP_PROTOCOL="http/json" if options.otlp == "record" else options.otlp,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{ENDPOINTS[options.otlp]}",
        )  # fmt: skip
    if options.before:
        subprocess.run(options.before, shell=True, check=True)
    if options.beside:
        tmux("new", "-d", "-s", "monitor", "-x", "100", "-y", "40", options.beside)
    debug = "" if options.no_debug else " --debug"
    tmux("new", "-d", "-s", "claude", "-x", "120", "-y", "40", f"claude --model {scenario['model']}{debug}")
    wait_for("the prompt", lambda: "❯" in screen())
    type_line(scenario.get("prompt", "Start the agents."))
    wait_for("the agents", lambda: all(model.caches[name].tokens for name in launched))
    if options.during:
        return subprocess.run(options.during, shell=True).returncode
    time.sleep(scenario["seconds"])
    for line in scenario.get("then", []):
        type_line(line)
        time.sleep(6)
    type_line("/exit")
    time.sleep(5)
    return subprocess.run(options.after, shell=True).returncode if options.after else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path)
    parser.add_argument("home", type=Path, help="a new folder; it is /home/dev inside")
    parser.add_argument("--client", default="2.1.358", help="Claude Code version")
    parser.add_argument(
        "--otlp", default="record", choices=[*ENDPOINTS, "none"], help="record it, or send it to the standard port"
    )
    parser.add_argument("--no-debug", action="store_true", help="write no debug log")
    parser.add_argument("--before", help="command to run before the client starts")
    parser.add_argument("--beside", help="command to keep running in the tmux target 'monitor'")
    parser.add_argument("--during", help="command to run once the agents are launched; the rig ends with it")
    parser.add_argument("--after", help="command to run after the client has exited")
    parser.add_argument("--binary", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.binary:
        return run_inside(options)
    again = [sys.executable, Path(__file__).resolve(), *sys.argv[1:], "--binary", install_client(options.client)]
    return subprocess.run([HERE / "sealed", options.home, *again]).returncode


if __name__ == "__main__":
    sys.exit(main())
