"""The ways in which spend can be split and filtered, and the name of each value."""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from sidemeter.clients.registry import CLIENTS
from sidemeter.errors import SidemeterError
from sidemeter.events import Turn
from sidemeter.ingest.projects import project_of
from sidemeter.ledger.names import COWORK, folder_names, short_model
from sidemeter.ledger.tally import KIND_NAMES
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import SECOND

COLUMNS = {"agent": "thread", "source": "kind", "agent-type": "agent_type"}
"""The store's column for each dimension that has another name there."""
STARTED_BY = {
    "": "you",
    "notification": "an agent's report",
    "scheduled": "a schedule",
    "peer": "another session",
    "teammate": "a teammate",
}

_NONE = {
    "account": "(no folder)",
    "branch": "(no branch)",
    "agent-type": "(main thread or unknown)",
    "skill": "(no skill)",
    "turn": "(no turn)",
}
_MOST_CANDIDATES = 8


def column_of(dimension: str) -> str:
    return COLUMNS.get(dimension, dimension)


def names(reader: Reader, dimension: str, keys: Collection[str]) -> dict[str, str]:
    known = _known_names(reader, dimension, keys)
    return {key: known.get(key, key) if key else _NONE.get(dimension, "unknown") for key in keys}


def turn_name(turn: Turn) -> str:
    when = time.strftime("%b %d %H:%M", time.localtime(turn.at // SECOND))
    return when if turn.origin is None else f"{when} by {STARTED_BY[turn.origin]}"


def filtered(reader: Reader, query: Query, wanted: Mapping[str, str]) -> Query:
    """The query, narrowed to the one value of each dimension that the user means."""
    for dimension, text in wanted.items():
        if dimension == "model" and text.casefold() == "unitemised":  # it is a row among the models
            query = query.narrowed(kind=["unitemised"])
        else:
            query = query.narrowed(**{column_of(dimension): [resolve(reader, query, dimension, text)]})
    return query


def are_whole_names(reader: Reader, wanted: Mapping[str, str]) -> bool:
    """Whether each names in full something that is stored. Otherwise it may mean something that is not read yet."""
    return all(_exact_matches(dimension, _named_values(reader, dimension), text) for dimension, text in wanted.items())


def resolve(reader: Reader, query: Query, dimension: str, text: str) -> str:
    """From a name as shown, an id, or the start of just one of either. Of several, those outside the query give way."""
    column = column_of(dimension)
    named = _named_values(reader, dimension)
    matches = _exact_matches(dimension, named, text) or _matching_starts(dimension, named, text)
    if len(matches) > 1:
        inside = set(reader.sums.values_of(column, query.narrowed(**{column: matches})))
        matches = [key for key in matches if key in inside] or matches
    if not matches:
        advice = f"`sidemeter report --by {dimension}` lists them"
        if dimension == "account":
            advice += ", and `claude_folders` in the config adds more"
        raise SidemeterError(f"{text!r} matches no {dimension}; {advice}")
    if len(matches) > 1:
        listed = [
            key if named[key] == key else f"{named[key]} ({key})" for key in sorted(matches, key=named.__getitem__)
        ]
        more = f", and {len(listed) - _MOST_CANDIDATES} more" if len(listed) > _MOST_CANDIDATES else ""
        raise SidemeterError(
            f"{text!r} matches more than one {dimension}: {', '.join(listed[:_MOST_CANDIDATES])}{more}"
        )
    return matches[0]


def _named_values(reader: Reader, dimension: str) -> dict[str, str]:
    values = set(reader.sums.values_of(column_of(dimension), Query()))
    if dimension == "client":
        values.update(CLIENTS)
    elif dimension == "account":
        values.update(reader.accounts())
    return names(reader, dimension, values)


def _exact_matches(dimension: str, named: Mapping[str, str], text: str) -> list[str]:
    if text in named:
        return [text]
    if dimension in ("project", "account") and (os.sep in text or text == "."):
        folder = Path(os.path.realpath(os.path.expanduser(text)))
        folders = [str(folder)]
        if dimension == "project":
            folders = [project_of(str(each)) for each in _up_to_repository(folder)]
        if known := [each for each in folders if each in named]:
            return known[:1]
    wanted = text.strip().casefold()
    return [key for key, name in named.items() if wanted in _spellings(dimension, key, name)]


def _matching_starts(dimension: str, named: Mapping[str, str], text: str) -> list[str]:
    start = text.strip().casefold()
    spellings = {key: _spellings(dimension, key, name) for key, name in named.items()} if start else {}
    return [key for key, known_as in spellings.items() if any(each.startswith(start) for each in known_as)]


def _up_to_repository(folder: Path) -> list[Path]:
    """A folder, and those above it in its repository."""
    folders = [folder, *folder.parents]
    top = next((number for number, each in enumerate(folders) if os.path.exists(each / ".git")), 0)
    return folders[: top + 1]


def _spellings(dimension: str, key: str, name: str) -> set[str]:
    known_as = {key, name}
    if dimension == "model":
        known_as.add(short_model(key))
    elif dimension in ("project", "account"):
        known_as |= {os.path.basename(key), name.lstrip("."), name.removeprefix(".claude-")}
    elif dimension == "agent":
        known_as |= set(name.split(": ", 1))  # a teammate's name, and its task
    return {each.casefold() for each in known_as}


def _known_names(reader: Reader, dimension: str, keys: Collection[str]) -> Mapping[str, str]:
    match dimension:
        case "session" | "agent":
            return reader.threads.titles(keys)
        case "project":
            return reader.project_names()
        case "account":
            return {
                key: "Cowork" if key.endswith(COWORK) else name for key, name in folder_names(reader.accounts()).items()
            }
        case "source":
            return {str(kind): name for kind, name in KIND_NAMES.items()}
        case "turn":
            return {key: turn_name(turn) for key, turn in reader.turns(keys).items()}
    return {}
