"""What to change in Claude Code, and what each change would have saved on the user's own requests.

Each setting named here is tried on the real client by `tests/real_client/test_advice.py`.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Set

from sidemeter.clients.claude_code.remedies import FIRST_WITH_LIFETIME_SETTINGS, lifetime_setting
from sidemeter.events import Offered
from sidemeter.ledger.advice import OF_AGENTS, Advice, Evidence
from sidemeter.ledger.carrying import OVERSIZED
from sidemeter.ledger.context import LONGEST_INSTRUCTIONS, is_too_long
from sidemeter.ledger.names import server_of, tool_name, version_numbers
from sidemeter.ledger.prices import Rates, to_nanos
from sidemeter.ledger.providers import provider_of
from sidemeter.ledger.tally import Tally
from sidemeter.request import CLAUDE_CODE, LONG_LIFETIME
from sidemeter.units import DOLLAR, plural, tokens

_LEAST_NAMED = DOLLAR // 20
_FIRST_VERSIONS = {
    "summaries": "2.1.318",
    "long_cache": FIRST_WITH_LIFETIME_SETTINGS,
    "main_long_cache": FIRST_WITH_LIFETIME_SETTINGS,
    "cheaper_model": "2.1.257",
}
"""Of Claude Code, to have the setting."""


def advise(evidence: Evidence) -> list[Advice]:
    found = [
        _summaries(evidence),
        _long_cache(evidence, is_main=True),
        _long_cache(evidence, is_main=False),
        _cheaper_model(evidence),
        _trim_files(evidence),
        _large_results(evidence),
        _unused_servers(evidence),
        _unused_skills(evidence),
    ]
    return [_with_update(each, evidence.client_version) for each in found]


def _is_claude(model: str) -> bool:
    return provider_of(model, CLAUDE_CODE) == "anthropic"


def _with_update(advice: Advice, version: str) -> Advice:
    first = _FIRST_VERSIONS.get(advice.kind, "")
    if not version or version_numbers(version) >= version_numbers(first):
        return advice
    return advice._replace(setting=f"Update Claude Code to {first} or later, then set {advice.setting}")


def _in_settings(key: str, values: Mapping[str, str]) -> str:
    return f'"{key}": {json.dumps(values, ensure_ascii=False)} in settings.json'


def _summaries(evidence: Evidence) -> Advice:
    saved, calls = Counter[str](), 0
    for group, tally in evidence.sums:
        if group.kind == "summary":
            saved[evidence.whose(group)] += tally.cost
            calls += tally.requests
    return Advice(
        "summaries",
        f"Turn off progress summaries ({plural(calls, 'call')})",
        _in_settings("env", {"CLAUDE_CODE_DISABLE_AGENT_PROGRESS_SUMMARIES": "1"}),
        "Agents show no live progress label, and nothing keeps a slow agent's cache warm.",
        saved,
    )


def _long_cache(evidence: Evidence, is_main: bool) -> Advice:
    kinds, saved = ("main",) if is_main else OF_AGENTS, Counter[str]()
    for miss in evidence.misses:
        is_avoided = miss.miss_cause in ("expired", "lifetime_fell") and miss.miss_gap <= LONG_LIFETIME
        if miss.kind in kinds and is_avoided and _is_claude(miss.model) and (rates := evidence.rates(miss.model)):
            unwritten = min(miss.miss_tokens, miss.write - miss.write_1h)  # these are among the writes below
            saved[evidence.whose(miss)] += miss.miss_cost + to_nanos(unwritten * (rates.write_1h - rates.write))
    for group, tally, rates in evidence.priced(*kinds) if saved else ():
        if _is_claude(group.model):
            saved[evidence.whose(group)] -= to_nanos((tally.write - tally.write_1h) * (rates.write_1h - rates.write))
    kind, whom = ("main_long_cache", "main threads") if is_main else ("long_cache", "agents")
    effect = f"Every cache write by {whom} costs 2x input instead of 1.25x. The saving is net of that."
    return Advice(kind, f"Give {whom} a one-hour cache", lifetime_setting(is_main), effect, saved)


def _cheaper_model(evidence: Evidence) -> Advice:
    sonnets = (model for model in evidence.models if model.startswith("claude-sonnet-"))
    sonnet, saved = evidence.rates(max(sonnets, key=version_numbers, default="")), Counter[str]()
    for group, tally, rates in evidence.priced(*OF_AGENTS):
        if sonnet and _is_claude(group.model) and "sonnet" not in group.model and group.agent_type != "fork":
            usage = tally.as_usage(group.model)
            saved[evidence.whose(group)] += rates.cost(usage) - sonnet.cost(usage)
    return Advice(
        "cheaper_model",
        "Run agents on Sonnet",
        _in_settings("env", {"CLAUDE_CODE_SUBAGENT_MODEL": "sonnet", "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1"}),
        "A smaller model may need more steps, or do worse on hard tasks; the saving assumes the same tokens. "
        "It moves every agent but a fork, those on Haiku too, and the saving is net of that. "
        "To move just one of your own types, put `model: sonnet` in its file instead.",
        saved,
    )


def _cost_of_carrying(size: int, tally: Tally, rates: Rates) -> int:
    """Of tokens that are in each of a thread's requests."""
    return to_nanos(size * (rates.write + (tally.requests - 1) * rates.read))


