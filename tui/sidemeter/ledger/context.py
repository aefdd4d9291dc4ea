"""What fills a thread's context, what that has cost, and what was silently lost from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidemeter.events import Breakdown, Compaction, Loaded, Part
from sidemeter.ledger.carrying import Result
from sidemeter.ledger.prices import Prices, to_nanos
from sidemeter.request import WORK, Request
from sidemeter.units import FOREVER, SECOND, money, tokens

LONGEST_INSTRUCTIONS = 200
"""Lines. Claude Code's own guidance for a CLAUDE.md, and where it cuts MEMORY.md."""
_WRITTEN_EARLY = 5 * SECOND  # what a compaction reloads is stamped just before its boundary


class Compacted(NamedTuple):
    at: int
    before: int
    after: int | None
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
    is_upper_bound: bool
    """`fixed` is only the size of the smallest request."""
    reread_cost: int
    growth: list[tuple[int, int]]
    """The time and size of each working request."""
    compactions: list[Compacted]
    losses: list[Loss]
    results: dict[str, int]
    """The tokens of each tool's results that are in it now, largest first."""
    compacts_at: int | None

    @property
    def size(self) -> int:
        return self.growth[-1][1] if self.growth else 0

    @property
    def conversation(self) -> int:
        """What it holds now beyond the fixed load and tool results."""
        return max(0, self.size - self.fixed - sum(self.results.values()))


def context(
    requests: Sequence[Request],
    loaded: Sequence[Loaded],
    compactions: Sequence[Compaction],
    breakdown: Breakdown | None,
    results: Sequence[Result],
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
    is_complete = bool(breakdown) or any(part.category == "system prompt" for part in parts)
    smallest = min((size for _, size in growth if size), default=0)
    fixed = sum(part.tokens for part in parts) if is_complete else smallest
    if smallest and not breakdown:  # an estimate cannot be above a request that held it all
        fixed = min(fixed, smallest)
    compacted = list(_compacted(compactions, requests, loaded))
    held = Counter[str]()
    for result in results:
        held[result.call.name] += result.tokens * result.is_held
    return Context(
        parts=sorted(parts, key=lambda part: -part.tokens),
        measured=breakdown is not None,
        fixed=fixed,
        is_upper_bound=not is_complete,
        reread_cost=_reread_cost(fixed, requests, prices),
        growth=growth,
        compactions=compacted,
        losses=list(_losses(list(seen.values()), compacted)),
        results={tool: size for tool, size in held.most_common() if size},
        compacts_at=breakdown.compacts_at if breakdown else None,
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
        if request.lifetime and (rates := prices.rates_of(request)):
            picos += min(fixed, request.context.read) * rates.read
    return to_nanos(picos)


def _compacted(
    marks: Sequence[Compaction], requests: Sequence[Request], loaded: Sequence[Loaded]
) -> Iterator[Compacted]:
    listings = [each.at for each in loaded if any(part.category == "skills" for part in each.parts)]
    edges = [0, *(mark.at for mark in marks), FOREVER]
    for previous, mark, following in zip(edges, marks, edges[2:], strict=False):
        own = [each.cost for each in requests if each.kind == "compaction" and previous < each.at <= mark.at]
        later = [each.context.prompt for each in requests if each.kind in WORK and mark.at < each.at < following]
        had_skills = any(at < mark.at - _WRITTEN_EARLY for at in listings)
        sent_again = any(mark.at <= at + _WRITTEN_EARLY < following for at in listings)
        lost = bool(later) and had_skills and not sent_again
        after = mark.after or next(iter(later), None)  # older clients do not say
        yield Compacted(mark.at, mark.before, after, sum(own) if own else None, lost)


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
        before = f" from {tokens(each.before)}" if each.before else ""
        after = f" to {tokens(each.after)}" if each.after else ""
        sizes = f"{before}{after} tokens" if before or after else ""
        yield Loss("compacted", f"A compaction{sizes} may have dropped early instructions; {cost}")


def is_too_long(part: Part) -> bool:
    return part.lines > LONGEST_INSTRUCTIONS and not part.cut
