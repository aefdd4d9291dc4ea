"""Turning on a client's telemetry with one addition to its settings file, and taking exactly that out again."""

import codecs
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from sidemeter.clients.base import Change
from sidemeter.clients.telemetry_client import receipt_of
from sidemeter.clients.user_files import check_unchanged, check_writable, explained, read_text, write_atomically
from sidemeter.config import EVERY_ADDRESS, Receiver
from sidemeter.errors import SidemeterError
from sidemeter.ingest.outside_json import read_json

Values = dict[str, Any]


class _Receipt(Struct):
    """What setup added, so that undo removes that and nothing else."""

    values: Values
    text: str
    made_file: bool


class TelemetrySetting:
    """A client says what to add and how, and what shows that someone else has decided about its telemetry."""

    section: str
    """The top-level key that holds it."""

    def __init__(self, path: Path) -> None:
        self.path, self._receipt = path, receipt_of(path.parent)

    def decode(self, text: str) -> Any:
        """It raises ValueError for text that is not valid."""
        raise NotImplementedError

    def wanted(self, receiver: Receiver) -> Values:
        """For the section."""
        raise NotImplementedError

    def with_added(self, text: str, values: Values) -> str:
        raise NotImplementedError

    def removals(self, text: str, values: Values) -> Iterable[str]:
        """Texts that may be this one without the addition, after the file was edited around it."""
        return ()

    def decided_by(self, section: Values, shell: Mapping[str, str]) -> str:
        raise NotImplementedError

    def sends_here(self, section: Values, receiver: Receiver) -> bool:
        raise NotImplementedError

    def read(self, path: Path) -> Values:
        return self._parsed(read_text(path), path)

    def connect(self, receiver: Receiver, shell: Mapping[str, str], if_left: str) -> Change:
        """`if_left` says what it costs to leave someone else's telemetry as it is."""
        text, wanted, receipt = read_text(self.path), self.wanted(receiver), read_json(self._receipt, _Receipt)
        theirs = self._withdrawn(text, receipt)
        was = self._parsed(theirs, self.path)
        section = was.get(self.section, {})
        if found := self.decided_by(section, shell):
            if self.sends_here(section, receiver):
                return Change(notes=[f"Telemetry already comes here ({found}), and is left as it is."])
            return Change(notes=[f"Telemetry is already configured ({found}), and is left untouched.", if_left])
        if theirs != text and receipt and receipt.values == wanted:
            return Change()
        new = self.with_added(theirs, wanted)
        if not self._means(new, {**was, self.section: section | wanted}):
            raise SidemeterError(f"setup cannot add to `{self.section}` as {self.path} has it, and left the file alone")
        made_file = not os.path.lexists(self.path) or bool(receipt and receipt.made_file)
        added = _Receipt(wanted, _difference(theirs, new), made_file)
        lines = [f"Add to {self.path}:", *self._shown(wanted, "+")]
        return Change(lines, _warnings(receiver), partial(self._write, text, new, added))

    def disconnect(self) -> Change:
        if (receipt := read_json(self._receipt, _Receipt)) is None:
            return Change()
        text = read_text(self.path)
        theirs, lines, notes = self._withdrawn(text, receipt), [f"Remove {self._receipt.parent}"], []
        if theirs != text:
            lines += [f"Remove from {self.path}:", *self._shown(receipt.values, "-")]
        elif self.section in self._parsed(text, self.path):
            notes.append(f"`{self.section}` in {self.path} was changed since setup, and stays.")
        return Change(lines, notes, partial(self._undo, text, theirs, receipt))

    def _shown(self, values: Values, sign: str) -> list[str]:
        return [f"  {sign} {line}" for line in self.with_added("", values).splitlines() if line.strip()]

    def _parsed(self, text: str, path: Path) -> Values:
        try:
            values = self.decode(text) if text.strip() else {}
        except (ValueError, RecursionError) as error:
            raise SidemeterError(f"{path} is not valid, and was left alone: {error}") from error
        if not isinstance(values, dict) or not isinstance(values.get(self.section, {}), dict):
            raise SidemeterError(f"{path} must hold keys and values, as must its `{self.section}`, and was left alone")
        return values

    def _withdrawn(self, text: str, receipt: _Receipt | None) -> str:
        """Without what setup added, if that is still as it was and all else then means the same."""
        values = self._parsed(text, self.path)
        if receipt is None or any(
            values.get(self.section, {}).get(key) != ours for key, ours in receipt.values.items()
        ):
            return text
        expected = _without(values, self.section, receipt.values)
        in_these_endings = receipt.text.replace("\r\n", "\n").replace("\n", "\r\n" if "\r\n" in text else "\n")
        for candidate in (text.replace(in_these_endings, "", 1), *self.removals(text, receipt.values)):
            if self._means(candidate, expected):
                return candidate
        raise SidemeterError(f"what setup added to `{self.section}` in {self.path} was moved; take it out by hand")

    def _means(self, text: str, values: Values) -> bool:
        with suppress(SidemeterError):
            return _without(self._parsed(text, self.path), self.section, {}) == values
        return False

    def _write(self, old: str, new: str, receipt: _Receipt) -> None:
        check_unchanged(self.path, old)
        check_writable(self.path)
        with explained():
            # The receipt goes first: one that names more than was added is harmless, and the reverse is not.
            write_atomically(self._receipt, json.encode(receipt).decode())
            self._save(new)

    def _undo(self, old: str, new: str, receipt: _Receipt) -> None:
        check_unchanged(self.path, old)
        if new != old:
            check_writable(self.path)
        with explained():
            if receipt.made_file and not new.strip("{} \r\n") and not self.path.is_symlink():
                self.path.unlink(missing_ok=True)
            elif new != old:
                self._save(new)
            shutil.rmtree(self._receipt.parent)

    def _save(self, text: str) -> None:
        has_mark = self.path.exists() and self.path.read_bytes().startswith(codecs.BOM_UTF8)
        write_atomically(self.path, "\ufeff" * has_mark + text)


def _without(values: Values, section: str, keys: Values) -> Values:
    """An empty section is the same as none."""
    return {**values, section: {key: value for key, value in values.get(section, {}).items() if key not in keys}}


def _difference(old: str, new: str) -> str:
    """What lies between the start and the end that they share."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    return new[start : len(new) - end]


def _shared_start(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, one, other)))


def _warnings(receiver: Receiver) -> list[str]:
    notes = []
    if receiver.forward:
        notes.append("This telemetry holds commands and instructions, and receiver.forward passes it on unchanged.")
    if receiver.listen in EVERY_ADDRESS:
        notes.append(f"receiver.listen is {receiver.listen}, so the client needs the bearer token in a header too.")
    return notes
