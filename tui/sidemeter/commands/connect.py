"""`setup` and `doctor`."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sidemeter.clients import registry
from sidemeter.clients.base import Change, Client, Finding, Folders
from sidemeter.commands.collecting import checked
from sidemeter.commands.shell import caught_up, confirmed
from sidemeter.config import Config, load_config
from sidemeter.control import doctor as checks
from sidemeter.control import service
from sidemeter.errors import SidemeterError
from sidemeter.monitor.lookout import Lookout
from sidemeter.places import Places
from sidemeter.request import CLAUDE_CODE

_MARKS = {"ok": "✓", "note": "·", "fault": "✗"}


def setup(options: Namespace) -> int:
    clients = [_client_named(name) for name in dict.fromkeys(options.clients)]
    if not (clients or options.service):
        clients = [registry.DEFAULT]
    places = registry.find_places()
    try:
        config = load_config(places.config_file)
    except SidemeterError:
        if not options.undo:
            raise
        config = Config()
    places = places.plus(CLAUDE_CODE, [each for each in config.claude_folders if _exists(each)])
    changes: list[Change] = []
    for client in clients:
        folders = places.folders[client.name]
        changes += client.disconnect(folders) if options.undo else client.connect(folders, config.receiver, os.environ)
    if options.service:
        changes.append(service.remove(_manager()) if options.undo else _install_service(config))
    lines = [line for change in changes for line in change.lines]
    notes = [note for change in changes for note in change.notes]
    nothing = "Already set up; nothing to change."
    if options.undo or not all(client.is_connected(places.folders[client.name]) for client in clients):
        nothing = "Nothing to undo." if options.undo else "Nothing to change."
    mentions = [] if options.clients or options.service else _mention_others(places, options.undo)
    print(*(lines or [nothing]), *dict.fromkeys(notes), *mentions, sep="\n")
    if not lines or options.dry_run:
        return 0
    if not confirmed("Go ahead?", options):
        print("Nothing was changed.")
        return 1
    for change in changes:
        if change.lines:
            change.apply()
    if options.undo:
        print(f"Undone. Your spend history stays in {places.store}.")
    else:
        print("Done.", *(client.after_setup for client in clients))
        if options.service:
            print(f"`sidemeter doctor` checks the service, and its log is in {_manager().log}.")
    return 0


def _install_service(config: Config) -> Change:
    change = service.install(_manager(), config.receiver)
    checked(config.receiver)  # or it would start, refuse the config and be started again, for ever
    return change


def _manager() -> service.Manager:
    if manager := service.find_manager():
        return manager
    raise SidemeterError("--service needs systemd or launchd; here, have `sidemeter serve` started at login yourself")


def _client_named(name: str) -> Client:
    if name.casefold() not in registry.CLIENTS:
        raise SidemeterError(f"{name!r} is not a client; choose from {', '.join(registry.CLIENTS)}")
    return registry.CLIENTS[name.casefold()]


def _mention_others(places: Places, is_undoing: bool) -> list[str]:
    mentions = []
    for client, folders in registry.found(places):
        if client is not registry.DEFAULT and client.is_connected(folders) == is_undoing:
            if is_undoing:
                mentions.append(f"{client.title} stays connected; `sidemeter setup {client.name} --undo` undoes that.")
            else:
                mentions.append(
                    f"{client.title} is here too, and is counted; `sidemeter setup {client.name}` adds more."
                )
    if is_undoing and (manager := service.find_manager()) and service.is_installed(manager):
        mentions.append("The service stays; `sidemeter setup --service --undo` removes it.")
    return mentions


def doctor(_: Namespace) -> int:
    faults = 0
    for finding in _findings(registry.find_places()):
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
    try:
        checked(replace(receiver, token=receiver.token or "given only to the monitor"))
    except SidemeterError as error:
        yield Finding("fault", "config", str(error), "Mend or remove that line.")
    for named in config.claude_folders if config else ():
        if _exists(named):
            places = places.plus(CLAUDE_CODE, [named])
        else:
            yield Finding("fault", "config", f"claude_folders: {named} is not a folder", "Mend or remove that entry.")
    clients = _to_check(places)
    for client, folders in clients:
        yield from _of(client, client.checks(folders, receiver, os.environ))
    if manager := service.find_manager():
        yield from service.check(manager)
    yield from checks.check_ports(receiver)
    if config is None:  # without the user's own prices, the store would be priced afresh
        return
    try:
        unreadable: list[str] = []
        with caught_up(places, config, on_unreadable=unreadable.append) as reader:
            yield from checks.check_files(registry.catalogue(places), unreadable)
            with reader.database.explained():
                snapshot = Lookout(places, config).look()
                yield from checks.check_store(reader, places)
                for client, _ in clients:
                    sessions = [session for session in snapshot.sessions if session.main.client == client.name]
                    yield from _of(client, client.live_checks(sessions, reader.heard(client.name), snapshot.now))
    except SidemeterError as error:
        yield Finding("fault", "store", str(error), "sidemeter never overwrites it; mend that and run again.")


def _to_check(places: Places) -> list[tuple[Client, Folders]]:
    """Those that are found or that a variable names; failing any, the default."""
    names = {client.name for client, _ in registry.found(places)} | places.narrowed or {registry.DEFAULT.name}
    return [(client, folders) for client, folders in registry.each_client(places) if client.name in names]


def _of(client: Client, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Any client but the default stands in the place of the topic."""
    try:
        for each in findings:
            yield (
                each
                if client is registry.DEFAULT
                else each._replace(topic=client.name, text=f"{each.topic}: {each.text}")
            )
    except SidemeterError as error:
        yield Finding("fault", client.name, str(error), "Mend the file, and run this again.")


def _exists(folder: str) -> bool:
    return os.path.isdir(os.path.expanduser(folder))
