"""Run the real Gemini CLI, with subagents, against a scripted Gemini API. It needs Node.js 20 or later."""

import argparse
import json
import os
import re
import sys
from functools import partial
from pathlib import Path

import stage
from aiohttp import web
from model import Json
from script import Script, event_stream, serve
from stage import HOME, KEY, PORT

FOLDER = HOME / ".gemini"
SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
SIDE_REQUESTS = {
    "complexity_score": ("router", '{"complexity_reasoning": "Many steps.", "complexity_score": 95}'),
    "state_snapshot": ("compaction", "<state_snapshot>The agents finished.</state_snapshot>"),
}
"""By the words that give each away: its kind and its reply."""


def call(name: str, **arguments: object) -> Json:
    return {"functionCall": {"name": name, "args": arguments}}


def next_parts(script: Script, name: str) -> list[Json]:
    children, command = script.next_move(name)
    if children:
        return [call("invoke_agent", agent_name=a["name"], prompt=f"{a['task']}. JOB {a['name']}") for a in children]
    if command:
        return [call("run_shell_command", command=command)]
    return [{"text": "Done."}] if name == "main" else [call("complete_task", result="Done.")]


async def answer(script: Script, request: web.Request) -> web.Response:
    body, is_streamed = await request.json(), request.match_info["method"].startswith("stream")
    texts = [part.get("text", "") for content in body["contents"] for part in content["parts"]]
    name = next(iter(re.findall(r"JOB ([\w-]+)$", "\n".join(texts), re.MULTILINE)), "main")
    if is_streamed:
        kind, parts = "work", next_parts(script, name)
    else:
        asked = json.dumps(body.get("generationConfig")) + texts[-1]
        kind, text = next((each for sign, each in SIDE_REQUESTS.items() if sign in asked), ("side", "Done."))
        parts = [{"text": text}]
    row = await script.bill(name, kind, request.match_info["model"], writes_cache=False)
    prompt = row["input"] + row["cache_read"]
    reply = {
        "modelVersion": row["model"], "responseId": row["request_id"],
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": prompt, "cachedContentTokenCount": row["cache_read"],
            "thoughtsTokenCount": row["reasoning"], "candidatesTokenCount": row["output"] - row["reasoning"],
            "totalTokenCount": prompt + row["output"],
        },
    }  # fmt: skip
    return event_stream([reply]) if is_streamed else web.json_response(reply)


def install_client(version: str) -> Path:
    return stage.install(f"@google/gemini-cli@{version}", f"gemini-{version}") / ".bin/gemini"


def run_inside(options: argparse.Namespace) -> int:
    script = Script(options.scenario)
    serve(web.post("/{version}/models/{model}:{method}", partial(answer, script)))
    stage.write(FOLDER / "settings.json", json.dumps(SETTINGS, indent=2) + "\n")
    stage.write(FOLDER / "trustedFolders.json", json.dumps({str(HOME / "shop"): "TRUST_FOLDER"}))
    for agent in script.agents["main"]["agents"]:
        front = f"name: {agent['name']}\ndescription: {agent['task']}\nmodel: inherit\n"
        stage.write(FOLDER / f"agents/{agent['name']}.md", f"---\n{front}---\nDo the job.\n")
    os.environ.update(GEMINI_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL=f"http://127.0.0.1:{PORT}")
    terminal = stage.Terminal(options, "gemini", f"{options.binary} --yolo --model auto")
    terminal.begin("Type your message", "Start the agents.", script.has_launched)
    return stage.hold(options)


if __name__ == "__main__":
    sys.exit(stage.run_sealed(stage.command_line(__doc__, "0.72.0").parse_args(), install_client, run_inside))
