"""The advice list, from the store's requests."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from sidemeter.clients.base import Client
from sidemeter.clients.registry import CLIENTS, DEFAULT
from sidemeter.events import Loaded, Offered
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.advice import Advice, Evidence, Group, LargeResult, start_afresh, worthwhile
from sidemeter.ledger.carrying import OVERSIZED
from sidemeter.ledger.context import latest_parts
from sidemeter.reports.table import MONEY, NAMES, TEXT, Column, Table, as_records
from sidemeter.request import LONG_LIFETIME, Usage
from sidemeter.store.database import Progress
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.store.tool_costs import ToolCosts
from sidemeter.units import money

M = TypeVar("M", Loaded, Offered)

_WIDEST = 110
_NAMED_IN_TEXT, _NAMED_AS_DATA = 4, 20
_WHOSE_CACHE = {"main_long_cache": "main", "long_cache": "agent"}


def gainers(advice: Advice) -> list[str]:
    gainers = [name for name, saving in advice.savings.items() if saving > 0]
    return sorted(gainers, key=lambda name: (-advice.savings[name], name))


_COLUMNS = (
    Column[Advice]("kind", "KIND", TEXT, lambda each: each.kind),
    Column[Advice]("saving_usd", "SAVING $", MONEY, lambda each: each.saving),
    Column[Advice]("title", "ADVICE", TEXT, lambda each: each.title),
    Column[Advice]("concerns", "CONCERNS", NAMES, lambda each: gainers(each)[:_NAMED_AS_DATA]),
    Column[Advice]("setting", "SETTING", TEXT, lambda each: each.setting),
    Column[Advice]("side_effect", "SIDE EFFECT", TEXT, lambda each: each.side_effect),
)
_CLIENT = Column[Advice]("client", "CLIENT", TEXT, lambda each: each.client)


def advice(reader: Reader, query: Query, now: int, progress: Progress = lambda _: None) -> Table[Advice]:
    ToolCosts(reader).refresh(query, progress)
    with reader.database.transaction():
        clients = [CLIENTS[name] for name in reader.sums.values_of("client", query)]
        rows = [each for client in clients for each in _for(client, reader, query.narrowed(client=[client.name]), now)]
    rows.sort(key=lambda each: -each.saving)
    return Table(rows, lambda each: f"{each.client} {each.kind}", fields=(*_COLUMNS, _CLIENT), shown=_COLUMNS[1:])


def _for(client: Client, reader: Reader, query: Query, now: int) -> list[Advice]:
    """Each is worked out alone, so the savings overlap."""
    evidence, where = _evidence(reader, query, client, now), "" if client is DEFAULT else f", in {client.title}"
    found = worthwhile([*client.advise(evidence), start_afresh(evidence, client.words)], evidence)
    untaken = [each for each in found if not _is_taken(reader, query, each)]
    return [each._replace(title=each.title + where, client=client.name) for each in untaken]


def _evidence(reader: Reader, query: Query, client: Client, now: int) -> Evidence:
    sums = [(Group(*key), tally) for key, tally in reader.sums.by(query, *Group._fields)]
    prices, costs, loaded = reader.prices(), ToolCosts(reader), _by_thread(reader.marks(Loaded))
    offers = _by_thread(reader.marks(Offered))
    # A setting reaches beyond a filter, so any use in the period keeps a server or a skill.
    everything = Query(query.since, query.until)
    skills = {each.skill_used for marks in offers.values() for each in marks if query.since <= each.at < query.until}
    large = costs.dearest(query, above_tokens=OVERSIZED)
    return Evidence(
        sums=sums,
        misses=reader.misses(query),
        files={thread: list(latest_parts(marks).values()) for thread, marks in loaded.items()},
        offers=offers,
        large_results=[LargeResult(each.name, each.tokens, each.cost) for each in large],
        tools_used=costs.names_called(everything) if offers else set(),
        skills_used={*skills, *(reader.sums.values_of("skill", everything) if offers else ())} - {""},
        titles=reader.threads.titles({group.session for group, _ in sums}),
        client_version=reader.client_version(client.name),
        rates=cache(lambda model: prices.rates(Usage(model), now)),
        models=[model for model, rates in prices.by_model.items() if rates],
    )


def _by_thread(marks: Iterable[M]) -> dict[str, list[M]]:
    found: dict[str, list[M]] = {}
    for mark in marks:
        found.setdefault(mark.thread, []).append(mark)
    return found


def _is_taken(reader: Reader, query: Query, advice: Advice) -> bool:
    """Such threads have a one-hour cache by now, and never fell back from it."""
    if advice.kind not in _WHOSE_CACHE:
        return False
    theirs = query.narrowed(kind=[_WHOSE_CACHE[advice.kind]])
    latest = next(reader.newest_requests(theirs), None)
    if not (latest and latest.lifetime == LONG_LIFETIME):
        return False
    return not any(miss.miss_cause == "lifetime_fell" for miss in reader.misses(theirs))


def advice_document(found: Table[Advice]) -> dict[str, Any]:
    return {"advice": as_records(found)}


def advice_lines(found: Table[Advice], period: str, width: int) -> list[Line]:
    """Each row is a paragraph, since its cells are sentences."""
    width = min(width, _WIDEST)
    if not found.rows:
        return wrapped(f"Nothing worth changing {period}.", width, "good")
    lines = wrapped(f"What each change alone would have saved {period}", width, "title")
    for each in found.rows:
        lines += [[], *paragraph(each, width)]
    return lines


def paragraph(advice: Advice, width: int) -> list[Line]:
    names = gainers(advice)
    named = ", ".join(f"{name} ({money(advice.savings[name])})" for name in names[:_NAMED_IN_TEXT])
    more = f" and {len(names) - _NAMED_IN_TEXT:,} more" if len(names) > _NAMED_IN_TEXT else ""
    return [
        *wrapped(f"{money(advice.saving, estimated=True)} {advice.title}", width, "strong"),
        *wrapped(f"For {named}{more}.", width, lead="  "),
        *wrapped(advice.setting, width, "accent", lead="  "),
        *wrapped(advice.side_effect, width, "dim", lead="  "),
    ]
