"""`agents`."""

import sys
from argparse import Namespace

from sidemeter.commands.shell import print_json, print_lines, settings, width
from sidemeter.monitor.lookout import Lookout
from sidemeter.reports.agents import live_tree
from sidemeter.reports.table import as_lines, as_records


def agents(options: Namespace) -> int:
    snapshot = Lookout(*settings(options)).look()
    for problem in snapshot.problems:
        print(f"sidemeter: {problem}", file=sys.stderr)
    if options.json:
        print_json({"agents": as_records(live_tree(snapshot))})
    else:
        print_lines(as_lines(live_tree(snapshot), width(), snapshot.now))
    return 0
