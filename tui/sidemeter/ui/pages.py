"""The views that read the store in depth. They run off the screen's thread, on a connection of their own."""

from contextlib import closing

from sidemeter.errors import SidemeterError
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.ledger.tally import total
from sidemeter.places import Places
from sidemeter.reports.advice import advice, advice_lines
from sidemeter.reports.cells import cost_text
from sidemeter.reports.context import context_lines, contexts, find_session
from sidemeter.reports.log import log_lines
from sidemeter.reports.misses import misses, misses_lines
from sidemeter.reports.requests import requests_lines
from sidemeter.reports.spend import spend
from sidemeter.reports.spend_columns import at_a_glance
from sidemeter.reports.table import as_lines
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import DAY, plural

_MISSES_DAYS, _ADVICE_DAYS = 7, 30


def load_page(
    places: Places, view: str, snapshot: Snapshot, chosen: tuple[Session, Row] | None, width: int
) -> list[Line]:
    try:
        with closing(Database(places.store)) as database:
            return _page(Reader(database, places.scope), view, snapshot, chosen, width)
    except SidemeterError as error:
        return wrapped(str(error), width, "dim")


def _page(reader: Reader, view: str, snapshot: Snapshot, chosen: tuple[Session, Row] | None, width: int) -> list[Line]:
    now = snapshot.now
    match view:
        case "misses":
            found = misses(reader, Query(now - _MISSES_DAYS * DAY))
            return misses_lines(found, f"in {_MISSES_DAYS} days", width, now)
        case "context":
            session, first = (chosen[0].main.key, chosen[1].key) if chosen else (find_session(reader, None), "")
            return context_lines(contexts(reader, session, first), width)
        case "advice":
            query, period = Query(now - _ADVICE_DAYS * DAY), f"in {_ADVICE_DAYS} days"
            return [
                *advice_lines(advice(reader, query, now), period, width),
                [],
                *wrapped(f"Where the money went {period}", width, "title"),
                *as_lines(spend(reader, "source", query), width, now),
            ]
        case "history":
            days = spend(reader, "day", Query())
            spent = cost_text(total(row.tally for row in days.rows), sign=True)
            heading = wrapped(f"{spent} over {plural(len(days.rows), 'day')} with spend", width, "title")
            return heading + as_lines(at_a_glance(days, width), width, now)
        case "requests" if chosen:
            return requests_lines(reader, *chosen, now, width)
        case _:
            problems = [line for problem in snapshot.problems for line in wrapped(problem, width, "warn", "✗ ")]
            return [*problems, *log_lines(reader, now, width)]
