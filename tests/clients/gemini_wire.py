"""Gemini CLI's chat files, for tests."""

from sidemeter.demo.client import iso
from tests.wire import T0, append

SESSION, MODEL = "6e4e5ac3-0000-4000-8000-000000000001", "gemini-3.8-flash"


def message(key, at, kind, **fields):
    return {"id": key, "timestamp": iso(at), "type": kind} | fields


def prompt(key, at, text="Go on."):
    return message(key, at, "user", content=[{"text": text}])


def reply(key, at, sent=9000, cached=0, *calls):
    tokens = {"input": sent, "output": 60, "cached": cached, "thoughts": 40, "tool": 0}
    return message(key, at, "gemini", content="", tokens=tokens, model=MODEL, toolCalls=list(calls))


def call(name, status="scheduled", **arguments):
    return {"id": f"{name} {len(str(arguments))}", "name": name, "status": status, "args": arguments}


def write(home, *lines, agent=None, at=T0, project="shop"):
    folder = home.gemini / "tmp" / project
    path = folder / (
        f"chats/{SESSION}/{agent}.jsonl" if agent else f"chats/session-2027-01-01T00-00-{SESSION[:8]}.jsonl"
    )
    if not path.exists():
        append(path, {"sessionId": agent or SESSION, "startTime": iso(at)})
        (folder / ".project_root").write_text(str(home.folder))
    return append(path, *lines)
