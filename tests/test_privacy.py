"""Prompts, replies, tool input, addresses and account ids go in through every source, and come out nowhere."""

import json
import os
from pathlib import Path

from sidemeter.demo.client import iso
from sidemeter.units import now
from tests.clients import gemini_wire as gemini
from tests.clients.codex_wire import Rollout, completed
from tests.clients.opencode_wire import Store
from tests.home import SIDEMETER, is_listening, wait_until
from tests.ingest.test_receiver import export
from tests.running import register
from tests.terminal import Terminal
from tests.wire import (
    SESSION,
    append,
    line,
    log_record,
    logs,
    notification,
    prompt,
    protobuf,
    record,
    reply,
    usage,
    write,
)

SECRET, ADDRESS, ACCOUNT = "swordfish", "someone@example.com", "123456789012"


def test_nothing_private_is_written(home):
    at = now()
    said = [
        {"type": "text", "text": SECRET},
        {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": SECRET}},
    ]
    write(
        home.places,
        prompt(0, SECRET, base=at),
        {"type": "last-prompt", "lastPrompt": SECRET},
        line(
            "attachment",
            0,
            at,
            attachment={"type": "instructions", "files": [{"path": "CLAUDE.md", "content": SECRET}]},
        ),
        reply("a", message={"content": said}, base=at),
        line(
            "user",
            0,
            at,
            message={"content": [{"type": "tool_result", "tool_use_id": "t", "content": SECRET}]},
            toolUseResult=SECRET,
        ),
        notification("a1", 0, "completed", SECRET, base=at),
        f'{{"corrupt {SECRET}',
    )
    arn = f"arn:aws:bedrock:us-east-1:{ACCOUNT}:application-inference-profile/x"
    write(
        home.places,
        *(reply(str(n), 0, usage(write=9000), arn, base=at) for n in range(5)),
        agent="a1",
        task=f"Mail {ADDRESS}",
    )
    append(
        home.claude.path / f"debug/{SESSION}.txt", f"{iso(at)} [DEBUG] [AgentSummary] Summary result for a1: {SECRET}"
    )
    register(home, os.getpid(), sessionId=SESSION, name=SECRET)
    agents = [{"id": "a1", "status": "running", "since": at, "label": SECRET}]
    append(
        home.claude.mailbox.reports / f"{SESSION}.json",
        json.dumps({"session": SESSION, "run": "r", "at": at, "agents": agents}),
    )
    private = {"user.email": ADDRESS, "user.account_uuid": ACCOUNT, "prompt": SECRET, "response": SECRET}

    with home.serving():
        home.post(
            logs(
                record("b", **private),
                record("c", input_tokens=SECRET),
                record("p", **{"event.name": "user_prompt"}, **private),
            )
        )
        export(home, protobuf(logs(record("d", **private))))
        home.post(SECRET.encode())
        assert home.total()["requests"] == 8
    with Terminal([SIDEMETER], home.env) as screen:
        screen.wait_for("Mail (address)")
        wait_until(lambda: is_listening(home.http_port))
        screen.quit()
    printed = [
        home.run(*command.split()).stdout
        for command in ("report --by agent --json", "context --json", "misses", "advice")
    ]

    ours = [path for path in home.folder.rglob("*") if path.is_file() and home.claude.path not in path.parents]
    assert home.places.store in ours
    for text in (*(each.decode("latin-1") for each in map(Path.read_bytes, ours)), *printed):
        assert [word for word in (SECRET, ADDRESS, ACCOUNT) if word in text] == []


def test_nothing_private_is_written_of_the_other_clients(home):
    at = now()
    rollout = Rollout(home, at, step=1, base_instructions={"text": SECRET}, git={"repository_url": ADDRESS})
    rollout.turn().event("user_message", message=SECRET).call("a", given=SECRET).request(9000).result("a", SECRET)
    rollout.event("task_complete", last_agent_message=SECRET, error={"message": SECRET}).turn()
    rollout.call("b", given=f'exec_command({{"cmd": "{SECRET}"}})').line("token_usage_record", usage=SECRET)
    store = Store(home, at)
    store.session("ses_1", f"Mail {ADDRESS}")
    store.reply("m1", error={"name": "APIError", "data": {"message": SECRET}})
    store.reply("m2", is_open=True)
    store.tool("m1", status="error", error=SECRET, output=SECRET, title=SECRET)
    store.tool("m2", input={"command": SECRET})
    launch = gemini.call("invoke_agent", agent_name="orders", prompt=SECRET)
    gemini.write(home, gemini.prompt("p", at, SECRET), gemini.reply("a", at, 9000, 0, launch))
    gemini.write(
        home,
        gemini.prompt("q", at, SECRET),
        gemini.reply("b", at, 9000, 0, gemini.call("sh", command=SECRET)),
        agent="a1",
    )
    for path in (
        home.codex / "auth.json",
        home.opencode / "auth.json",
        home.gemini / "oauth_creds.json",
        home.gemini / ".env",
    ):
        os.mkfifo(path)  # so that whatever opened one would hang
    private = dict.fromkeys(("arguments", "output", "prompt", "response_text", "gen_ai.system_instructions"), SECRET)
    private |= {"user.email": ADDRESS, "user.account_id": ACCOUNT}
    of_gemini = {"event.name": "gemini_cli.api_response", "session.id": gemini.SESSION, "input_token_count": 5}
    records = [completed("title", at, 800, **private), log_record(of_gemini | private)]

    with home.serving():
        home.post(logs(*records, log_record({"event.name": "codex.tool_result"} | private)))
        export(home, protobuf(logs(*records)))
        assert home.total()["requests"] == 7
    commands = (
        "report --by agent --json",
        "agents --json",
        "tools",
        "misses",
        "doctor",
        "setup codex gemini opencode -n",
    )
    printed = [home.run(*command.split()).stdout for command in commands]
    kept = [path.read_bytes().decode("latin-1") for path in (*home.places.data.rglob("*"), home.folder / "serve.log")]
    for text in (*kept, *printed):
        assert [word for word in (SECRET, ADDRESS, ACCOUNT) if word in text] == []
