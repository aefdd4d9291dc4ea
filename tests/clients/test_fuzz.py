"""Real inputs, damaged at random. `--hypothesis-profile fuzz` runs these at length."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import msgpack

from sidemeter.clients import registry
from sidemeter.clients.claude_code.agent_files import parse_journal, parse_meta, parse_workflow_outcome
from sidemeter.clients.claude_code.debug_log import parse_debug_log
from sidemeter.clients.claude_code.plugin_report import parse_report
from sidemeter.clients.claude_code.transcript import parse_transcript
from sidemeter.clients.codex.rollout import parse_rollout
from sidemeter.clients.gemini.chat import parse_chat, parse_old_chat
from sidemeter.clients.opencode.messages import parse_database
from sidemeter.events import Event
from sidemeter.ingest.formats import SourceFile
from sidemeter.ingest.otlp.decode import JSON, PROTOBUF, BadRequest, read_body
from sidemeter.ingest.values import MOST_DOLLARS, MOST_TOKENS, clean, plausible_times
from sidemeter.request import Request
from sidemeter.units import DOLLAR
from tests import wire
from tests.clients import gemini_wire as gemini
from tests.clients.claude_code.test_debug_log import RUN
from tests.clients.codex_wire import Rollout, completed, counts
from tests.clients.opencode_wire import TOKENS, Store
from tests.wire import T0

ODD = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        2**63,
        10**40,
        1e308,
        0.5,
        "",
        "NaN",
        "\x1b[2J",
        "\ud83d",
        "9" * 5000,
        [],
        [{}],
        {},
        "0001-01-01T00:00:00+14:00",
        "9999-12-31T23:59:59",
    ]
)
PASSES = [wire.usage(type="message"), wire.usage(type="advisor_message", model="x"), wire.usage(type="message")]
LINES = [
    wire.prompt(0, origin={"kind": "human"}, promptId="p", uuid="u"),
    wire.reply("a", 1, wire.usage(write=9000, iterations=PASSES), tool="Bash", effort="high"),
    wire.line(
        "user",
        2,
        message={"content": [{"type": "tool_result", "tool_use_id": "tool_a"}]},
        toolUseResult={"status": "completed", "agentId": "a1"},
    ),
    wire.line("system", 3, subtype="compact_boundary", compactMetadata={"preTokens": 9, "postTokens": 1}),
    wire.line("attachment", 3, attachment={"type": "instructions", "files": [{"path": "p", "content": "c"}]}),
    wire.notification("a1", 4, "killed"),
    {"type": "ai-title", "aiTitle": "Title"},
    wire.cost_state(2.5),
    wire.reply("b", 9, wire.usage(write=9000, inference_geo="us"), gitBranch="main", attributionSkill="s"),
    wire.line("progress", 9, data={"type": "agent_progress", "agentId": "a1", "message": wire.reply("p", 9)}),
    {"type": "relocated", "relocatedCwd": "/home/dev/blog"},
    wire.cost_state(3.5, duration=9000),
    wire.call("c", 10, "CronCreate", {"cron": "* * * * *", "command": "ls"}, teamName="t", agentName="n"),
    wire.result("c", 10, {"id": "j", "humanSchedule": "Often", "recurring": True, "nextFireAt": T0 + 60_000}),
    wire.result("c", 10, {"status": "async_launched", "runId": "wf_1", "taskId": "w1", "workflowName": "n"}),
    wire.line("system", 11, subtype="scheduled_task_fire", taskId="k", cron="0 9 * * 1-5"),
    wire.api_error(12, apiError="usage_limit_reached", quotaLimits={"resetsAt": T0 // 1000 + 900}),
]
REPORT = {
    "session": "s",
    "run": "r",
    "at": T0,
    "agents": [{"id": "a1", "status": "running", "since": T0, "description": "d", "label": "l"}],
    "workflows": {"wf_1": ["a2"]},
    "schedules": {"at": T0, "jobs": [{"id": "j", "cron": "*/5 * * * *", "recurring": True, "nextFireAt": T0 + 0.5}]},
    "pauses": [[T0 - 9000, T0]],
    "usage": {
        "at": T0,
        "cost": 1.5,
        "startedAt": T0,
        "limits": [{"kind": "five_hour", "percentUsed": 5, "resetsAt": "2027-01-01T00:00:00Z"}],
    },
    "context": {"categories": [{"name": "Skills", "tokens": 5}], "files": []},
}
TELEMETRY = wire.logs(
    wire.record("a", T0, agent_id="a1", parent_agent_id="a0", duration_ms=5, effort="low"),
    completed("c", T0, 9000, service_tier="flex"),
    wire.log_record(
        {"event.name": "gemini_cli.api_response", "session.id": "s", "input_token_count": 5, "duration_ms": 5}, T0
    ),
    wire.log_record(
        {"event.name": "gemini_cli.agent.start", "session.id": "s", "agent_id": "a", "agent_name": "n"}, T0
    ),
)
CHAT = [
    {"sessionId": "s", "startTime": "2027-01-01T00:00:00Z"},
    gemini.prompt("p", T0),
    gemini.reply("a", T0, 9000, 0, gemini.call("invoke_agent", "success", agent_name="n") | {"agentId": "a1"}),
    {"$set": {"summary": "Title", "messages": [gemini.reply("b", T0, 9000, 0, gemini.call("sh", command="ls"))]}},
    {"$patch": {"removeIds": ["a"]}},
]


@st.composite
def altered(draw, value):
    """The value, with one thing somewhere inside it swapped for an odd one."""
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 11)) == 11:
        return draw(ODD)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = draw(altered(value[key]))
    return copy


@st.composite
def damaged(draw, data):
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.binary(max_size=4) | st.just(b"9" * 30)) + data[at + draw(st.integers(0, 4)) :]
    return data


def as_json(value):
    return json.dumps(value).encode()


def assert_sound(books, events):
    """Whatever comes out is within the limits, has the types that it claims, and can be stored and shown."""
    assert msgpack.decode(msgpack.encode(events), type=list[Event]) == events
    for request in (event for event in events if isinstance(event, Request)):
        assert all(0 <= count <= MOST_TOKENS for count in (request.input, request.output, request.read, request.write))
        assert 0 <= (request.reported_cost or 0) <= MOST_DOLLARS * DOLLAR
        assert request.at in plausible_times()
        assert all(
            text == clean(text)
            for text in (request.thread, request.session, request.model, request.branch, request.skill)
        )
    books.writer.write(events)
    assert books.snapshot(10).today.cost >= 0


@given(data=st.data())
@pytest.mark.parametrize("content_type", [JSON, PROTOBUF])
def test_telemetry(books, content_type, data):
    bodies = damaged(wire.protobuf(TELEMETRY))
    if content_type == JSON:
        bodies = altered(TELEMETRY).map(as_json) | damaged(as_json(TELEMETRY))
    with suppress(BadRequest):
        assert_sound(books, read_body("logs", data.draw(bodies), content_type, registry.translators()).events)


@given(lines=altered(LINES).filter(lambda lines: isinstance(lines, list)), data=st.data())
def test_transcripts(books, lines, data):
    text = data.draw(damaged(b"\n".join(map(as_json, lines))))
    assert_sound(books, parse_transcript(SourceFile("s.jsonl", T0), text + b"\n", b"").events)


@given(damaged(RUN))
def test_debug_logs(books, text):
    assert_sound(books, parse_debug_log(SourceFile("x.txt", T0), text, b"").events)


@given(altered(REPORT), altered({"description": "d", "parentAgentId": "a0", "finished": True}))
@example(REPORT | {"agents": [{"id": "a1", "status": "running", "since": 10**40}]}, {})
def test_plugin_reports_and_meta_files(books, report, meta):
    assert_sound(books, parse_report(SourceFile("s.json", T0), as_json(report), b"").events)
    assert_sound(books, parse_meta(SourceFile("s/subagents/agent-a1.meta.json", T0), as_json(meta), b"").events)


@given(altered({"type": "failed", "agentId": "a1"}), altered({"runId": "wf_1", "taskId": "w1", "status": "killed"}))
def test_workflow_files(books, journal, outcome):
    assert_sound(books, parse_journal(SourceFile("journal.jsonl", T0), as_json(journal), b"").events)
    assert_sound(books, parse_workflow_outcome(SourceFile("wf_1.json", T0), as_json(outcome), b"").events)


@pytest.fixture
def rollout_lines(home):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "p", "agent_role": "r"}}}
    rollout = Rollout(home, version="0.90.0", source=source, git={"branch": "main"}).turn().call("a")
    window = {"used_percent": 5, "window_minutes": 300, "resets_at": T0 // 1000 + 900, "resets_in_seconds": 900}
    rollout.totals(counts(9000)).event("token_count", rate_limits={"limit_id": "x", "primary": window}).result("a")
    rollout.event("thread_settings_applied", thread_settings={"service_tier": "flex"}).request(9000).line("compacted")
    rollout.event("task_complete", error={"codex_error_info": "other"}).turn().call("b")
    return [json.loads(line) for line in rollout.path.read_text().splitlines()]


@given(data=st.data())
def test_codex_rollouts(books, rollout_lines, data):
    lines = data.draw(altered(rollout_lines).filter(lambda lines: isinstance(lines, list)))
    text = data.draw(damaged(b"\n".join(map(as_json, lines))))
    assert_sound(books, parse_rollout(SourceFile("r.jsonl", T0), text + b"\n", b"").events)


@given(lines=altered(CHAT).filter(lambda lines: isinstance(lines, list)), data=st.data())
def test_gemini_chats(books, lines, data):
    text, file = data.draw(damaged(b"\n".join(map(as_json, lines)))), SourceFile("/none/p/chats/s.jsonl", T0)
    assert_sound(books, parse_chat(file, text + b"\n", b"").events)
    assert_sound(books, parse_old_chat(file, as_json({"sessionId": "s", "messages": lines}), b"").events)


@given(
    message=altered(
        {"tokens": TOKENS, "cost": 1, "time": {"completed": T0 + 99}, "parentID": "u", "agent": "compaction"}
    ),
    state=altered(
        {"status": "completed", "input": {"command": "ls"}, "time": {"start": T0}, "metadata": {"sessionId": "s"}}
    ),
    cell=st.sampled_from([None, 5, 0.5, "", "\x1b", b"\xff"]),
    column=st.sampled_from(
        [
            "session.title",
            "session.parent_id",
            "session.directory",
            "session.time_updated",
            "message.time_created",
            "message.data",
            "message.id",
        ]
    ),
)
def test_opencode_databases(home, books, message, state, cell, column):
    (home.opencode / "opencode.db").unlink(missing_ok=True)
    store = Store(home)
    store.session("ses_1")
    store.reply("m1", **(message if isinstance(message, dict) else {}))
    store.tool("m1", "task", **(state if isinstance(state, dict) else {}))
    assert_sound(books, parse_database(SourceFile(str(store.path), T0), b"", b"").events)
    table, _, name = column.partition(".")
    store.run(f"UPDATE {table} SET {name} = ?", cell)
    with suppress(OSError):
        assert_sound(books, parse_database(SourceFile(str(store.path), T0), b"", b"").events)
