"""Running clients, as far as sidemeter can tell: processes with the right names and files, and the real plugin."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from sidemeter.units import now
from tests.home import wait_until
from tests.wire import SESSION, append

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="the plugin is JavaScript")

_RUNS_COMMANDS = """
import json, subprocess, sys
for line in sys.stdin:
    script, output = json.loads(line)
    subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=open(output, "w"))
"""


def register(home, pid, **fields):
    path = append(home.claude.path / f"sessions/{pid}.json")
    path.write_text(json.dumps({"pid": pid, "sessionId": "s1", "cwd": str(home.folder), "startedAt": now()} | fields))
    return path


class Process(subprocess.Popen):
    def run(self, command, output):
        """Start a command as Claude Code does."""
        quoted = command.replace("'", "'\"'\"'")
        self.stdin.write(json.dumps([f"true && eval '{quoted}' < /dev/null && pwd -P", str(output)]) + "\n")
        self.stdin.flush()


@contextmanager
def client(home, *arguments, **fields):
    """By default it has no start time, so that its transcripts can be older than it is."""
    command = [sys.executable, "-c", _RUNS_COMMANDS, *arguments]
    with Process(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as process:
        handle = psutil.Process(process.pid)
        register(home, process.pid, **({"sessionId": SESSION, "startedAt": 0} | fields))
        try:
            yield process
        finally:
            for each in (*handle.children(recursive=True), handle) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    each.kill()


@contextmanager
def plugin(home, mode="", **fleet):
    """Yields a list that, on leaving, holds the ids that Claude Code was asked to stop."""
    host = Path(__file__).with_name("plugin_host.mjs")
    command = ["node", host, home.claude.plugin, SESSION, json.dumps(fleet), mode]
    stopped = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until((home.claude.mailbox.reports / f"{SESSION}.json").exists, 10)
            yield stopped
        finally:
            process.terminate()
        output, errors = process.communicate()
    assert errors == ""
    stopped += output.split()


def live_rows(home):
    return {row["key"]: row for row in home.json("agents")["agents"]}


_HOLDS_FILES = (
    "import sys; held = [open(path, 'a') for path in sys.stdin.readline().split()]; print(flush=True); input()"
)


@contextmanager
def program(name, folder, *arguments, holding=()):
    """A process of that name in a folder, with some files open."""
    command = [name, "-c", _HOLDS_FILES, *arguments]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {"PYTHONHOME": sys.base_prefix}}
    with subprocess.Popen(
        command, executable=os.path.realpath(sys.executable), cwd=folder, text=True, **streams
    ) as process:
        try:
            print(*holding, file=process.stdin, flush=True)
            process.stdout.readline()
            yield process
        finally:
            process.kill()
