"""The keys, and what each column, state and mark means."""

from sidemeter.layout import Line, facts, styled
from sidemeter.ui.actions import ACTIONS, Keymap

_SECTIONS = {
    "Columns": {
        "COST": "Dollars so far, summaries included. A session's row adds up all below it.",
        "$/H": "What it is spending now, from its last five minutes, without one-off loads.",
        "CACHED": "Share of prompt tokens read from the cache, in the last 10 minutes.",
        "CONTEXT": "Tokens that each of its requests sends.",
        "COLD IN": "Time until its cache expires.",
        "TO WAKE": "What its next request costs once the cache is cold.",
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
        "limit hit": "A plan limit holds it.",
        "stopping": "Asked to stop; “stopped” once its client confirms.",
        "ended": "Its process has gone.",
        "no signal": "No source says whether it still runs.",
    },
    "Marks": {
        "▲": "A cache miss, with the extra that it cost.",
        "● ·": "A progress summary that was sent, or skipped.",
        "~": "Estimated from tokens at list price.",
        "(1.41)": "What a loop's runs cost. It is part of the other rows.",
        "+?": "Leaves out requests of a model with no price.",
        "unitemised": "In Claude Code's total, but in no source's requests.",
    },
}


def help_lines(keymap: Keymap, width: int) -> list[Line]:
    keys = [(shown, action.text) for action in ACTIONS if (shown := keymap.shown(action.name, every=True))]
    lines: list[Line] = []
    for title, entries in {"Keys": keys, **{name: list(terms.items()) for name, terms in _SECTIONS.items()}}.items():
        lines += [styled(title, "title"), *facts(entries, width), []]
    return lines[:-1]
