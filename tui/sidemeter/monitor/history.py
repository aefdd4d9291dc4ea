"""Loads a monitor's history in a process of its own, so that it costs the screen neither memory nor time."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import json

from sidemeter.clients import registry
from sidemeter.config import load_config
from sidemeter.errors import SidemeterError
from sidemeter.ingest.catch_up import catch_up, open_writer
from sidemeter.ingest.files import File
from sidemeter.places import Places
from sidemeter.processes import last_words, own_module
from sidemeter.store.database import Progress


async def load_apart(places: Places, before: int, progress: Progress) -> None:
    """Store the files last changed before a time."""
    from asyncio import create_subprocess_exec
    from asyncio.subprocess import DEVNULL, PIPE

    arguments = [*own_module(__name__), json.encode(places, enc_hook=str).decode(), str(before)]
    process = await create_subprocess_exec(*arguments, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    assert process.stdout and process.stderr
    try:
        async for line in process.stdout:
            progress(float(line))
        reason = last_words(await process.stderr.read())
        if await process.wait():
            raise SidemeterError(f"history: {reason}")
    finally:
        with suppress(ProcessLookupError):
            process.kill()  # its work so far is committed, and the next start carries on from there
        await process.wait()


def _load(described: str, before: str) -> None:
    places = json.decode(described, type=Places, dec_hook=lambda _, path: Path(path))
    config = load_config(places.config_file)

    def old() -> list[File]:
        return [file for file in registry.catalogue(places).scan() if file.modified < int(before)]

    writer, _ = catch_up(open_writer(places, config), config, old, partial(print, flush=True), in_background=True)
    writer.database.close()


if __name__ == "__main__":
    try:
        _load(*sys.argv[1:])
    except SidemeterError as error:
        sys.exit(str(error))
