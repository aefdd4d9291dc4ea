"""`setup` and `doctor`."""

import os
from argparse import Namespace
from collections.abc import Iterator

from sidemeter.commands.shell import caught_up, confirmed
from sidemeter.config import Config, load_config
from sidemeter.control import doctor as checks
from sidemeter.control.doctor import Finding
from sidemeter.control.setup import AFTER_SETUP, apply, plan_setup, plan_undo
from sidemeter.errors import SidemeterError
from sidemeter.monitor.lookout import Lookout
from sidemeter.places import Places
from sidemeter.sources.files import Catalogue

_MARKS = {"ok": "✓", "note": "·", "fault": "✗"}


def setup(options: Namespace) -> int:
    places = Places.of_user()
    try:
        config = load_config(places.config_file)
    except SidemeterError:
        if not options.undo:
            raise
        config = Config()
    folders = places.plus(folder for folder in config.claude_folders if _exists(folder)).each()
    changes = [plan_undo(each) if options.undo else plan_setup(each, config.receiver, os.environ) for each in folders]
    lines = [line for change in changes for line in change.lines]
    nothing = "Nothing to undo." if options.undo else "Already set up; nothing to change."
    print(*(lines or [nothing]), *dict.fromkeys(note for change in changes for note in change.notes), sep="\n")
    if not lines or options.dry_run:
        return 0
    if not confirmed("Go ahead?", options):
        print("Nothing was changed.")
        return 1
    for folder, change in zip(folders, changes, strict=True):
        if change.lines:
            apply(folder, change)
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
    for named in config.claude_folders if config else ():
        if _exists(named):
            places = places.plus([named])
        else:
            yield Finding("fault", "config", f"claude_folders: {named} is not a folder", "Mend or remove that entry.")
    yield checks.check_client()
    for folder in places.each():
        for finding in (*checks.check_settings(folder, receiver, os.environ), checks.check_plugin(folder)):
            yield finding._replace(text=f"{folder.claude}: {finding.text}") if places.others else finding
    yield from checks.check_ports(receiver)
    if config is None:  # without the user's own prices, the store would be priced afresh
        return
    try:
        yield from checks.check_files(Catalogue(places))
        with caught_up(places, config) as reader, reader.database.explained():
            snapshot = Lookout(places, config).look()
            yield from checks.check_sessions(places, snapshot)
            yield from checks.check_store(reader, places, snapshot.now)
    except SidemeterError as error:
        yield Finding("fault", "store", str(error), "sidemeter never overwrites it; mend that and run again.")


def _exists(folder: str) -> bool:
    return os.path.isdir(os.path.expanduser(folder))
