"""`stop`."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Sequence

from sidemeter.commands.present import present
from sidemeter.commands.shell import confirmed
from sidemeter.config import load_config
from sidemeter.control.plan import consequences, idle_targets, named_targets, situation
from sidemeter.control.stop import Stopper
from sidemeter.errors import SidemeterError
from sidemeter.events import Event
from sidemeter.places import Places
from sidemeter.units import now, parse_span


def stop(options: Namespace) -> int:
    if bool(options.ids) == (options.idle is not None):
        raise SidemeterError("name the agents to stop, or give --idle, but not both")
    try:
        at_least = parse_span(options.idle) if options.idle else None
    except ValueError as error:
        raise SidemeterError(f"--idle: {error}") from error
    places = Places.of_user()
    with present(places, load_config(places.config_file)) as (writer, snapshot):
        targets = named_targets(snapshot, options.ids) if options.ids else idle_targets(snapshot, at_least)
        if not targets:
            print("No agent is idle" + (f" for {options.idle} or more." if options.idle else "."))
            return 0
        blocked = [target for target in targets if target.obstacle]
        for target in blocked:
            print(f"sidemeter: cannot stop {target.row.name}: {target.obstacle}", file=sys.stderr)
        if not (targets := [target for target in targets if not target.obstacle]):
            return 1
        print("Would stop:" if options.dry_run else "To stop:")
        for row in (row for target in targets for row in target.ending):
            print(f"  {row.name} ({row.key}): {situation(row, snapshot.now)}")
        print(*consequences(targets), sep="\n")
        if options.dry_run:
            return int(bool(blocked))
        if not confirmed("Stop them?", options):
            print("Nothing was stopped.")
            return 1

        async def record(events: Sequence[Event]) -> None:
            writer.write(events)

        reason = (
            "from the shell" if options.ids else f"idle{f' {options.idle}' if options.idle else ''}, from the shell"
        )
        outcomes = asyncio.run(Stopper(places, record, now).stop(targets, reason))
    for outcome in outcomes:
        print(outcome.message, file=sys.stderr if outcome.failure else sys.stdout)
    return int(bool(blocked) or any(outcome.failure for outcome in outcomes))
