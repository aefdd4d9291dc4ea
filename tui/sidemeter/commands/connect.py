"""`setup` and `doctor`."""

import os
from argparse import Namespace
from collections.abc import Iterator

from sidemeter.commands.shell import caught_up, confirmed
from sidemeter.config import Config, load_config
from sidemeter.control import doctor as checks
from sidemeter.control.doctor import Finding
from sidemeter.control.setup import AFTER_SETUP, apply, plan_setup, plan_undo
from sidemeter.engine.lookout import Lookout
from sidemeter.errors import SidemeterError
from sidemeter.places import Places
from sidemeter.sources.files import Catalogue
from sidemeter.store.reader import Reader

_MARKS = {"ok": "✓", "note": "·", "fault": "✗"}


def setup(options: Namespace) -> int:
    places = Places.of_user()
    change = (
        plan_undo(places) if options.undo else plan_setup(places, load_config(places.config_file).receiver, os.environ)
    )
    nothing = "Nothing to undo." if options.undo else "Already set up; nothing to change."
    print(*(change.lines or [nothing]), *change.notes, sep="\n")
    if not change.lines or options.dry_run:
        return 0
    if not confirmed("Go ahead?", options):
        print("Nothing was changed.")
        return 1
    apply(places, change)
    print(f"Undone. Your spend history stays in {places.store}." if options.undo else AFTER_SETUP)
    return 0


def doctor(_: Namespace) -> int:
    faults = 0
    for finding in _findings(Places.of_user()):
        print(f"{_MARKS[finding.level]} {finding.topic:<12} {finding.text}")
        if finding.remedy:
            print(f"  {'':<12} → {finding.remedy}")
        faults += finding.level == "fault"
    return int(faults > 0)


def _findings(places: Places) -> Iterator[Finding]:
    try:
        config = load_config(places.config_file)
    except SidemeterError as error:
        yield Finding("fault", "config", str(error), "Mend or remove that line.")
        config = None
    receiver = (config or Config()).receiver
    yield checks.check_client()
    yield from checks.check_settings(places, receiver, os.environ)
    yield from checks.check_ports(receiver)
    yield checks.check_plugin(places)
    if config is None:  # without the user's own prices, the store would be priced afresh
        return
    try:
        yield from checks.check_files(Catalogue(places))
        with caught_up(places, config) as writer, writer.database.explained():
            snapshot = Lookout(places, config).look()
            yield from checks.check_sessions(places, snapshot)
            yield from checks.check_store(Reader(writer.database), places, snapshot.now)
    except SidemeterError as error:
        yield Finding("fault", "store", str(error), "sidemeter never overwrites it; mend that and run again.")
