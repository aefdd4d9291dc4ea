"""What fills the context of a session and of each of its agents."""

from bisect import bisect
from itertools import pairwise
from typing import Any, NamedTuple

from sidemeter.errors import SidemeterError
from sidemeter.events import Breakdown, Compaction, Loaded, Part
from sidemeter.layout import Cell, Column, Line, bar, columns_chart, styled, table, wrapped
from sidemeter.ledger.context import Context, context
from sidemeter.ledger.names import tool_name
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.threads import Thread
from sidemeter.reports.dimensions import resolve
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.store.tool_costs import ToolCosts
from sidemeter.units import iso_time, money, percent, plural, tokens, usd

_CHART_HEIGHT = 3
_TOOLS_LISTED = 6
_WIDEST = 110


class ThreadContext(NamedTuple):
    thread: Thread
    context: Context


def find_session(reader: Reader, wanted: str | None) -> str:
    """The session with this id or name, or the start of either; by default the latest."""
    with reader.database.transaction():
        if wanted:
            return resolve(reader, Query(), "session", wanted)
        if latest := next(reader.newest_requests(Query().narrowed(kind=["main"])), None):
            return latest.session
    raise SidemeterError("no session has made a request yet; `sidemeter doctor` says where it looked")


def contexts(reader: Reader, session: str) -> list[ThreadContext]:
    """The main thread, then the agents."""
    with reader.database.transaction():
        prices = reader.prices()
        threads = [
            thread for thread in reader.threads.in_sessions([session]).values() if thread.is_main or thread.is_agent
        ]
        threads.sort(key=lambda thread: (not thread.is_main, thread.first_at))
        found = [ThreadContext(thread, _context_of(reader, thread.key, prices)) for thread in threads]
    return [each for each in found if each.context.growth or each.context.parts]


def _context_of(reader: Reader, thread: str, prices: Prices) -> Context:
    requests = list(reader.requests.of(thread))
    return context(
        requests,
        reader.marks(Loaded, thread),
        reader.marks(Compaction, thread),
        reader.property(Breakdown, "breakdown", thread),
        ToolCosts(reader).results(thread, requests, prices),
        prices,
    )


def context_document(session: str, found: list[ThreadContext]) -> dict[str, Any]:
    return {"session": session, "threads": [_record(*each) for each in found]}


def _record(thread: Thread, found: Context) -> dict[str, Any]:
    return {
        "key": thread.key,
        "name": thread.title,
        "estimated": not found.measured,
        "fixed_tokens": found.fixed,
        "fixed_is_upper_bound": found.is_upper_bound,
        "tokens": found.size,
        "conversation_tokens": found.conversation,
        "tool_results": [{"tool": tool, "tokens": size} for tool, size in found.results.items()],
        "compacts_at_tokens": found.compacts_at,
        "reread_cost_usd": usd(found.reread_cost),
        "parts": [{"category": p.category, "path": p.path, "tokens": p.tokens, "lines": p.lines} for p in found.parts],
        "growth": [{"at": iso_time(at), "tokens": size} for at, size in found.growth],
        "compactions": [
            {
                "at": iso_time(each.at),
                "tokens_before": each.before,
                "tokens_after": each.after,
                "cost_usd": None if each.cost is None else usd(each.cost),
            }
            for each in found.compactions
        ],
        "losses": [loss._asdict() for loss in found.losses],
    }


def context_lines(found: list[ThreadContext], width: int) -> list[Line]:
    lines: list[Line] = []
    told: set[str] = set()  # every agent loads the same files, and once is enough
    width = min(width, _WIDEST)
    for thread, each in found:
        lines += wrapped(f"{thread.title}{' · main thread' * thread.is_main}", width, "title")
        for loss in each.losses:
            if loss.message not in told:
                told.add(loss.message)
                lines += wrapped(loss.message, width, "warn", lead="! ")
        lines += _holdings(each, width)
        about = "At most " if each.is_upper_bound else "~" * (not each.measured)
        text = f"{about}{tokens(each.fixed)} tokens loaded before the first prompt; "
        lines += wrapped(f"{text}re-reading them has cost {money(each.reread_cost, estimated=True)}.", width)
        lines += [*_parts(each, width), *_growth(each, width), []]
    return lines or wrapped("Nothing has been loaded yet.", width, "dim")


def _holdings(found: Context, width: int) -> list[Line]:
    if not found.size:
        return []
    heading = f"It holds {tokens(found.size)} tokens"
    if found.compacts_at:
        left = max(0, found.compacts_at - found.size)
        heading += f", {percent(found.size / found.compacts_at)} of the way to a compaction, with {tokens(left)} to go"
    results = [(f"{tool_name(tool)} results", size) for tool, size in found.results.items()]
    if others := results[_TOOLS_LISTED:]:
        results[_TOOLS_LISTED:] = [("other tools' results", sum(size for _, size in others))]
    parts = [
        ("loaded before the first prompt", min(found.fixed, max(0, found.size - sum(found.results.values())))),
        ("prompts and replies", found.conversation),
    ]
    rows: list[list[Cell]] = [
        [name, f"~{tokens(size)}", styled(bar(size / found.size, 20), "accent")]
        for name, size in sorted([*parts, *results], key=lambda part: -part[1])
        if size
    ]
    columns = [Column("HELD NOW", left=True, least=20), Column("TOKENS"), Column("", left=True, drop=1)]
    return [*wrapped(f"{heading}.", width), *table(columns, rows, width)]


def _parts(found: Context, width: int) -> list[Line]:
    if not found.parts:
        return []
    top, about = found.parts[0].tokens or 1, "" if found.measured else "~"
    columns = [
        Column("LOADED" if found.measured else "LOADED (estimated)", left=True, least=20),
        Column("TOKENS"),
        Column("", left=True, drop=1),
        Column("", left=True, drop=2),
    ]
    rows: list[list[Cell]] = [
        [
            _name(part),
            about + tokens(part.tokens),
            styled(bar(part.tokens / top, 12), "accent"),
            styled(part.path, "dim"),
        ]
        for part in found.parts
    ]
    return table(columns, rows, width)


def _name(part: Part) -> str:
    file = part.path.replace("\\", "/").rpartition("/")[2]
    return f"{file}, {plural(part.lines, 'line')}" if part.lines else file or part.category


def _growth(found: Context, width: int) -> list[Line]:
    if len(found.growth) < 2:
        return []
    sizes = [size for _, size in found.growth]
    count, top = min(len(sizes), max(1, width - 6)), max(sizes)
    edges = [index * len(sizes) // count for index in range(count + 1)]
    chart = columns_chart([max(sizes[start:end]) for start, end in pairwise(edges)], top, _CHART_HEIGHT)
    scale = [tokens(top), *[""] * (_CHART_HEIGHT - 2), "0"]
    lines: list[Line] = [[(f"{label:>4} ", "dim"), (row, "accent")] for label, row in zip(scale, chart, strict=True)]
    times = [found.growth[end - 1][0] for end in edges[1:]]
    if marks := {min(count - 1, bisect(times, each.at)) for each in found.compactions}:
        lines.append(styled(" " * 5 + "".join("↑" if index in marks else " " for index in range(count)), "warn"))
    text = f"{tokens(sizes[0])} to {tokens(sizes[-1])} over {plural(len(sizes), 'request')}"
    return [*lines, *wrapped(text + ("; ↑ compacted" if marks else ""), width, "dim", lead=" " * 5)]
