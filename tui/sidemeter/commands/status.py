"""`status`."""

from argparse import Namespace

from sidemeter.commands.shell import caught_up, settings
from sidemeter.reports.status import status_line
from sidemeter.units import DAY, now


def status(options: Namespace) -> int:
    with caught_up(*settings(options), since=now() - DAY - DAY // 4, quickly=True) as reader:
        print(status_line(reader, now()))
    return 0
