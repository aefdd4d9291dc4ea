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
from sidemeter.events import Event
from sidemeter.ingest.formats import SourceFile
from sidemeter.ingest.otlp.decode import JSON, PROTOBUF, BadRequest, read_body
from sidemeter.ingest.values import MOST_DOLLARS, MOST_TOKENS, clean, plausible_times
from sidemeter.request import Request
from sidemeter.units import DOLLAR
from tests import wire
from tests.clients.claude_code.test_debug_log import RUN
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
TELEMETRY = wire.logs(wire.record("a", T0, agent_id="a1", parent_agent_id="a0", duration_ms=5, effort="low"))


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
