"""Run the real Codex CLI and its daemon, with subagents, against a scripted Responses API."""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import stage
from aiohttp import web
from model import Json
from script import Script, serve
from stage import HOME, KEY, PORT

CONFIG = f"""\
model = "gpt-6.2-sol"
openai_base_url = "http://127.0.0.1:{PORT}/v1"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"

[agents]
max_threads = 12

[projects."{HOME}/shop"]
trust_level = "trusted"
"""
KINDS = {"prewarm": "warmup", "thread_title": "title", "user": "work", "subagent": "work"}


def say(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def collaborate(name: str, **arguments: object) -> Json:
    call = {"call_id": f"call_{secrets.token_hex(12)}", "namespace": "collaboration", "name": name}
    return {"type": "function_call", **call, "arguments": json.dumps(arguments)}


def run(command: str) -> Json:
    """In code mode, as the models from GPT-5.6 on call tools."""
    code = (
        '// @exec: {"yield_time_ms": 3600000}\n'
        f"let r = await tools.exec_command({json.dumps({'cmd': command})});\n"
        "while (r.session_id) r = await tools.write_stdin({session_id: r.session_id, yield_time_ms: 300000});\n"
        "text(r.output);"
    )
    return {"type": "custom_tool_call", "call_id": f"call_{secrets.token_hex(12)}", "name": "exec", "input": code}


def next_items(script: Script, name: str) -> list[Json]:
    children, command = script.next_move(name)
    if children:
        return [collaborate("spawn_agent", task_name=a["name"], message=a["task"], fork_turns="none") for a in children]
    if command:
        return [run(command)]
    if any(child["name"] not in script.done for child in script.agents[name].get("agents", [])):
        return [collaborate("wait_agent", timeout_ms=600_000)]
    script.done.add(name)
    return [say("Done.")]


async def answer(script: Script, body: Json) -> list[Json]:
    meta = json.loads(body["client_metadata"]["x-codex-turn-metadata"])
    kind = KINDS.get(meta.get("request_kind")) or KINDS.get(meta.get("thread_source"), "side")
    name = meta.get("agent_name", "").rpartition("/")[2]
    name = name if name in script.agents else "main"
    side_items = [] if kind == "warmup" else [say('{"title": "Checkout clean-up"}')]
    items = next_items(script, name) if kind == "work" else side_items
    row = await script.bill(name, kind, body["model"])
    prompt, response = row["input"] + row["cache_read"] + row["cache_write"], {"id": f"resp_{row['request_id']}"}
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": row["cache_read"], "cache_write_tokens": row["cache_write"]},
        "output_tokens": row["output"],
        "output_tokens_details": {"reasoning_tokens": row["reasoning"]},
        "total_tokens": prompt + row["output"],
    }
    return [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


async def converse(script: Script, request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(request)
    async for message in socket:
        if (body := message.json())["type"] == "response.create":
            for event in await answer(script, body):
                await socket.send_json(event)
    return socket


def install_client(version: str) -> Path:
    modules = stage.install(f"@openai/codex@{version}", f"codex-{version}")
    return next(modules.glob("@openai/codex-linux-*/vendor/*/*/codex"))


def run_inside(options: argparse.Namespace) -> int:
    script = Script(options.scenario)
    serve(web.get("/v1/responses", partial(converse, script)))
    stage.keep_private(Path(f"/tmp/codex-daemon-{os.getuid()}"))  # the daemon's socket
    stage.write(HOME / ".codex/config.toml", CONFIG)
    subprocess.run([options.binary, "login", "--with-api-key"], input=KEY.encode(), capture_output=True, check=True)
    terminal = stage.Terminal(options, "codex", str(options.binary))
    terminal.begin(" · ~/shop", "Start the agents.", script.has_launched)
    return stage.hold(options)


if __name__ == "__main__":
    options = stage.command_line(__doc__, "0.177.4").parse_args()
    status = stage.run_sealed(options, install_client, run_inside)
    shutil.rmtree(options.home / ".codex/packages", ignore_errors=True)  # the daemon's 400 MB copy of the client
    sys.exit(status)
