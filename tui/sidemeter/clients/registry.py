"""Every client, and what is asked of them all at once."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from sidemeter.clients.base import Client, Folders
from sidemeter.clients.claude_code.client import ClaudeCode
from sidemeter.clients.codex.client import Codex
from sidemeter.clients.gemini.client import Gemini
from sidemeter.clients.opencode.client import OpenCode
from sidemeter.ingest.files import Catalogue
from sidemeter.places import Places
from sidemeter.store.reader import Scope

if TYPE_CHECKING:
    from sidemeter.ingest.otlp.records import Translator

CLIENTS: dict[str, Client] = {each.name: each for each in (ClaudeCode(), Codex(), OpenCode(), Gemini())}
DEFAULT = next(iter(CLIENTS.values()))


def find_places() -> Places:
    places = Places.of_user()
    for name, client in CLIENTS.items():
        named = client.named_folders()
        places = places.plus(name, named or client.usual_folders())
        if named:
            places = places._replace(narrowed=places.narrowed | {name})
    return places


def widened(places: Places) -> Places:
    """With the folders that are read when none is named, and figures that cover all that is stored."""
    for name, client in CLIENTS.items():
        places = places.plus(name, client.usual_folders())
    return places._replace(narrowed=frozenset())


def with_stored(places: Places, stored: Mapping[str, str]) -> Places:
    """With each stored account that the figures cover, so that they are not stale."""
    for account, client in stored.items():
        if client not in places.narrowed:
            places = places.plus(client, [account])
    return places


def each_client(places: Places) -> Iterator[tuple[Client, Folders]]:
    return ((client, places.folders[name]) for name, client in CLIENTS.items() if name in places.folders)


def found(places: Places) -> list[tuple[Client, Folders]]:
    """The clients that have been used here, each with its folders that exist."""
    existing = ((client, [each for each in folders if each.is_dir()]) for client, folders in each_client(places))
    return [(client, folders) for client, folders in existing if folders]


def catalogue(places: Places, named: Iterable[str] = ()) -> Catalogue:
    trees = [client.tree(folder) for client, folders in each_client(places) for folder in folders]
    return Catalogue(trees, named, DEFAULT.named_format)


def translators() -> "list[Translator]":
    return [translator for client in CLIENTS.values() if (translator := client.translator())]


def scope(places: Places) -> Scope | None:
    return partial(_covered, places) if places.narrowed else None


def _covered(places: Places, stored: Mapping[str, str]) -> list[str]:
    covered = []
    for client, folders in each_client(places):
        own = [client.account_of(folder) for folder in folders]
        others = [account for account, owner in stored.items() if owner == client.name]
        covered += [*own, *(client.indistinguishable(own, others) if client.name in places.narrowed else others)]
    return covered
