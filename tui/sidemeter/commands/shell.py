"""What the one-shot commands share: an up-to-date store, and talking to the terminal."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from msgspec import json

from sidemeter.config import Config
from sidemeter.engine.catch_up import catch_up
from sidemeter.errors import SidemeterError
from sidemeter.layout import Line, plain
from sidemeter.places import Places
from sidemeter.sources.files import Catalogue
from sidemeter.store.writer import Writer

_PIPED_WIDTH = 200


@contextmanager
def caught_up(places: Places, config: Config, debug_files: Iterable[str] = (), since: int = 0) -> Iterator[Writer]:
    """The store, after reading what is new in every file, or only in those changed since a time."""
    catalogue = Catalogue(places, debug_files)
    writer, problems = catch_up(places, config, partial(catalogue.scan_recent, since) if since else catalogue.scan)
    with closing(writer.database):
        for problem in (*catalogue.unreadable.values(), *problems):
            print(f"sidemeter: {problem}; its requests are left out", file=sys.stderr)
        yield writer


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