def _trim_files(evidence: Evidence) -> Advice:
    saved = Counter[str]()
    for group, tally, rates in evidence.priced("main", "agent") if evidence.files else ():
        for part in filter(is_too_long, evidence.files.get(group.thread, ())):
            excess = part.tokens * (part.lines - LONGEST_INSTRUCTIONS) // part.lines
            saved[part.path] += _cost_of_carrying(excess, tally, rates)
    paths = ", ".join(path for path, _ in saved.most_common(3))
    setting = (
        f"Cut {paths} to {LONGEST_INSTRUCTIONS} lines; move the rest into skills, or .claude/rules/ files with `paths`"
    )
    effect = "What you move is loaded only when it applies."
    return Advice("trim_files", "Trim long instruction files", setting, effect, saved)


def _large_results(evidence: Evidence) -> Advice:
    saved, caps, count = Counter[str](), {}, 0
    for tool, size, cost in evidence.large_results:
        if tool == "Read" or server_of(tool):
            saved[tool_name(tool)] += cost * (size - OVERSIZED) // size
            caps["CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS" if tool == "Read" else "MAX_MCP_OUTPUT_TOKENS"] = str(
                OVERSIZED
            )
            count += 1
    return Advice(
        "large_results",
        f"Cap tool results at {tokens(OVERSIZED)} tokens ({plural(count, 'larger result')})",
        _in_settings("env", caps),
        "Claude then reads a long file or result in parts. "
        "The saving is at most this: only where the rest was not needed.",
        saved,
    )


def _cost_of_offers(evidence: Evidence, sizes: Callable[[Offered], Mapping[str, int]]) -> Counter[str]:
    """In main threads. A later listing may repeat an earlier one, so the largest size stands."""
    costs = Counter[str]()
    for group, tally, rates in evidence.priced("main") if evidence.offers else ():
        largest = Counter[str]()
        for offer in evidence.offers.get(group.session, ()):
            largest |= Counter(sizes(offer))
        for name, size in largest.items():
            costs[name] += _cost_of_carrying(size, tally, rates)
    return costs


def _worth_naming(costs: Counter[str], spared: Set[str]) -> dict[str, int]:
    return {name: cost for name, cost in costs.most_common() if name not in spared and cost >= _LEAST_NAMED}


def _unused_servers(evidence: Evidence) -> Advice:
    costs = _cost_of_offers(evidence, lambda offer: offer.servers)
    costs += _cost_of_offers(evidence, lambda offer: offer.instructions)
    unused = _worth_naming(costs, spared=set(map(server_of, evidence.tools_used)))
    return Advice(
        "unused_servers",
        f"Turn off {plural(len(unused), 'MCP server')} that no request used",
        f"Type /mcp in each project that loads them, and disable {', '.join(unused)}",
        "Their tools, prompts and resources are gone until you enable them again.",
        unused,
    )


def _unused_skills(evidence: Evidence) -> Advice:
    costs = _cost_of_offers(evidence, lambda offer: offer.skills)
    of_plugins = {name for name in costs if ":" in name}  # the setting does not reach them
    unused = _worth_naming(costs, spared={*evidence.skills_used, *of_plugins})
    if "Skill" in evidence.tools_used and not evidence.skills_used:  # this client does not say which one ran
        unused = {}
    return Advice(
        "unused_skills",
        f"Stop listing {plural(len(unused), 'skill')} that no request used",
        _in_settings("skillOverrides", dict.fromkeys(unused, "user-invocable-only")),
        "You can still type their names, but Claude no longer picks them by itself.",
        unused,
    )
