"""OpenCode's database, for tests."""

import json
import sqlite3
from contextlib import closing
from itertools import count

from tests.wire import T0

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, title, version, time_created, time_updated);
CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, time_updated, data);
CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, session_id, time_created, time_updated, data);
"""
NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
TOKENS = {"input": 10, "output": 60, "reasoning": 40, "cache": {"read": 0, "write": 9000}}


class Store:
    def __init__(self, home, at=T0, name="opencode.db"):
        self.path, self.at, self._folder, self._numbers = home.opencode / name, at, str(home.folder), count()
        home.opencode.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(_SCHEMA)

    def run(self, statement, *values):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.execute(statement, values)

    def session(self, key, title="Checkout", parent=None):
        self.run(
            "REPLACE INTO session VALUES (?, ?, ?, ?, '1.19.5', ?, ?)",
            key,
            parent,
            self._folder,
            title,
            self.at,
            self.at,
        )

    def reply(self, key, session="ses_1", is_open=False, **fields):
        """With the same key again, it is updated in place."""
        self.at += 10
        data = {"role": "assistant", "modelID": "claude-opus-5-5", "cost": 0 if is_open else 0.25}
        data |= (
            {"tokens": NO_TOKENS}
            if is_open
            else {"tokens": TOKENS, "time": {"completed": self.at + 5}, "finish": "stop"}
        )
        statement = "INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4) ON CONFLICT DO UPDATE SET data = ?4"
        self.run(statement, key, session, self.at, json.dumps(data | fields))

    def tool(self, message, name="bash", **state):
        data = json.dumps({"type": "tool", "tool": name, "state": {"status": "running"} | state})
        self.run("INSERT INTO part VALUES (?, ?, '', 0, 0, ?)", f"prt_{next(self._numbers)}", message, data)
