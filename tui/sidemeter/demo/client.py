"""Writes what Claude Code writes, in its own formats: transcripts, a debug log, telemetry and the plugin's report."""

import itertools
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sidemeter import units
from sidemeter.clients.mailbox import Mailbox
from sidemeter.ledger.prices import Rates
from sidemeter.request import Usage

Json = dict[str, Any]

VERSION = "2.1.312"  # summaries carry an agent id, and still send the whole conversation
OPUS, HAIKU = "claude-opus-5-5", "claude-haiku-5-5"
_CHARGED = {
    OPUS: Rates(4_000_000, 20_000_000, 200_000, 5_000_000, 8_000_000, 0),
    HAIKU: Rates(100_000, 500_000, 10_000, 125_000, 200_000, 0),
}

_REPORT_VERSION = 2


def iso(at: int) -> str:
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def otlp_request(records: list[Json]) -> Json:
    resource = _attributes({"service.name": "claude-code", "service.version": VERSION})
    return {"resourceLogs": [{"resource": {"attributes": resource}, "scopeLogs": [{"logRecords": records}]}]}


def _attributes(values: Json) -> list[Json]:
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in values.items()]


class Client:
    """One session. An empty `agent` means its main thread."""

    def __init__(self, claude: Path, session: str, project: str, title: str, started: int) -> None:
        self._claude, self.session, self._cwd, self._started = claude, session, f"/home/dev/{project}", started
        self._mailbox = Mailbox(claude / "sidemeter")
        self._folder = claude / "projects" / self._cwd.replace("/", "-")
        self._numbers = itertools.count()
        self._tools: dict[str, str] = {}
        self._answers: Json = {}
        self._turn = ""
        self._reported, self._reported_at = "", 0
        self.agents: dict[str, Json] = {}
        self.telemetry: list[Json] = []
        self.limits: list[Json] = []
        self.jobs: dict[str, Json] = {}
        self.branch = "main"
        self._listed_at = started
        self.cost = 0
        _append(self._transcript(""), json.dumps({"type": "ai-title", "aiTitle": title}))

    def register(self) -> None:
        """Show as running, by borrowing this process's id."""
        entry = {"pid": os.getpid(), "sessionId": self.session, "cwd": self._cwd, "kind": "interactive"}
        _replace(self._claude / "sessions" / f"{self.session[:8]}.json", entry)

    def line(self, agent: str, at: int, **fields: Any) -> None:
        common = {"sessionId": self.session, "cwd": self._cwd, "version": VERSION, "timestamp": iso(at)}
        common["gitBranch"] = self.branch
        _append(self._transcript(agent), json.dumps(common | fields, ensure_ascii=False))

    def debug(self, at: int, text: str) -> None:
        _append(self._claude / "debug" / f"{self.session}.txt", f"{iso(at)} [DEBUG] {text}")

    def launch(self, agent: str, task: str, parent: str, at: int, kind: str = "general-purpose") -> None:
        meta = {"description": task, "parentAgentId": parent or None, "agentType": kind}
        _replace(self._transcript(agent).with_suffix(".meta.json"), meta)
        self.agents[agent] = {"id": agent, "description": task, "status": "running", "since": at}

    def ask(self, agent: str, at: int, **fields: Any) -> None:
        """The input that the next request answers: the result of the tool in hand, or a prompt."""
        tool = self._tools.pop(agent, None)
        content = [{"type": "tool_result", "tool_use_id": tool}] if tool else "Go on."
        if not (tool or agent):
            self._turn = f"{next(self._numbers):04x}{self.session[4:]}"
        self.line(agent, at, type="user", message={"content": content}, promptId=self._turn, **fields)

    def schedule(self, at: int, job: str, cron: str, words: str) -> None:
        self.jobs[job] = {"id": job, "cron": cron, "humanSchedule": words, "recurring": True}
        self._listed_at = at
        call = {"type": "tool_use", "id": job, "name": "CronCreate", "input": {"cron": cron}}
        self.line("", at, type="assistant", message={"id": job, "content": [call], "stop_reason": "tool_use"})
        answer = {"content": [{"type": "tool_result", "tool_use_id": job}]}
        self.line("", at, type="user", message=answer, toolUseResult=self.jobs[job])

    def fire(self, at: int, job: str, next_at: int) -> None:
        self.line("", at, type="system", subtype="scheduled_task_fire", taskId=job, cron=self.jobs[job]["cron"])
        self.ask("", at, turnOrigin="scheduled")
        self.jobs[job]["nextFireAt"], self._listed_at = next_at, at + 1

    def reply(self, agent: str, at: int, usage: Usage, tool: str = "", diagnosis: str = "") -> None:
        request = self.bill(agent, at, usage, "agent:builtin:general-purpose" if agent else "repl_main_thread")
        if tool:
            self._tools[agent] = f"toolu_{request}"
        message: Json = {
            "id": f"msg_{request}",
            "model": usage.model,
            "content": [{"type": "tool_use", "id": f"toolu_{request}", "name": tool}] if tool else [],
            "stop_reason": "tool_use" if tool else "end_turn",
            "usage": {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "cache_read_input_tokens": usage.read,
                "cache_creation_input_tokens": usage.write,
            },
        }
        if diagnosis:
            message["diagnostics"] = {"cache_miss_reason": {"type": diagnosis}}
        self.line(agent, at, type="assistant", requestId=request, message=message)

    def bill(self, agent: str, at: int, usage: Usage, source: str) -> str:
        request, cost = f"req_{self.session[:8]}{next(self._numbers):06}", _CHARGED[usage.model].cost(usage)
        self.cost += cost
        values = {
            "event.name": "api_request",
            "session.id": self.session,
            "request_id": request,
            "model": usage.model,
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "cache_read_tokens": usage.read,
            "cache_creation_tokens": usage.write,
            "cost_usd": cost / units.DOLLAR,
            "duration_ms": 900,
            "query_source": source,
            **({"agent_id": agent} if agent else {}),
        }
        self.telemetry.append({"timeUnixNano": str(at * 10**6), "attributes": _attributes(values)})
        return request

    def end(self, agent: str, at: int, status: str) -> None:
        self.agents[agent] |= {"status": status, "since": at}
        notification = f"<task-notification><task-id>{agent}</task-id><status>{status}</status>"
        self.line("", at, type="queue-operation", operation="enqueue", content=notification)

    def act_as_plugin(self, at: int) -> None:
        """Like the real one, it reports once a second, and at once after a stop."""
        due = at - self._reported_at >= units.SECOND
        for path in self._mailbox.stops.glob(f"{self.session[:8]}-*.json"):
            if path.name not in self._answers:
                request = json.loads(path.read_bytes())
                self._answers[path.name] = dict.fromkeys([*request["agents"], *request["schedules"]], "")
                for agent in request["agents"]:
                    self.end(agent, at, "killed")
                for job in request["schedules"]:
                    del self.jobs[job]
                    self._listed_at = at
                due = True
        usage = {"cost": self.cost / units.DOLLAR, "startedAt": self._started, "limits": self.limits}
        body = {
            "version": _REPORT_VERSION,
            "agents": list(self.agents.values()),
            "answers": self._answers,
            "schedules": {"at": self._listed_at, "jobs": list(self.jobs.values())},
            "usage": usage,
        }
        if due and (text := json.dumps(body)) != self._reported:
            self._reported, self._reported_at = text, at
            report = body | {"session": self.session, "run": self.session[:8], "at": at, "usage": usage | {"at": at}}
            _replace(self._mailbox.reports / f"{self.session}.json", report)

    def _transcript(self, agent: str) -> Path:
        return self._folder / (f"{self.session}/subagents/agent-{agent}.jsonl" if agent else f"{self.session}.jsonl")


def _append(path: Path, line: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(line + "\n")


def _replace(path: Path, document: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8")
