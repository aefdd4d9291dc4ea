"""Codex's formats, for tests."""

from sidemeter.demo.client import iso
from tests.wire import T0, append, log_record

MODEL = "gpt-6.2-sol"


def uuid(at, number=0):
    """Of version 7, as Codex's ids are."""
    time = f"{at:012x}"
    return f"{time[:8]}-{time[8:]}-7000-8000-{number:012x}"


def counts(prompt, cached=0, output=100, **more):
    return {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output} | more


class Rollout:
    """Each line is a `step` after the one before."""

    def __init__(self, home, at=T0, parent=None, name=None, version="0.177.4", step=1000, **meta):
        self.at, self.id, self._step = at, uuid(at), step
        self.root = parent.root if parent else self.id
        day = iso(at)[:10].replace("-", "/")
        self.path = home.codex / f"sessions/{day}/rollout-{iso(at)[:10]}-{self.id}.jsonl"
        self.meta = {"id": self.id, "session_id": self.root, "cwd": str(home.folder), "cli_version": version}
        self.meta |= {"originator": "codex-tui", "parent_thread_id": parent and parent.id, "agent_path": name} | meta
        self.line("session_meta", **self.meta)

    def line(self, kind, **payload):
        append(self.path, {"timestamp": iso(self.at), "type": kind, "payload": payload})
        self.at += self._step
        return self

    def event(self, kind, **payload):
        return self.line("event_msg", type=kind, **payload)

    def turn(self, key=None, model=MODEL):
        key = key or uuid(self.at, 1)
        return self.event("task_started", turn_id=key).line("turn_context", turn_id=key, model=model)

    def request(self, *usage, **more):
        return self.line("token_usage_record", response_id=f"resp {self.id} {self.at}", usage=counts(*usage, **more))

    def totals(self, total, last=None):
        return self.event("token_count", info={"total_token_usage": total, "last_token_usage": last})

    def call(self, key, name="exec", given='await tools.exec_command({"cmd": "make test"})'):
        return self.line("response_item", type="custom_tool_call", call_id=key, name=name, input=given)

    def result(self, key, output="ok"):
        return self.line("response_item", type="custom_tool_call_output", call_id=key, output=output)


def completed(thread, at, sent, cached=0, made=100, **more):
    values = {"event.name": "codex.sse_event", "conversation.id": thread, "model": MODEL, "cached_token_count": cached}
    return log_record(values | {"input_token_count": str(sent), "output_token_count": str(made)} | more, at)
