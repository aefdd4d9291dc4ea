"""Small inputs in Claude Code's own formats."""

import json

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from sidemeter.demo.client import iso
from sidemeter.units import now

OPUS = "claude-opus-5-5"
SESSION = "11111111-1111-4111-8111-111111111111"
T0 = 1_796_000_000_000  # 2026-11-30 00:53:20 UTC


def usage(input=10, output=100, read=0, write=0, write_1h=0, **more):
    return {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "cache_creation": {"ephemeral_5m_input_tokens": write - write_1h, "ephemeral_1h_input_tokens": write_1h},
        **more,
    }


def line(kind, seconds, base=T0, **fields):
    common = {"type": kind, "sessionId": SESSION, "cwd": "/home/dev/shop", "version": "2.1.358"}
    return common | {"timestamp": iso(base + round(seconds * 1000))} | fields


def reply(name, seconds=0, tokens=None, model=OPUS, tool=None, message=None, **fields):
    content = (
        [{"type": "tool_use", "id": f"tool_{name}", "name": tool}] if tool else [{"type": "text", "text": "Done."}]
    )
    body = {"id": f"msg_{name}", "model": model, "content": content, "usage": tokens or usage()}
    body |= {"stop_reason": "tool_use" if tool else "end_turn"} | (message or {})
    return line("assistant", seconds, **({"requestId": f"req_{name}", "message": body} | fields))


def call(name, seconds, tool, given=None, **fields):
    content = [{"type": "tool_use", "id": f"tool_{name}", "name": tool, "input": given or {}}]
    return reply(name, seconds, tool=tool, message={"content": content}, **fields)


def result(name, seconds, outcome=None, **fields):
    message = {"content": [{"type": "tool_result", "tool_use_id": f"tool_{name}"}]}
    return line("user", seconds, message=message, toolUseResult=outcome or {}, **fields)


def api_error(seconds, text="Limit reached", error="rate_limit", status=429, **fields):
    message = {"content": [{"type": "text", "text": text}], "stop_reason": "stop_sequence"}
    marks = {"isApiErrorMessage": True, "error": error, "apiErrorStatus": status}
    return reply("error", seconds, usage(0, 0), "<synthetic>", message=message, **marks, **fields)


def prompt(seconds, text="Go on.", **fields):
    return line("user", seconds, message={"role": "user", "content": text}, **fields)


def notification(agent, seconds, status, summary="finished", **fields):
    text = f"<task-notification>\n<task-id>{agent}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>"
    return line("queue-operation", seconds, operation="enqueue", content=text, **fields)


def cost_state(dollars, started=T0, duration=0):
    return {"type": "cost-state", "totalCostUSD": dollars, "startTime": started, "totalDuration": duration}


def transcript_path(places, agent=None, session=SESSION, run=None):
    folder = places.folders["claude-code"][0] / "projects" / "-home-dev-shop"
    if agent is None:
        return folder / f"{session}.jsonl"
    return folder / session / (f"subagents/workflows/{run}" if run else "subagents") / f"agent-{agent}.jsonl"


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.writelines((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in lines)
    return path


def write(places, *lines, agent=None, session=SESSION, task=None, parent=None, run=None, **meta):
    path = append(transcript_path(places, agent, session, run), *lines)
    if task:
        path.with_suffix(".meta.json").write_text(json.dumps({"description": task, "parentAgentId": parent} | meta))
    return path


def record(name, at=None, **attributes):
    """An `api_request` log record. A dict is taken as the wire value itself, and None leaves the attribute out."""
    values = {
        "event.name": "api_request",
        "session.id": SESSION,
        "request_id": f"req_{name}",
        "model": OPUS,
        "query_source": "repl_main_thread",
        "input_tokens": 10,
        "output_tokens": 100,
        "cache_read_tokens": 0,
        "cache_creation_tokens": 0,
        "cost_usd": 0.25,
    } | attributes
    return log_record(values, at)


def log_record(values, at=None):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return {
        "timeUnixNano": str((at or now()) * 10**6),
        "attributes": [
            {"key": key, "value": value if isinstance(value, dict) else {kinds[type(value)]: value}}
            for key, value in values.items()
            if value is not None
        ],
    }


def logs(*records, service="claude-code"):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": list(records)}]}]}


def protobuf(body):
    return json_format.ParseDict(body, ExportLogsServiceRequest()).SerializeToString()
