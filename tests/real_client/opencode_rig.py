"""Run the real OpenCode, with subagents, against a scripted Messages API."""

import argparse
import json
import os
import re
import sys
from functools import partial
from pathlib import Path

import stage
from aiohttp import web
from model import Json, stream_of, tool_use
from script import Script, event_stream, serve
from stage import HOME, KEY, PORT

FOLDER = HOME / ".config/opencode"
CONFIG = {
    "model": "anthropic/claude-opus-5-5",
    "provider": {"anthropic": {"options": {"baseURL": f"http://127.0.0.1:{PORT}/v1", "apiKey": KEY}}},
    "enabled_providers": ["anthropic"],
}


def next_content(script: Script, name: str) -> list[Json]:
    children, command = script.next_move(name)
    if command:
        return [tool_use("bash", command=command, description="Run a step", timeout=600_000)]
    tasks = [
        tool_use("task", description=a["task"], prompt=f"JOB {a['name']}", subagent_type="general") for a in children
    ]
    return tasks or [{"type": "text", "text": "Done."}]


async def answer(script: Script, request: web.Request) -> web.Response:
    asked, body = await request.text(), await request.json()
    name = re.findall(r"JOB ([\w-]+)", asked)[0] if "x-parent-session-id" in request.headers else "main"
    kind = "work" if body.get("tools") else "title" if "title generator" in asked else "compaction"
    content = next_content(script, name) if kind == "work" else [{"type": "text", "text": "Checkout clean-up"}]
    row = await script.bill(name, kind, body["model"])
    return event_stream(stream_of({
        "id": f"msg_{row['request_id']}", "type": "message", "role": "assistant", "model": row["model"],
        "content": content, "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": row["input"], "output_tokens": row["output"],
            "cache_read_input_tokens": row["cache_read"], "cache_creation_input_tokens": row["cache_write"],
        },
    }))  # fmt: skip


def install_client(version: str) -> Path:
    return min(stage.install(f"opencode-ai@{version}", f"opencode-{version}").glob("opencode-linux-*/bin/opencode"))


def run_inside(options: argparse.Namespace) -> int:
    script = Script(options.scenario)
    serve(web.post("/v1/messages", partial(answer, script)))
    stage.write(FOLDER / "opencode.json", json.dumps(CONFIG))
    # Without these the client holds plugins back while it tries to download their type package.
    (FOLDER / "node_modules").mkdir()
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    stage.write(FOLDER / "package-lock.json", json.dumps(lock))
    os.environ.update(OPENCODE_DISABLE_AUTOUPDATE="1", OPENCODE_DISABLE_MODELS_FETCH="1")
    terminal = stage.Terminal(options, "opencode", str(options.binary))
    terminal.begin("Ask anything", "Start the agents.", script.has_launched)
    return stage.hold(options)


if __name__ == "__main__":
    sys.exit(stage.run_sealed(stage.command_line(__doc__, "1.19.5").parse_args(), install_client, run_inside))
