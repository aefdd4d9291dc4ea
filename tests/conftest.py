import json
import os
import time
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from sidemeter.clients import registry
from sidemeter.config import load_config
from sidemeter.ingest import price_list
from sidemeter.ingest.catch_up import open_writer, plan, read_job
from sidemeter.ingest.otlp.decode import JSON, read_body
from sidemeter.monitor.sessions import Sessions
from sidemeter.monitor.viewer import Viewer
from sidemeter.reports.dimensions import filtered
from sidemeter.reports.spend import spend, spend_document
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import FOREVER, MINUTE
from tests import wire
from tests.home import Home

_quick = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", max_examples=60, derandomize=True, **_quick)
settings.register_profile("fuzz", max_examples=20_000, **_quick)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """No test sees the real home folder, time zone or telemetry settings."""
    if request.node.get_closest_marker("real_client"):
        return  # the rig seals itself, and npm needs its own settings
    for name in list(os.environ):
        if name.startswith(
            ("OTEL_", "CLAUDE_", "XDG_", "CODEX_", "OPENCODE_", "GEMINI_", "SIDEMETER_", "TMUX", "NO_COLOR")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TZ", "UTC")
    if hasattr(time, "tzset"):  # Windows has none
        time.tzset()
    for module in ("claude_code.settings", "codex.setup", "gemini.setup"):
        monkeypatch.setattr(f"sidemeter.clients.{module}.MANAGED_FOLDER", tmp_path / "managed")
    # The same look-up without its process, which the tests of whole commands do exercise.
    monkeypatch.setattr(price_list, "_start_library", lambda: price_list.listed_rates)


@pytest.fixture
def set_zone(monkeypatch):
    def change(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change a process's time zone")
    return change


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


class Books:
    """The real sources, ledger and store, in this process."""

    def __init__(self, home):
        self.places, self.claude, self.now = home.places, home.claude, wire.T0
        self.writer = open_writer(home.places, load_config(home.places.config_file), lambda: self.now)
        self.writer.prices.adopt()
        self.reader = Reader(self.writer.database)
        self.viewer = Viewer(self.reader, 2 * MINUTE)

    def write(self, *lines, **where):
        path = wire.write(self.places, *lines, **where)
        self.read()
        return path

    def read(self):
        for job in plan(registry.catalogue(self.places).scan(), self.reader):
            events, failures = read_job(job)
            assert not failures
            self.writer.write(events)

    def send(self, *records, **resource):
        return self.post(wire.logs(*records, **resource))

    def post(self, body):
        found = read_body("logs", json.dumps(body).encode(), JSON, registry.translators())
        self.writer.write(found.events)
        return found

    def report(self, by="agent", since=0, until=FOREVER, **filters):
        query = filtered(self.reader, Query(since, until), filters)
        return spend_document(spend(self.reader, by, query))

    def total(self):
        return self.report()["total"]

    def rows(self, by="agent", **filters):
        return {row["key"]: row for row in self.report(by, **filters)["rows"]}

    def causes(self):
        return [request.miss_cause for request in self.reader.misses(Query())]

    def as_when_frozen(self):
        """The screen beside an unpacked recording, just after its last request."""
        self.read()
        self.now = max(thread.last_at for thread in self.reader.threads.active().values()) + 1000
        for event in Sessions(self.places).changes(self.now):
            self.viewer.observe(event)
        return self.viewer.snapshot(self.now)

    def snapshot(self, seconds):
        self.now = wire.T0 + round(seconds * 1000)
        return self.viewer.snapshot(self.now)


@pytest.fixture
def books(home):
    opened = Books(home)
    with closing(opened.writer.database):
        yield opened
