"""What each tool result cost to carry: written to the cache once, then read again by every request until it left."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from sidemeter.events import ToolCall
from sidemeter.ledger.prices import Prices, Rates, to_nanos
from sidemeter.request import WORK, Billed, Request
from sidemeter.units import BYTES_A_TOKEN

OVERSIZED = 10_000
"""Tokens. Claude Code itself warns of an MCP result above this."""
_LONGEST_TEXT = 100_000
"""Bytes. A longer result is an image or a document, whose size says little of its tokens."""


class Result(Struct, gc=False):
    """One that no request ever sent has no tokens, and costs nothing."""

    call: ToolCall
    request: Request
    """The one that called the tool."""
    tokens: int = 0
    write_cost: int = 0
    read_cost: int = 0
    rereads: int = 0
    is_unpriced: bool = False
    is_held: bool = False
    """It is in the context still."""

    @property
    def cost(self) -> int:
        return self.write_cost + self.read_cost


def carry(requests: Iterable[Request], calls: Iterable[ToolCall], prices: Prices) -> list[Result]:
    """From one thread's requests and calls, oldest first."""
    calls_by_request = defaultdict(list)
    for call in calls:
        calls_by_request[call.request].append(call)
    context, results = _Context(), list[Result]()
    previous, pending = None, list[Result]()
    for request in requests:
        rates = prices.rates_of(request)
        if request.kind == "compaction" or request.after in ("compaction", "microcompact"):
            context.drop_since(0)
            pending = pending if request.after == "microcompact" else []
        elif request.after == "rewind" and request.parent:
            context.drop_since(request.parent.at)
            pending = []
        elif request.kind in WORK and previous and 2 * request.context.prompt < previous.context.prompt:
            context.drop_since(0)
        if request.lifetime:
            context.read(rates)
        if request.kind in WORK:
            if previous and pending:
                _share_tokens(pending, previous, request)
                context.write(pending, request.context, rates)
            previous, pending = request, [Result(call, request) for call in calls_by_request.pop(request.key, ())]
            results += pending
    context.drop_since(0, is_held=True)
    return results


class _Context:
    """The results in a conversation. One running sum of read prices serves them all."""

    def __init__(self) -> None:
        self._held: list[tuple[Result, int, int]] = []
        """Each with the two sums below as they stood when it came in."""
        self._reads = self._paid_a_token = 0

    def read(self, rates: Rates | None) -> None:
        self._reads += 1
        self._paid_a_token += rates.read if rates else 0

    def write(self, results: Sequence[Result], usage: Billed, rates: Rates | None) -> None:
        rate = _write_rate(usage, rates) if rates else 0
        for result in results:
            result.write_cost, result.is_unpriced = to_nanos(result.tokens * rate), rates is None
            self._held.append((result, self._reads, self._paid_a_token))

    def drop_since(self, moment: int, is_held: bool = False) -> None:
        while self._held and self._held[-1][0].call.at > moment:
            result, reads, paid = self._held.pop()
            result.rereads, result.is_held = self._reads - reads, is_held
            result.read_cost = to_nanos(result.tokens * (self._paid_a_token - paid))


def _write_rate(usage: Billed, rates: Rates) -> int:
    if usage.write_1h:
        return rates.write_1h
    return rates.write if usage.write else rates.input


def _share_tokens(results: Sequence[Result], caller: Request, sender: Request) -> None:
    """The context's growth beyond the caller's own reply. Where that is mixed with other changes, their sizes."""
    sizes = [min(max(1, result.call.result_bytes), _LONGEST_TEXT) for result in results]
    before, after, whole = caller.context, sender.context, sum(sizes)
    tokens = after.prompt - before.prompt - before.output
    if tokens <= 0 or sender.after == "microcompact":
        tokens = min(whole // BYTES_A_TOKEN, after.input + after.write)
    elif sender.turn != caller.turn or caller.unfinished:
        tokens = min(whole // BYTES_A_TOKEN, tokens)
    for result, size in zip(results, sizes, strict=True):
        result.tokens = tokens * size // whole
        tokens, whole = tokens - result.tokens, whole - size
