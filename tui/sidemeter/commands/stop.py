"""`stop`."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Sequence

from sidemeter.commands.present import present
from sidemeter.commands.shell import confirmed
from sidemeter.config import load_config
from sidemeter.control.plan import Target, consequences, idle_targets, named_targets, rechecked, situation
from sidemeter.control.stop import Stopper
from sidemeter.errors import SidemeterError
from sidemeter.events import Event
from sidemeter.places import Places
from sidemeter.units import now, parse_span


def stop(options: Namespace) -> int:
    if options.ids and options.idle is not None:
        raise SidemeterError("name the agents to stop, or give --idle, but not both")
    if not options.ids and options.idle is None:
        raise SidemeterError("name the agents to stop, or give --idle")
    try:
        at_least = parse_span(options.idle) if options.idle else None
    except ValueError as error:
        raise SidemeterError(f"--idle: {error}") from error
    places = Places.of_user()
    config = load_config(places.config_file)
    with present(places, config) as (_, snapshot):
        named = named_targets(snapshot, options.ids) if options.ids else idle_targets(snapshot, at_least)
    if not named:
        print("No agent is idle" + (f" for {options.idle} or more." if options.idle else "."))
        return 0
    targets = _announce(named, snapshot.now, options.dry_run)
    if options.dry_run or not targets:
        return int(targets != named)
    if not confirmed("Stop them?", options):
        print("Nothing was stopped.")
        return 1

    with present(places, config) as (writer, snapshot):

        async def record(events: Sequence[Event]) -> None:
            writer.write(events)

        reason = "from the shell" if options.ids else "idle, from the shell"
        current = rechecked(targets, snapshot, for_idleness=not options.ids)
        outcomes = asyncio.run(Stopper(places, record, now).stop(current, reason))
    for outcome in outcomes:
        print(outcome.message, file=sys.stderr if outcome.failure else sys.stdout)
    return int(targets != named or any(outcome.failure for outcome in outcomes))


def _announce(named: list[Target], at: int, dry_run: bool) -> list[Target]:
    """Say what cannot be stopped and what will end, and return the targets that can."""
    for target in named:
        if target.obstacle:
            print(f"sidemeter: cannot stop {target.row.name}: {target.obstacle}", file=sys.stderr)
    if targets := [target for target in named if not target.obstacle]:
        ending = (f"  {row.name} ({row.key}): {situation(row, at)}" for target in targets for row in target.ending)
        print("Would stop:" if dry_run else "To stop:", *ending, *consequences(targets), sep="\n")
    return targets
