"""Prompts, replies, tool input, addresses and account ids go in through every source, and come out nowhere."""

import json
import os
from pathlib import Path

from sidemeter.demo.client import iso
from sidemeter.units import now
from tests.home import SIDEMETER, is_listening, wait_until
from tests.ingest.test_receiver import export
from tests.running import register
from tests.terminal import Terminal
from tests.wire import SESSION, append, line, logs, notification, prompt, protobuf, record, reply, usage, write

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
