"""The advice list, from the store's requests."""

from typing import Any

from sidemeter.events import Loaded
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.advice import Advice, Evidence, Group, advise
from sidemeter.ledger.context import latest_parts
from sidemeter.reports.table import MONEY, TEXT, Column, Table, as_records
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import money

_WIDEST = 110
_COLUMNS = (
    Column[Advice]("kind", "KIND", TEXT, lambda each: each.kind),
    Column[Advice]("saving_usd", "SAVING $", MONEY, lambda each: each.saving),
    Column[Advice]("title", "ADVICE", TEXT, lambda each: each.title),
    Column[Advice]("setting", "SETTING", TEXT, lambda each: each.setting),
    Column[Advice]("side_effect", "SIDE EFFECT", TEXT, lambda each: each.side_effect),
)


def advice(reader: Reader, query: Query, now: int) -> Table[Advice]:
    with reader.database.transaction():
        sums = [(Group(*key), tally) for key, tally in reader.sums.by(query, *Group._fields)]
        loaded: dict[str, list[Loaded]] = {}
        for each in reader.marks(Loaded):
            loaded.setdefault(each.thread, []).append(each)
        files = {thread: list(latest_parts(marks).values()) for thread, marks in loaded.items()}
        evidence = Evidence(sums, reader.misses(query), files, reader.client_version(), reader.prices(), now)
    return Table(advise(evidence), lambda each: each.kind, fields=_COLUMNS, shown=_COLUMNS[1:])


def advice_document(found: Table[Advice]) -> dict[str, Any]:
    return {"advice": as_records(found)}


def advice_lines(found: Table[Advice], period: str, width: int) -> list[Line]:
    """Each row is a paragraph, since its cells are sentences."""
    width = min(width, _WIDEST)
    if not found.rows:
        return wrapped(f"Nothing worth changing {period}.", width, "good")
    lines = wrapped(f"What each change alone would have saved {period}", width, "title")
    for each in found.rows:
        lines.append([])
        lines += wrapped(f"{money(each.saving, estimated=True)} {each.title}", width, "strong")
        lines += wrapped(each.setting, width, "accent", lead="  ")
        lines += wrapped(each.side_effect, width, "dim", lead="  ")
    return lines
