"""What advice is made of, and that which suits any client."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from sidemeter.events import Offered, Part
from sidemeter.ledger.prices import Rates
from sidemeter.ledger.remedies import Words
from sidemeter.ledger.tally import Tally
from sidemeter.request import LONG_LIFETIME, Request
from sidemeter.units import DOLLAR

OF_AGENTS = ("agent", "summary")

_LEAST_SAVING = DOLLAR // 2
_LEAST_SHARE = 0.01
_UNTYPED = "agents of unknown type"


class Advice(NamedTuple):
    kind: str
    title: str
    setting: str
    side_effect: str
    savings: Mapping[str, int]
    """For each agent type, session, file, tool, server or skill concerned. One can be below zero."""
    client: str = ""

    @property
    def saving(self) -> int:
        return sum(self.savings.values())


class Group(NamedTuple):
    thread: str
    session: str
    kind: str
    model: str
    agent_type: str


class LargeResult(NamedTuple):
    tool: str
    tokens: int
    cost: int


class Evidence(NamedTuple):
    """Of one client."""

    sums: Sequence[tuple[Group, Tally]]
    misses: Sequence[Request]
    files: Mapping[str, Sequence[Part]]
    """The instruction files that each thread loaded."""
    offers: Mapping[str, Sequence[Offered]]
    large_results: Sequence[LargeResult]
    tools_used: Set[str]
    skills_used: Set[str]
    titles: Mapping[str, str]
    """Of the sessions."""
    client_version: str
    rates: Callable[[str], Rates | None]
    """Today's, for a model."""
    models: Sequence[str]
    """Those that have a price."""

    def priced(self, *kinds: str) -> Iterator[tuple[Group, Tally, Rates]]:
        for group, tally in self.sums:
            if group.kind in kinds and (rates := self.rates(group.model)):
                yield group, tally, rates

    def whose(self, spender: Group | Request) -> str:
        """An agent's type, or a main thread's session."""
        return (spender.agent_type or _UNTYPED) if spender.kind in OF_AGENTS else self.titles[spender.session]


def worthwhile(found: Iterable[Advice], evidence: Evidence) -> list[Advice]:
    least = max(_LEAST_SAVING, sum([tally.cost for _, tally in evidence.sums]) * _LEAST_SHARE)
    return [each for each in found if each.saving >= least]


def start_afresh(evidence: Evidence, words: Words) -> Advice:
    saved = Counter[str]()
    for group, tally in evidence.sums:
        if group.kind == "compaction" and group.thread == group.session:
            saved[evidence.whose(group)] += tally.cost
    for miss in evidence.misses:
        is_mid_turn = miss.miss_parent and miss.miss_parent.turn == miss.turn != ""
        if miss.kind == "main" and (miss.miss_cause == "resume" or miss.miss_gap > LONG_LIFETIME) and not is_mid_turn:
            saved[evidence.whose(miss)] += miss.miss_cost
    return Advice(
        "clear",
        "Start afresh instead of compacting or waking a cold session",
        f"Type {words.start_afresh} between tasks, rather than {words.compact} or carrying on after a long break",
        "The conversation is forgotten, so the saving is at most this: only where it was no longer needed.",
        saved,
    )
