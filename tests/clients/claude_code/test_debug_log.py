from sidemeter.clients.claude_code.debug_log import parse_debug_log
from sidemeter.demo.client import iso
from sidemeter.events import Activity, Tick
from sidemeter.ingest.formats import SourceFile
from sidemeter.request import Request
from tests.wire import T0


def log(*entries):
    return "".join(f"{iso(T0 + at)} [DEBUG] {text}\n" for at, text in entries).encode()


def tokens(read):
    return f"Forked agent [agent_summary] finished: totalUsage: input=4 output=22 cacheRead={read} cacheCreate=0"


RUN = log(
    (0, "[AgentSummary] Timer fired for agent a1"),
    (1, "[AgentSummary] Forking for summary, 24 messages in context"),
    (2, "[AgentSummary] Timer fired for agent a2"),
    (3, "[AgentSummary] Forking for summary, 9 messages in context"),
    (500, tokens(2000)),
    (501, "[AgentSummary] Summary result for a2: Reading a file"),
    (900, tokens(1000)),
    (901, "[AgentSummary] Summary result for a1: Reading a file"),
    (1000, "[AgentSummary] Timer fired for agent a3"),
    (1001, "[AgentSummary] Asking claude-opus-5-5 for summary from 176 characters of notes"),
    (1500, "[AgentSummary] Summary result for a3: 16 chars"),
    (2000, "[AgentSummary] Skipping summary for a1: transcript unchanged (10 messages)"),
    (2500, "[AgentSummary] No progress summaries for a4: switched off"),
    (3000, "[Stall] agent_completion agentId=a2 agentType=x exitPath=cancelled durationMs=1"),
)


def test_ticks_tokens_and_endings():
    events = parse_debug_log(SourceFile("x.txt", 0), RUN, b"").events
    assert [(e.thread, e.outcome, e.reason) for e in events if isinstance(e, Tick)] == [
        ("a1", "whole", ""),
        ("a2", "whole", ""),
        ("a3", "notes", ""),
        ("a1", "skipped", "transcript unchanged"),
        ("a4", "off", ""),
    ]
    assert [(e.thread, e.read) for e in events if isinstance(e, Request)] == [("a2", 2000), ("a1", 1000)]
    assert events[-1] == Activity("a2", T0 + 3000, "stopped", verdict=True)


def test_reading_a_line_at_a_time_with_crlf_gives_the_same():
    events, memory = [], b""
    for line in RUN.splitlines():
        parsed = parse_debug_log(SourceFile("x.txt", 0), line + b"\r\n", memory)
        events, memory = events + parsed.events, parsed.memory
    assert events == parse_debug_log(SourceFile("x.txt", 0), RUN, b"").events


def test_tokens_with_no_result_do_not_pass_to_the_next_agent():
    data = log((0, tokens(1)), (5000, tokens(2)), (5001, "[AgentSummary] Summary result for a1: x"))
    assert [event.read for event in parse_debug_log(SourceFile("x.txt", 0), data, b"").events] == [2]


def test_a_hook_that_quotes_a_record_is_not_one():
    assert (
        parse_debug_log(SourceFile("x.txt", 0), log((0, f"hook said: {RUN.decode().splitlines()[11]}")), b"").events
        == []
    )
