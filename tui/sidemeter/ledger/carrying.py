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
    previous: Request | None = None
    unsent: dict[str, list[Result]] = {}  # by their caller, since two clients in one session each have their own
    for request in requests:
        rates, is_work = prices.rates_of(request), request.kind in WORK
        sent = unsent.pop(request.parent.key if request.parent else previous.key, []) if is_work and previous else []
        if request.kind == "compaction" or request.after == "compaction":
            context.drop_since(0)
            unsent, sent = {}, []
        if sent:
            _share_tokens(sent, sent[0].request, request)
        if request.after == "rewind" and request.parent:
            context.drop_since(request.parent.at)
        elif request.after == "microcompact" and previous:
            uncleared = previous.context.prompt + previous.output + sum(result.tokens for result in sent)
            context.drop_oldest(uncleared - request.context.prompt)
        elif is_work and previous and not request.parent and 2 * request.context.prompt < previous.context.prompt:
            context.drop_since(0)
        if request.lifetime:
            context.read(rates)
        if is_work:
            context.write(sent, request.context, rates)
            previous, made = request, [Result(call, request) for call in calls_by_request.pop(request.key, ())]
            unsent[request.key] = made
            results += made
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
            self._settle(*self._held.pop(), is_held)

    def drop_oldest(self, tokens: int) -> None:
        """A micro-compaction does not say which old results it cleared. One too large to be among them stays."""
        staying = []
        for result, reads, paid in self._held:
            if result.tokens < 2 * tokens:
                tokens -= result.tokens
                self._settle(result, reads, paid, is_held=False)
            else:
                staying.append((result, reads, paid))
        self._held = staying

    def _settle(self, result: Result, reads: int, paid: int, is_held: bool) -> None:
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
