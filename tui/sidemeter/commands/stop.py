"""`stop`."""

import asyncio
import sys
from argparse import Namespace
from contextlib import closing

from sidemeter.commands.shell import confirmed, settings
from sidemeter.config import Config
from sidemeter.control.plan import Target, idle_targets, named_targets, rechecked
from sidemeter.control.question import by_stake, consequences, particulars
from sidemeter.control.stop import Stopper
from sidemeter.errors import SidemeterError, StoreError
from sidemeter.events import Stop
from sidemeter.ingest.catch_up import open_writer
from sidemeter.monitor.lookout import Lookout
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
    places, config = settings(options)
    lookout = Lookout(places, config)
    snapshot = lookout.look()
    named = by_stake(named_targets(snapshot, options.ids) if options.ids else idle_targets(snapshot, at_least))
    for session in snapshot.sessions:
        if session.alive and session.unread and not options.ids:
            print(f"sidemeter: nothing in {session.main.name} counts as idle: {session.unread}", file=sys.stderr)
    if not named:
        print("No agent is idle" + (f" for {options.idle} or more." if options.idle else "."))
        return 0
    targets = _announce(named, snapshot.now, options.dry_run)
    if options.dry_run or not targets:
        return int(targets != named)
    if not confirmed("Stop them?", options):
        print("Nothing was stopped.")
        return 1

    current = targets if options.yes else rechecked(targets, lookout.look(), for_idleness=not options.ids)
    steps: list[Stop] = []
    reason = "from the shell" if options.ids else "idle, from the shell"
    outcomes = asyncio.run(Stopper(steps.extend, now).stop(current, reason))
    for outcome in outcomes:
        print(outcome.message(outcome.row.shown_name), file=sys.stderr if outcome.failure else sys.stdout, flush=True)
    _record(places, config, steps)
    return int(targets != named or any(outcome.failure for outcome in outcomes))


def _record(places: Places, config: Config, steps: list[Stop]) -> None:
    try:
        writer = open_writer(places, config)
        with closing(writer.database):
            writer.write(steps)
    except StoreError as error:
        print(f"sidemeter: could not record that for the Log: {error}", file=sys.stderr)


def _announce(named: list[Target], at: int, dry_run: bool) -> list[Target]:
    """Say what cannot be stopped and what will end, and return the targets that can."""
    for target in named:
        if target.obstacle:
            print(f"sidemeter: cannot stop {target.row.shown_name}: {target.obstacle}", file=sys.stderr)
    if targets := [target for target in named if not target.obstacle]:
        print("Would stop:" if dry_run else "To stop:")
        for target in targets:
            for row in target.ending:
                doing, *prices = particulars(target, row, at)
                print(f"  {row.shown_name} ({row.key}): {doing}", *prices, sep="\n      ")
        for note in consequences(targets):
            print(note)
    return targets
