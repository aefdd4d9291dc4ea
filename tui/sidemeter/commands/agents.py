"""`agents`."""

import sys
from argparse import Namespace

from sidemeter.commands.shell import print_json, print_lines, width
from sidemeter.config import load_config
from sidemeter.engine.lookout import Lookout
from sidemeter.places import Places
from sidemeter.reports.agents import agents_document, agents_lines


def agents(options: Namespace) -> int:
    places = Places.of_user()
    snapshot = Lookout(places, load_config(places.config_file)).look()
    for problem in snapshot.problems:
        print(f"sidemeter: {problem}", file=sys.stderr)
    if options.json:
        print_json(agents_document(snapshot))
    else:
        print_lines(agents_lines(snapshot, width()))
    return 0
