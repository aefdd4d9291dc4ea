"""`status`."""

from argparse import Namespace

from sidemeter.commands.shell import caught_up
from sidemeter.config import load_config
from sidemeter.places import Places
from sidemeter.reports.status import status_line
from sidemeter.store.reader import Reader
from sidemeter.units import DAY, now


def status(_: Namespace) -> int:
    places = Places.of_user()
    with caught_up(places, load_config(places.config_file), since=now() - DAY - DAY // 4) as writer:
        print(status_line(Reader(writer.database), now()))
    return 0
