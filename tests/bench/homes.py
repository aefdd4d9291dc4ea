"""The histories and live fleets that the benchmarks run on."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPException

from sidemeter.clients.claude_code import setup
from sidemeter.config import Receiver
from sidemeter.demo.client import otlp_request
from sidemeter.demo.story import Role, Story
from sidemeter.units import now
from tests.home import Home

_LARGEST_BATCH = 512  # the OpenTelemetry SDK's
_IDS = re.compile(r"(?<=req_)\w{6}|(?<=msg_)\w{6}|\b[0-9a-f]{8}(?=-[0-9a-f]{4}-)|(?<=\ba)[0-9a-f]{6}(?=[0-9a-f]{10}\b)")


def synthetic(folder, requests, seed):
    """Returns the true totals. Kept between runs, since the large ones take minutes to make."""
    truth = folder / "truth.json"
    if not truth.exists():
        end = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
        command = [
            sys.executable,
            "-m",
            "tests.bench.corpus",
            folder,
            f"--requests={requests}",
            f"--seed={seed}",
            f"--end={end}",
        ]
        truth.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return json.loads(truth.read_text())["total"]


def real_shapes(folder, copies):
    """A recorded run again and again under new ids and dates. Returns the true totals."""
    original = Home(folder / "original")
    _, expected = original.unpack("fleet-358")
    projects = original.claude.path / "projects"
    if not (folder / "projects").exists():
        files = {str(path.relative_to(projects)): path.read_text() for path in projects.rglob("*.json*")}
        for copy in range(copies):
            day = str(datetime(2027, 1, 1).date() - timedelta(copy % 30))

            def renamed(text, copy=copy, day=day):
                fresh = _IDS.sub(lambda old: f"{copy:04x}{old[0][4:]}", text).replace("2027-01-02T", f"{day}T")
                return fresh.replace('"startTime":', f'"startTime":{copy + 1},"was":')

            for name, text in files.items():
                path = folder / "projects" / renamed(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(renamed(text))
    return {"cost": expected["total"]["cost_usd"] * copies}


def cast(agents, sessions=5, begins=-660):
    """Agents that each make a request every five seconds, and a summary every half minute, past the graphs' range."""
    return {
        (f"Session {s}", f"project{s}"): [
            Role(f"Busy agent {n}", 40_000 + 1000 * (n % 50), begins + n % 30, 5) for n in range(s, agents, sessions)
        ]
        for s in range(sessions)
    }


@contextmanager
def busy_fleet(home, agents):
    """Writes the fleet's files and sends its telemetry as the real client does: four times a second, kept alive."""
    setup.apply(home.claude, setup.plan_setup(home.claude, Receiver(), {}))
    story, done = Story(home.claude.path, now(), cast(agents)), threading.Event()
    story.advance(now())

    def play():
        connections = {client: HTTPConnection("127.0.0.1", home.http_port) for client in story.clients}
        while not done.wait(0.25):
            story.advance(now())
            for client, connection in connections.items():
                try:
                    while client.telemetry:
                        body = json.dumps(otlp_request(client.telemetry[:_LARGEST_BATCH]))
                        connection.request("POST", "/v1/logs", body, {"Content-Type": "application/json"})
                        connection.getresponse().read()
                        del client.telemetry[:_LARGEST_BATCH]
                except (OSError, HTTPException):
                    connection.close()  # nothing is listening yet

    player = threading.Thread(target=play)
    player.start()
    try:
        yield story
    finally:
        done.set()
        player.join()
