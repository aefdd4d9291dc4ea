"""What to change, and what each change would have saved on the user's own requests."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sidemeter.events import Part
from sidemeter.ledger.cache import LONG_LIFETIME, SHORT_LIFETIME
from sidemeter.ledger.context import LONGEST_INSTRUCTIONS, is_too_long
from sidemeter.ledger.prices import Prices, Rates, to_nanos
from sidemeter.ledger.tally import Tally, grouped, total
from sidemeter.request import Request, Usage
from sidemeter.units import DOLLAR, plural

_LEAST_SAVING = DOLLAR // 2
_LEAST_SHARE = 0.01
_FIRST_WITH_SUMMARY_SWITCH = (2, 1, 318)
_SUMMARY_SWITCH = '"env": {"CLAUDE_CODE_DISABLE_AGENT_PROGRESS_SUMMARIES": "1"} in settings.json'


class Advice(NamedTuple):
    kind: str
    saving: int
    title: str
    setting: str
    side_effect: str


class Group(NamedTuple):
    thread: str
    session: str
    kind: str
    model: str


class Evidence(NamedTuple):
    sums: Sequence[tuple[Group, Tally]]
    misses: Sequence[Request]
    files: Mapping[str, Sequence[Part]]
    """The instruction files that each thread loaded."""
    client_version: str
    prices: Prices
    now: int

    def rates(self, model: str) -> Rates | None:
        return self.prices.rates(Usage(model), self.now)

    def of_agents(self) -> dict[str, Tally]:
        return grouped((row for row in self.sums if row[0].kind in ("agent", "summary")), lambda group: group.model)


def advise(evidence: Evidence) -> list[Advice]:
    """Ranked by saving. Each is worked out alone, so the savings overlap."""
    least = max(_LEAST_SAVING, total(tally for _, tally in evidence.sums).cost * _LEAST_SHARE)
    found = (each(evidence) for each in (_summaries, _long_cache, _cheaper_model, _trim_files, _clear))
    return sorted((advice for advice in found if advice.saving >= least), key=lambda advice: -advice.saving)


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", text)))


def _summaries(evidence: Evidence) -> Advice:
    spent = total(tally for _, tally in evidence.sums)
    title = f"Turn off progress summaries ({plural(spent.summaries, 'call')})"
    effect = "Agents show no live progress label, and nothing keeps a slow agent's cache warm."
    if _numbers(evidence.client_version) >= _FIRST_WITH_SUMMARY_SWITCH:
        return Advice("summaries", spent.summary_cost, title, _SUMMARY_SWITCH, effect)
    setting = (
        f"Update Claude Code to 2.1.318 or later, then {_SUMMARY_SWITCH}. Before that version the only switches are "
        "CLAUDE_CODE_FORK_SUBAGENT=0 and CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1"
    )
    effect += " The two older switches also turn off forked and background agents."
    return Advice("summaries", spent.summary_cost, title, setting, effect)


def _long_cache(evidence: Evidence) -> Advice:
    saved, avoided = 0, Counter[str]()
    for miss in evidence.misses:
        of_agent = miss.kind in ("agent", "summary")
        if of_agent and miss.miss_cause == "expired" and SHORT_LIFETIME < miss.miss_gap <= LONG_LIFETIME:
            saved += miss.miss_cost
            avoided[miss.model] += miss.miss_tokens
    for model, tally in evidence.of_agents().items():
        if rates := evidence.rates(model):
            saved -= to_nanos(max(0, tally.write - tally.write_1h - avoided[model]) * (rates.write_1h - rates.write))
    effect = "Every cache write by an agent costs 2x input instead of 1.25x. The saving is net of that."
    return Advice(
        "long_cache", saved, "Give agents a one-hour cache", '"subagentPromptCacheTtl": "1h" in settings.json', effect
    )


def _cheaper_model(evidence: Evidence) -> Advice:
    sonnets = (
        model for model, rates in evidence.prices.by_model.items() if rates and model.startswith("claude-sonnet-")
    )
    cheaper, saved = evidence.rates(max(sonnets, key=_numbers, default="")), 0
    for model, tally in evidence.of_agents().items():
        usage = Usage(model, tally.input, tally.output, tally.read, tally.write, tally.write_1h)
        if cheaper and (rates := evidence.rates(model)) and "sonnet" not in model:
            saved += max(0, rates.cost(usage) - cheaper.cost(usage))
    setting = (
        '"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "sonnet"} in settings.json, or `model: sonnet` in one agent\'s file'
    )
    effect = "A smaller model may need more steps, or do worse on hard tasks. The saving assumes the same tokens."
    return Advice("cheaper_model", saved, "Run agents on Sonnet", setting, effect)


def _trim_files(evidence: Evidence) -> Advice:
    saved = Counter[str]()
    for group, tally in evidence.sums:
        if group.kind in ("main", "agent") and (rates := evidence.rates(group.model)):
            for part in filter(is_too_long, evidence.files.get(group.thread, ())):
                excess = part.tokens * (part.lines - LONGEST_INSTRUCTIONS) // part.lines
                saved[part.path] += to_nanos(excess * (rates.write + (tally.requests - 1) * rates.read))
    paths = ", ".join(path for path, _ in saved.most_common(3))
    setting = (
        f"Cut {paths} to {LONGEST_INSTRUCTIONS} lines; move the rest into skills, or .claude/rules/ files with `paths`"
    )
    effect = "What you move is loaded only when it applies."
    return Advice("trim_files", saved.total(), "Trim long instruction files", setting, effect)


def _clear(evidence: Evidence) -> Advice:
    compactions = (tally for of, tally in evidence.sums if of.kind == "compaction" and of.thread == of.session)
    cold = (
        miss.miss_cost for miss in evidence.misses if miss.kind == "main" and miss.miss_cause in ("resume", "expired")
    )
    return Advice(
        "clear",
        total(compactions).cost + sum(cold),
        "Start afresh instead of compacting or waking a cold session",
        "Type /clear between tasks, rather than /compact or resuming after a break",
        "The conversation is forgotten, so the saving is at most this: only where it was no longer needed.",
    )
