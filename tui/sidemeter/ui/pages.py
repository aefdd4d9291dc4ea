"""The views that read the store in depth. They run off the screen's thread, on a connection of their own."""

from contextlib import closing

from sidemeter.errors import SidemeterError
from sidemeter.layout import Line, wrapped
from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.places import Places
from sidemeter.reports.advice import advice, advice_lines
from sidemeter.reports.context import context_lines, contexts, find_session
from sidemeter.reports.misses import misses, misses_lines
from sidemeter.reports.requests import log_lines, requests_lines
from sidemeter.reports.spend import spend
from sidemeter.reports.spend_table import history_lines, spend_lines
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.units import DAY, FOREVER

_MISSES_DAYS, _ADVICE_DAYS = 7, 30


def load_page(
    places: Places, view: str, snapshot: Snapshot, chosen: tuple[Session, Row] | None, width: int
) -> list[Line]:
    try:
        with closing(Database(places.store)) as database:
            return _page(Reader(database), view, snapshot, chosen, width)
    except SidemeterError as error:
        return wrapped(str(error), width, "dim")


def _page(reader: Reader, view: str, snapshot: Snapshot, chosen: tuple[Session, Row] | None, width: int) -> list[Line]:
    now = snapshot.now
    match view:
        case "misses":
            found = misses(reader, now - _MISSES_DAYS * DAY, FOREVER)
            return misses_lines(found, f"in {_MISSES_DAYS} days", now, width)
        case "context":
            session, first = (chosen[0].main.key, chosen[1].key) if chosen else (find_session(reader, None), "")
            return context_lines(contexts(reader, session, first), width)
        case "advice":
            since, period = now - _ADVICE_DAYS * DAY, f"in {_ADVICE_DAYS} days"
            return [
                *advice_lines(advice(reader, since, FOREVER, now), period, width),
                [],
                *wrapped(f"Where the money went {period}", width, "title"),
                *spend_lines(spend(reader, "source", since, FOREVER), width),
            ]
        case "history":
            return history_lines(spend(reader, "day", 0, FOREVER), width)
        case "requests" if chosen:
            return requests_lines(reader, *chosen, now, width)
        case _:
            problems = [line for problem in snapshot.problems for line in wrapped(problem, width, "warn", "✗ ")]
            return [*problems, *log_lines(reader, now, width)]
