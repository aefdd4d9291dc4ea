"""Copies a store of format 2 into the present tables. Every figure is carried over as it is, and none worked out again.

No table keeps both its name and its columns, so each statement of an older monitor that is still running fails.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cramjam
from msgspec import DecodeError, json, msgpack
from msgspec.structs import asdict, astuple, replace

from sidemeter.events import Activity, Breakdown, Compaction, Label, Limit, Loaded, Mark, Part, SessionTotal, Stop, Tick
from sidemeter.ledger.causes import NO_EVIDENCE
from sidemeter.ledger.names import (
    COWORK,
    is_labelled_from,
    is_typed_title,
    project_folder,
    unlabelled,
    without_account_ids,
)
from sidemeter.ledger.prices import Rates
from sidemeter.ledger.snapshot import Alert
from sidemeter.ledger.tally import SLOT
from sidemeter.ledger.threads import Inherited, Thread, inheritance
from sidemeter.ledger.unitemised import blank_row, run_at_exit
from sidemeter.places import absolute, folders_in
from sidemeter.request import CLAUDE_CODE, UNITEMISED, Request, Usage
from sidemeter.store import format_2
from sidemeter.store.database import Database, Progress, as_json
from sidemeter.store.requests import Requests
from sidemeter.store.rows import path_hash
from sidemeter.store.threads import Threads

_OLD_TABLES = (
    *("runs", "links", "new_links", "misses", "totals", "pulses", "old_threads"),
    *("marks", "session_totals", "positions", "notes", "alerts"),
)
_REQUESTS_AT_ONCE = 5000
_SHARE_OF_COPYING = 0.9

_decode_run = msgpack.Decoder(list[format_2.Entry]).decode


def set_aside(database: Database) -> None:
    database.sql.execute("ALTER TABLE threads RENAME TO old_threads")


def copy(database: Database, progress: Progress) -> None:
    progress(0)
    _Migration(database).run(progress)
    for table in _OLD_TABLES:
        database.sql.execute(f"DROP TABLE {table}")
    progress(1)


class _Migration:
    def __init__(self, database: Database) -> None:
        self._database, self._run, self._requests = database, database.sql.execute, Requests(database)
        self._accounts: dict[str, str] = {}
        """By thread, from the paths of its files."""
        self._in_team: dict[str, bool] = {}
        """For each agent with words in its id whose meta file remains."""
        self._new_keys: dict[str, str] = {}
        self._withheld: list[str] = []
        self._threads: dict[str, Thread] = {}

    def run(self, progress: Progress) -> None:
        self._copy_positions()
        self._copy_threads()
        self._copy_requests(progress)
        self._requests.insert(self._unitemised())
        self._requests.rebuild_rollup()
        self._copy_marks()
        self._copy_totals()
        self._copy_notes()
        self._copy_alerts()

    def _copy_positions(self) -> None:
        rows, in_use = [], [*folders_in("CLAUDE_CONFIG_DIR"), absolute("~/.claude")]
        # The stored paths have their links resolved, so only the folders in use can say whose they are.
        owners = {os.path.realpath(folder / "projects"): folder for folder in reversed(in_use)}
        for (body,) in self._run("SELECT body FROM positions").fetchall():
            old, first_read = json.decode(body, type=format_2.Position), 0
            if old.path.endswith(".jsonl") and old.memory:
                first_read = msgpack.decode(old.memory, type=format_2.TranscriptMemory).claim
            # Its reader's version is zero, so the file is read again from the start if it still exists.
            rows.append((path_hash(old.path), "", 0, 0, b"", old.skipped, 0, first_read))
            name = os.path.basename(old.path).partition(".")[0].removeprefix("agent-")
            if account := _account_of(old.path, owners):
                self._accounts.setdefault(name, account)
            if old.path.endswith(".meta.json") and unlabelled(name) != name:
                with suppress(OSError):
                    self._in_team[name] = b'"teamName"' in Path(old.path).read_bytes()
        self._database.insert("INTO files", rows)

    def _repeats_prompt(self, old: format_2.Thread) -> bool:
        """The words in a teammate's id are its name. In any other agent's they may be a prompt's."""
        if unlabelled(old.key) == old.key:
            return False
        if old.key in self._in_team:
            return not self._in_team[old.key]
        return not old.name or is_labelled_from(old.key, old.name)

    def _key(self, thread: str) -> str:
        return self._new_keys.get(thread, thread)

    def _copy_threads(self) -> None:
        olds = [json.decode(body, type=format_2.Thread) for (body,) in self._run("SELECT body FROM old_threads")]
        self._new_keys = {old.key: unlabelled(old.key) for old in olds if self._repeats_prompt(old)}
        # Telemetry may have made a thread under a renamed agent's new key. The one with its name comes last.
        for old in sorted(olds, key=lambda old: old.key in self._new_keys):
            key = self._key(old.key)
            known, thread = self._threads.get(key), Thread(**asdict(old))
            thread.key, thread.parent, thread.revision = key, self._key(old.parent), 1
            thread.account, thread.project = self._accounts.get(old.key, ""), project_folder(old.project)
            self._withhold_typed_names(old, thread)
            thread.doing, thread.verdict = _activity(key, old.doing), _activity(key, old.verdict)
            thread.stop = Stop(key, *old.stop[2:]) if old.stop else None
            if known and known.last_at:
                thread.cover(known.first_at, known.last_at)
            self._threads[key] = thread
        for thread in self._threads.values():
            session = self._threads.get(thread.session)
            thread.project = (session and session.project) or thread.project
            thread.inherited = inheritance(thread, self._threads.get)
        Threads(self._database).save(self._threads.values())

    def _withhold_typed_names(self, old: format_2.Thread, thread: Thread) -> None:
        """Those that can be told without their files, which may be gone."""
        labels = [Label(thread.key, withheld=name) for name in (old.name, old.chosen_name) if is_typed_title(name)]
        if old.key in self._new_keys and is_labelled_from(old.key, old.name):
            labels.append(Label(thread.key, name="/subtask", withheld=old.name))
        for label in labels:
            thread.label(label)
            self._withheld.append(label.withheld)

    def _copy_requests(self, progress: Progress) -> None:
        runs = self._run("SELECT count(*) FROM runs").fetchone()[0]
        pending: list[Request] = []
        for done, (body,) in enumerate(self._run("SELECT body FROM runs ORDER BY thread, last_at")):
            try:
                entries = _decode_run(cramjam.lz4.decompress_block(body))
            except (cramjam.DecompressionError, OSError) as error:
                raise DecodeError from error
            pending += [request for entry in entries for request in self._rows_of(entry)]
            if len(pending) >= _REQUESTS_AT_ONCE:
                self._requests.insert(pending)
                pending = []
                progress(_SHARE_OF_COPYING * done / runs)
        self._requests.insert(pending)

    def _rows_of(self, entry: format_2.Entry) -> Iterator[Request]:
        """The request's own, and one for each of its advisors."""
        request, miss = self._observation(entry.request), entry.miss or format_2.Miss()
        cost = entry.cost - sum(entry.advisor_costs)
        is_joined = len(entry.observations) > 1
        yield replace(
            request,
            cost=cost,
            client_cost=cost,
            basis=entry.basis,
            lifetime=entry.lifetime,
            lifetime_fell=entry.lifetime_fell,
            miss_cause="unknown" if entry.miss and miss.cause in NO_EVIDENCE else miss.cause,
            miss_tokens=miss.lost,
            miss_cost=miss.extra,
            miss_gap=miss.gap,
            observations=tuple(map(self._observation, entry.observations)) if is_joined else (),
        )
        for side, side_cost in zip(request.side_rows(), entry.advisor_costs, strict=True):
            yield replace(side, cost=side_cost, client_cost=side_cost, basis="estimated")

    def _observation(self, old: format_2.Observation) -> Request:
        fields: dict[str, Any] = asdict(old)
        fields |= asdict(fields.pop("usage"))
        fields["side_passes"] = tuple(Usage(**asdict(each)) for each in fields.pop("advisors"))
        fields["last_pass"] = old.last_pass and Usage(**asdict(old.last_pass))
        fields["thread"] = self._key(old.thread)
        inherited = self._threads[fields["thread"]].inherited if fields["thread"] in self._threads else Inherited()
        return Request(**fields, account=inherited.account, project=inherited.project)

    def _unitemised(self) -> Iterator[Request]:
        query = "SELECT session, slot, cost FROM totals WHERE kind = 'unitemised' AND thread != '*'"
        for session, slot, cost in self._run(query).fetchall():
            thread = self._threads[session + UNITEMISED]
            seen_at = max(slot, min(thread.last_at, slot + SLOT - 1))
            row = blank_row(session, seen_at, None)
            yield replace(row, cost=cost, account=thread.inherited.account, project=thread.inherited.project)

    def _copy_marks(self) -> None:
        rows = []
        for (body,) in self._run("SELECT body FROM marks").fetchall():
            tag, thread, at, *rest = json.decode(body)
            mark: Mark
            if tag == "Loaded":
                mark = Loaded(self._key(thread), at, _parts(rest[0]))
            else:
                mark = {"Tick": Tick, "Compaction": Compaction, "Stop": Stop}[tag](self._key(thread), at, *rest)
            rows.append((tag, mark.thread, at, as_json(mark)))
        self._database.insert("OR IGNORE INTO thread_events", rows)

    def _copy_totals(self) -> None:
        rows = []
        for (body,) in self._run("SELECT body FROM session_totals").fetchall():
            total = SessionTotal(*json.decode(body)[1:])
            rows.append(astuple(replace(total, run=str(total.started) if total.live else run_at_exit(total.cost))))
        self._database.insert("INTO client_totals", rows)

    def _copy_alerts(self) -> None:
        rows = []
        for episode, held_until, body in self._run("SELECT episode, held_until, body FROM alerts ORDER BY rowid"):
            alert = Alert(*json.decode(body))
            if alert.thread not in self._new_keys and not any(name in alert.message for name in self._withheld):
                rows.append((episode, held_until, *alert))
        self._database.insert("INTO raised_alerts", rows)

    def _copy_notes(self) -> None:
        only_account = _only_one(self._accounts)
        for topic, key, body in self._run("SELECT topic, key, body FROM notes").fetchall():
            value = json.decode(body)
            if topic == "limit":
                self._database.insert(
                    "INTO limit_readings", [astuple(replace(Limit(*value[1:]), account=only_account))]
                )
            elif topic == "breakdown":
                self._database.set_property(topic, key, Breakdown(value[1], value[2], _parts(value[3])))
            elif topic == "price":
                self._database.set_property(topic, key, [Rates(*rates) for rates in value])
            elif topic == "heard":
                self._database.set_property(f"heard {CLAUDE_CODE}", key, value)


def _account_of(path: str, owners: Mapping[str, Path]) -> str:
    folder = next((str(folder) for transcripts, folder in owners.items() if path.startswith(transcripts + os.sep)), "")
    folder = folder or path.rpartition(f"{os.sep}projects{os.sep}")[0]
    above, cowork, _ = os.path.realpath(folder).partition(COWORK)
    return above + cowork if folder else ""


def _activity(thread: str, old: format_2.Activity | None) -> Activity | None:
    return Activity(thread, old.at, old.state, old.detail, old.verdict) if old else None


def _parts(arrays: list[list[Any]]) -> tuple[Part, ...]:
    parts = (Part(*values) for values in arrays)
    return tuple(replace(part, path=without_account_ids(part.path)) for part in parts)


def _only_one(accounts: Mapping[str, str]) -> str:
    """Format 2 did not say whose a plan limit was."""
    distinct = set(accounts.values())
    return distinct.pop() if len(distinct) == 1 else ""
