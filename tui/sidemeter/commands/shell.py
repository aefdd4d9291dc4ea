"""What the one-shot commands share: an up-to-date store, and talking to the terminal."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from msgspec import json

from sidemeter.clients import registry
from sidemeter.config import Config, load_config
from sidemeter.errors import SidemeterError
from sidemeter.ingest.catch_up import catch_up
from sidemeter.ingest.files import Catalogue, File
from sidemeter.ingest.price_list import GenaiPrices
from sidemeter.layout import Line, plain
from sidemeter.places import Places
from sidemeter.request import CLAUDE_CODE
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.writer import Writer
from sidemeter.units import now

_PIPED_WIDTH = 200


def settings(options: Namespace) -> tuple[Places, Config]:
    """Naming any account brings in the folders of all."""
    places = registry.find_places()
    config = load_config(places.config_file)
    places = places.plus(CLAUDE_CODE, config.claude_folders)
    if options.account is None:
        return places, config
    with closing(open_store(places)) as database:
        return registry.with_stored(registry.widened(places), Reader(database).accounts()), config


def open_store(places: Places) -> Database:
    return Database(places.store, migrating=partial(show_progress, "Upgrading the store"))


@contextmanager
def caught_up(
    places: Places,
    config: Config,
    debug_files: Iterable[str] = (),
    since: int = 0,
    quickly: bool = False,
    is_enough: Callable[[Reader], bool] = lambda _: True,
    on_unreadable: Callable[[str], None] = lambda problem: _warn(f"{problem}; its requests are left out"),
) -> Iterator[Reader]:
    """The store, after reading what is new in the files that bear on the time since.

    To do it `quickly`, the agents of a session whose main thread has been quiet since are passed over.
    Unless what is then stored `is_enough`, the older files are read too.
    """
    database = open_store(places)
    places = registry.with_stored(places, Reader(database).accounts())
    catalogue, scope = registry.catalogue(places, debug_files), registry.scope(places)
    scan = catalogue.scan_recent if quickly else catalogue.scan_since
    writer = _read(Writer(database, GenaiPrices(config.prices), now), config, catalogue, partial(scan, since))
    try:
        _name_sessions(writer, places)
        with writer.database.explained():
            earlier = _reach_back(Reader(writer.database, scope), since, is_enough)
        if earlier < since:
            writer = _read(writer, config, catalogue, partial(scan, earlier))
        for problem in catalogue.unreadable.values():
            on_unreadable(problem)
        yield Reader(writer.database, scope)
    finally:
        writer.database.close()


def _warn(text: str) -> None:
    print(f"sidemeter: {text}", file=sys.stderr)


def _reach_back(reader: Reader, since: int, is_enough: Callable[[Reader], bool]) -> int:
    """What a fork inherited is known only from its parent's file, which may be older."""
    if since and is_enough(reader):
        return reader.earliest_copy(since) or since
    return 0


def _read(writer: Writer, config: Config, catalogue: Catalogue, files: Callable[[], Sequence[File]]) -> Writer:
    writer, failures = catch_up(writer, config, files, partial(show_progress, "Reading history"))
    for path, error in failures.items():
        catalogue.note_failure(path, error)
    return writer


def _name_sessions(writer: Writer, places: Places) -> None:
    found = (label for client, folders in registry.found(places) for label in client.names(folders))
    labels = [label for label in found if label.default_name]
    with writer.database.explained():
        stored = Reader(writer.database).threads.described(label.thread for label in labels)
    if unnamed := [label for label in labels if not stored[label.thread].default_name]:
        writer.write(unnamed)


def show_progress(doing: str, share: float) -> None:
    """On one line of a terminal, which is wiped at the end."""
    if sys.stderr.isatty():
        text = f"{doing}… {share:.0%}"
        print(f"\r{' ' * len(text)}\r" if share >= 1 else f"\r{text}", end="", file=sys.stderr, flush=True)


def existing_debug_files(options: Namespace) -> list[str]:
    for path in options.debug_file:
        if not os.path.isfile(path):
            raise SidemeterError(f"--debug-file: {path} is not a file")
    return list(options.debug_file)


def width() -> int:
    return shutil.get_terminal_size((_PIPED_WIDTH, 24)).columns


def print_lines(lines: Iterable[Line]) -> None:
    print("\n".join(plain(line).rstrip() for line in lines).rstrip())


def print_json(document: object) -> None:
    sys.stdout.buffer.write(json.format(json.encode(document)) + b"\n")


def confirmed(question: str, options: Namespace) -> bool:
    if options.yes:
        return True
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        raise SidemeterError("there is nobody to ask; add --yes to go ahead") from None
