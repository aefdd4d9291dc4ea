"""`status`."""

import sys
from argparse import Namespace

from msgspec import Struct

from sidemeter.commands.shell import caught_up, print_json, settings
from sidemeter.errors import SidemeterError
from sidemeter.ingest.outside_json import UNREADABLE, decode_json
from sidemeter.ingest.values import clean
from sidemeter.monitor.presence import is_any_collecting
from sidemeter.monitor.sessions import Sessions
from sidemeter.monitor.viewer import Viewer
from sidemeter.reports import status as report
from sidemeter.reports.dimensions import are_whole_names, resolve
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import DAY, now

_FROM_INPUT = "-"


class _StatusLineInput(Struct):
    session_id: str


def status(options: Namespace) -> int:
    places, config = settings(options)
    session = _session_on_input() if options.session == _FROM_INPUT else None
    wanted = {"session": options.session} if options.session not in (None, _FROM_INPUT) else {}

    def is_enough(reader: Reader) -> bool:
        return are_whole_names(reader, wanted)

    with caught_up(places, config, since=now() - DAY - DAY // 4, quickly=True, is_enough=is_enough) as reader:
        with reader.database.transaction():
            session = resolve(reader, Query(), "session", options.session) if wanted else session
            is_collecting = is_any_collecting(reader)
        viewer = Viewer(reader, config.idle_after)
        for event in Sessions(places).changes(now()):
            viewer.observe(event)
        found = report.status(reader, viewer.snapshot(now()), session, is_collecting)
    if options.json:
        print_json(report.status_document(found))
    else:
        print(report.status_line(found, now()))
    return 0


def _session_on_input() -> str:
    """A session that has made no request yet is no error here."""
    try:
        return clean(decode_json(b"" if sys.stdin.isatty() else sys.stdin.buffer.read(), _StatusLineInput).session_id)
    except UNREADABLE as error:
        problem = "--session - needs a status line's JSON, with its session_id, on standard input"
        raise SidemeterError(f"{problem} ({error})") from None
