"""A scratch home, and sidemeter run in it as a user would run it."""

import json
import os
import socket
import subprocess
import sys
import tarfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from sidemeter.clients.claude_code.folder import Folder
from sidemeter.places import Places

SIDEMETER = str(Path(sys.executable).with_name("sidemeter"))
RECORDINGS = Path(__file__).parent / "recordings"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def is_listening(port, host="127.0.0.1"):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return probe.connect_ex((host, port)) == 0


def post(port, body, headers=None, path="/v1/logs", host="127.0.0.1"):
    """The status, body and headers of the answer."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    headers = {"Content-Type": "application/json", **(headers or {})}
    request = urllib.request.Request(f"http://{host}:{port}{path}", data, headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
            return answer.status, answer.read(), answer.headers
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read(), refusal.headers


class Home:
    def __init__(self, folder, claude=None):
        self.folder = Path(folder)
        self.claude = Folder(claude or self.folder / "claude")
        self.codex, self.gemini = self.folder / ".codex", self.folder / ".gemini"
        self.opencode = self.folder / "data/opencode"
        folders = {
            "claude-code": self.claude.path,
            "codex": self.codex,
            "opencode": self.opencode,
            "gemini": self.gemini,
        }
        self.places = Places(
            self.folder / "data/sidemeter",
            self.folder / "config/sidemeter",
            {name: (path,) for name, path in folders.items()},
        )
        self.grpc_port, self.http_port = free_port(), free_port()
        self.env = {
            "HOME": str(folder),
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.defpath}",
            "CLAUDE_CONFIG_DIR": str(self.claude.path),
            "XDG_DATA_HOME": str(self.folder / "data"),
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "SSH_CONNECTION": "test",  # so that no alert reaches this machine's desktop
        }
        self.configure()

    @property
    def unprivileged(self):
        """A prefix under which file modes hold, for root too."""
        return ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []

    def with_claude(self, folder):
        """These places, with another Claude Code folder."""
        return self.places._replace(folders={"claude-code": (folder,)})

    def configure(self, text=""):
        self.places.config.mkdir(parents=True, exist_ok=True)
        ports = f"[receiver]\ngrpc_port = {self.grpc_port}\nhttp_port = {self.http_port}\n"
        self.places.config_file.write_text(f"{text}\n{ports}", "utf-8")

    def unpack(self, recording):
        """Returns the recording's OTLP requests and its right answers."""
        with tarfile.open(RECORDINGS / f"{recording}.tar.xz") as archive:
            archive.extractall(self.folder, filter="data")
        bodies = [json.loads(line)["body"] for line in (self.folder / "otlp.jsonl").read_text().splitlines()]
        return bodies, json.loads((self.folder / "expected.json").read_text())

    def run(self, *arguments, typed="", prefix=(), **env):
        command = [*prefix, SIDEMETER, *map(str, arguments)]
        return subprocess.run(command, env=self.env | env, input=typed, capture_output=True, text=True, timeout=120)

    def json(self, *arguments, **env):
        done = self.run(*arguments, "--json", **env)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def agents(self):
        return {row["name"]: row for row in self.json("agents")["agents"]}

    def total(self):
        return self.json("report")["total"]

    @contextmanager
    def serving(self, *arguments, wait=True, log="serve.log", prefix=(), **options):
        with (self.folder / log).open("w") as output:
            options = {"env": self.env, "stdout": output, "stderr": output} | options
            with subprocess.Popen([*prefix, SIDEMETER, "serve", *arguments], **options) as process:
                try:
                    if wait:
                        wait_until(lambda: is_listening(self.http_port) and is_listening(self.grpc_port))
                    yield process
                finally:
                    process.terminate()

    def log(self, name="serve.log"):
        return (self.folder / name).read_text()

    def post(self, body, *arguments, **options):
        return post(self.http_port, body, *arguments, **options)
