"""What each key, column and mark means."""

from sidemeter.layout import Line, styled, wrapped
from sidemeter.ui.actions import ACTIONS, Keymap

_SECTIONS = {
    "Columns": {
        "COST $": "So far, summaries included. A session's row adds up all below it.",
        "$/H": "What it is spending now, from its last five minutes, without one-off loads.",
        "CACHE": "Share of prompt tokens read from the cache, last 10 minutes.",
        "CTX": "Tokens in the context.",
        "COLD IN": "Time until its cache expires.",
        "WAKE $": "What its next request costs if the cache is cold.",
        "SUMMARIES": "Progress summaries so far × their interval.",
        "10 MIN": "Cost in each of the last ten minutes.",
        "MODEL": "Of its latest request.",
        "DOING": "Claude Code's own progress label.",
    },
    "States": {
        "working": "Waiting for the model.",
        "Bash 4s": "In that tool for that long.",
        "busy 4m": "Its command is using the CPU or writing output.",
        "waits 4m": "On its own agents or background work.",
        "idle": "Between turns, or in one tool for a while, with no request and no sign of work.",
        "needs you": "Its permission prompt or question is open.",
        "waiting": "For your next prompt.",
        "next 0:12": "Until a loop or wake-up runs.",
        "limit hit": "A plan limit holds it; select it to see until when.",
        "stopping": "Asked to stop; “stopped” once Claude Code confirms.",
        "ended": "Its process has gone.",
        "no signal": "No source says whether it still runs.",
    },
    "Summaries pane": {
        "● · ▲": "Sent, skipped, missed the cache.",
        "EVERY": "The measured interval.",
        "MODE": "Sends the whole conversation, or short notes.",
        "CALL $": "One summary that hits the cache.",
        "$/H": "Projected, if every tick sends.",
        "SHARE": "Of the agent's own cost.",
    },
    "Marks": {
        "▲ ┃": "A cache miss, with the extra paid.",
        "~": "Estimated from tokens at list price.",
        "+?": "Leaves out requests of a model with no price.",
        "● ◌ ○ ✗": "A source is live, quiet, absent or failed.",
        "↻": "When a plan limit resets. On a plan, dollars are list-price equivalents.",
        "unitemised": "In Claude Code's total, but in no source's requests.",
    },
}
_TERM_WIDTH = 11


def help_lines(keymap: Keymap, width: int) -> list[Line]:
    keys = [(keymap.shown(action.name, every=True), action.text) for action in ACTIONS]
    lines: list[Line] = []
    for title, entries in {"Keys": keys, **{name: list(terms.items()) for name, terms in _SECTIONS.items()}}.items():
        lines.append(styled(title, "title"))
        for term, meaning in entries:
            for n, line in enumerate(wrapped(meaning, width - _TERM_WIDTH)):
                lines.append([(f"{'' if n else term:<{_TERM_WIDTH}}", "strong"), *line])
        lines.append([])
    return lines[:-1]
