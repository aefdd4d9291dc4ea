"""What fills a thread's context, what that has cost, and what was silently lost from it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidemeter.events import Breakdown, Compaction, Loaded, Part
from sidemeter.ledger.prices import Prices, to_nanos
from sidemeter.request import WORK, Request
from sidemeter.units import FOREVER, SECOND, money, tokens

LONGEST_INSTRUCTIONS = 200
"""Lines. Claude Code's own guidance for a CLAUDE.md, and where it cuts MEMORY.md."""
_WRITTEN_EARLY = 5 * SECOND  # what a compaction reloads is stamped just before its boundary


class Compacted(NamedTuple):
    at: int
    before: int
    after: int
    cost: int | None
    """None where no source itemised the compaction's own requests."""
    skills_lost: bool


class Loss(NamedTuple):
    kind: str
    message: str


class Context(NamedTuple):
    parts: list[Part]
    measured: bool
    """By Claude Code, as against estimated from the transcript."""
    fixed: int
    """Tokens loaded before the first prompt."""
    reread_cost: int
    growth: list[tuple[int, int]]
    """The time and size of each working request."""
    compactions: list[Compacted]
    losses: list[Loss]


def context(
    requests: Sequence[Request],
    loaded: Sequence[Loaded],
    compactions: Sequence[Compaction],
    breakdown: Breakdown | None,
    prices: Prices,
) -> Context:
    growth = [(each.at, each.context.prompt) for each in requests if each.kind in WORK]
    seen = latest_parts(loaded)
    parts = list(seen.values())
    if breakdown:  # it has the truer sizes, and the transcript has the line counts
        parts = [
            Part(part.category, part.tokens, part.path, known.lines, known.cut)
            for part in breakdown.parts
            for known in [seen.get((part.category, part.path), part)]
        ]
    complete = breakdown or any(part.category == "system prompt" for part in parts)
    fixed = sum(part.tokens for part in parts) if complete else growth[0][1] if growth else 0
    compacted = list(_compacted(compactions, requests, loaded))
    return Context(
        sorted(parts, key=lambda part: -part.tokens),
        breakdown is not None,
        fixed,
        _reread_cost(fixed, requests, prices),
        growth,
        compacted,
        list(_losses(list(seen.values()), compacted)),
    )


def latest_parts(loaded: Sequence[Loaded]) -> dict[tuple[str, str], Part]:
    """A file counts at its latest size. A later listing may hold only additions, so the largest stands."""
    parts: dict[tuple[str, str], Part] = {}
    for part in (part for each in loaded for part in each.parts):
        known = parts.get((part.category, part.path))
        if part.path or known is None or part.tokens > known.tokens:
            parts[part.category, part.path] = part
    return parts


def _reread_cost(fixed: int, requests: Sequence[Request], prices: Prices) -> int:
    picos = 0
    for request in requests:
        if request.lifetime and (rates := prices.rates(request.context, request.at)):
            picos += min(fixed, request.context.read) * rates.read
    return to_nanos(picos)


def _compacted(
    marks: Sequence[Compaction], requests: Sequence[Request], loaded: Sequence[Loaded]
) -> Iterator[Compacted]:
    listings = [each.at for each in loaded if any(part.category == "skills" for part in each.parts)]
    edges = [0, *(mark.at for mark in marks), FOREVER]
    for previous, mark, following in zip(edges, marks, edges[2:], strict=False):
        own = [each.cost for each in requests if each.kind == "compaction" and previous < each.at <= mark.at]
        carried_on = any(each.kind in WORK and mark.at < each.at < following for each in requests)
        had_skills = any(at < mark.at - _WRITTEN_EARLY for at in listings)
        sent_again = any(mark.at <= at + _WRITTEN_EARLY < following for at in listings)
        lost = carried_on and had_skills and not sent_again
        yield Compacted(mark.at, mark.before, mark.after, sum(own) if own else None, lost)


def _losses(parts: Sequence[Part], compactions: Sequence[Compacted]) -> Iterator[Loss]:
    for part in parts:
        if part.cut:
            by_lines = part.lines > LONGEST_INSTRUCTIONS + 2  # two of them are the notice
            how = f"only {LONGEST_INSTRUCTIONS} of its {part.lines} lines" if by_lines else "only its start"
            message = f"MEMORY.md was cut at {LONGEST_INSTRUCTIONS} lines or 25 KB: the model sees {how}"
            yield Loss("memory_cut", f"{message}. Shorten {part.path}")
        elif is_too_long(part):
            message = f"{part.path} has {part.lines} lines. Past {LONGEST_INSTRUCTIONS}, it is followed less reliably"
            yield Loss("instructions_long", message)
    if compactions and compactions[-1].skills_lost:
        yield Loss("skills_lost", "The skill listing was not sent again after the last compaction")
    for each in compactions:
        cost = "its cost is not itemised" if each.cost is None else f"it cost {money(each.cost)}"
        sizes = f"{tokens(each.before)} to {tokens(each.after)} tokens"
        yield Loss("compacted", f"A compaction from {sizes} may have dropped early instructions; {cost}")


def is_too_long(part: Part) -> bool:
    return part.lines > LONGEST_INSTRUCTIONS and not part.cut
