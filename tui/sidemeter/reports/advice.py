"""The advice list, from the store's requests."""

from typing import Any

from sidemeter.events import Loaded
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.advice import Advice, Evidence, advise
from sidemeter.ledger.context import latest_parts
from sidemeter.store.reader import Reader
from sidemeter.units import money, usd

_WIDEST = 110


def advice(reader: Reader, since: int, until: int, now: int) -> list[Advice]:
    with reader.database.transaction():
        sums = reader.sums(since, until, by_thread=True)
        loaded: dict[str, list[Loaded]] = {}
        for each in reader.marks(Loaded):
            loaded.setdefault(each.thread, []).append(each)
        files = {thread: list(latest_parts(marks).values()) for thread, marks in loaded.items()}
        evidence = Evidence(
            sums, reader.requests.misses(since, until), files, reader.client_version(), reader.prices(), now
        )
    return advise(evidence)


def advice_document(found: list[Advice]) -> dict[str, Any]:
    return {
        "advice": [
            {"kind": kind, "saving_usd": usd(saving), "title": title, "setting": setting, "side_effect": side_effect}
            for kind, saving, title, setting, side_effect in found
        ]
    }


def advice_lines(found: list[Advice], period: str, width: int) -> list[Line]:
    width = min(width, _WIDEST)
    if not found:
        return wrapped(f"Nothing worth changing {period}.", width, "good")
    lines = wrapped(f"What each change alone would have saved {period}", width, "title")
    for each in found:
        lines.append([])
        lines += wrapped(f"{money(each.saving, estimated=True)} {each.title}", width, "strong")
        lines += wrapped(each.setting, width, "accent", lead="  ")
        lines += wrapped(each.side_effect, width, "dim", lead="  ")
    return lines
