"""A rig run, driven from outside its sandbox through tmux."""

import itertools
import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.home import wait_until

HERE = Path(__file__).parent
PROGRAMS = str(Path(sys.executable).parent)
OLDEST, NEWEST = "2.1.309", "2.1.358"
ONLY_SETUP = ("--otlp", "none", "--no-debug", "--before", "sidemeter setup --yes", "--beside", "sidemeter")


def with_config(text):
    """`ONLY_SETUP`, and a config."""
    write = f"mkdir -p ~/.config/sidemeter; echo {shlex.quote(text)} >~/.config/sidemeter/config.toml"
    return (*ONLY_SETUP, "--before", f"sidemeter setup --yes; {write}")


class Rig:
    def __init__(self, home):
        self.home, self._numbers = home, itertools.count()

    def tmux(self, *words):
        env = {"PATH": f"{PROGRAMS}:/home/dev/bin:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}  # tmux passes it on
        # -N, so that a server which has ended is never started again outside the sandbox.
        command = ["tmux", "-N", "-S", self.home / "tmux.sock", *words]
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout

    def screen(self, target="monitor"):
        return self.tmux("capture-pane", "-p", "-t", target)

    def row(self, name):
        tree = self.screen().partition("─ Agents ─")[2].partition("╰")[0]
        return next((line for line in tree.splitlines() if name in line), "")

    def sees(self, text, timeout=30, target="monitor"):
        try:
            wait_until(lambda: text in self.screen(target), timeout)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.screen(target)}") from None

    def press(self, *keys, target="monitor"):
        for key in keys:
            self.tmux("send-keys", "-t", target, key)
            time.sleep(0.3)

    def select(self, name):
        self.press("Escape", "/", name, "Enter")

    def open_log(self):
        """Wide enough for whole entries."""
        self.tmux("resize-window", "-t", "monitor", "-x", "260")
        self.press("6")

    def say(self, line, target="claude"):
        self.press(line, target=target)
        time.sleep(0.7)
        self.tmux("send-keys", "-t", target, "Enter")

    def run(self, command):
        """The exit status and output of a shell command inside."""
        name = f"job{next(self._numbers)}"
        self.tmux("new", "-d", f"({command}) >~/{name}.out 2>&1; echo $? >~/{name}.status")
        status = self.home / f"{name}.status"
        wait_until(lambda: status.exists() and status.read_text(), 60)
        return int(status.read_text()), (self.home / f"{name}.out").read_text()

    def report(self, by):
        return json.loads(self.run(f"sidemeter report --by {by} --json")[1])

    def agents(self):
        """The live tree, by name."""
        return {row["name"]: row for row in json.loads(self.run("sidemeter agents --json")[1])["agents"]}

    def shows(self, states, timeout=30):
        """Wait until each named row is in one of its states."""
        found = {}

        def all_match():
            found.update({name: row["state"] for name, row in self.agents().items()})
            return all(found.get(name) in wanted.split() for name, wanted in states.items())

        try:
            wait_until(all_match, timeout)
        except AssertionError:
            raise AssertionError(f"{found} is not {states}:\n{self.screen()}") from None

    def running(self):
        return {name for name, row in self.agents().items() if row["running"]}

    def parents(self):
        """Of each agent, by name."""
        rows = self.agents()
        names = {row["key"]: name for name, row in rows.items()}
        return {name: names[row["parent"]] for name, row in rows.items() if row["parent"]}

    def assert_healthy(self):
        status, output = self.run("sidemeter doctor")
        assert status == 0, output

    def last_requests(self):
        return {request["agent"]: request["at"] for request in self.truth()}

    def stop_from_screen(self, name):
        """Returns when it was confirmed."""
        self.select(name)
        self.press("x")
        self.sees("y stop")
        began = time.time()
        self.tmux("send-keys", "-t", "monitor", "x")
        self.sees("■ Stopped ")
        confirmed = time.time()
        print(f"{name}, from the screen: confirmed in {confirmed - began:.2f} s")
        self.press("Escape")
        wait_until(lambda: "■ Stopped " not in self.screen())
        return confirmed

    def stop_from_shell(self, name):
        began = time.time()
        status, output = self.run(f"sidemeter stop '{name}' --yes")
        assert (status, "Stopped " in output) == (0, True), output
        print(f"{name}, from the shell: confirmed in {time.time() - began:.2f} s")
        return time.time()

    def truth(self):
        return [json.loads(line) for line in (self.home / "truth.jsonl").read_text().splitlines()]

    def assert_stops_hold(self, stopped_at):
        """None of these asks the model again, while the bystander carries on."""
        last_stop = max(stopped_at.values())
        wait_until(lambda: self.last_requests()["bystander"] > last_stop + 5)
        last = self.last_requests()
        assert {agent for agent, at in stopped_at.items() if last[agent] > at} == set()

    def runs(self, command):
        """Whether any process inside has exactly this command line."""
        return self.run(f"pgrep -fx {shlex.quote(command)}")[0] == 0

    def crash(self, target):
        """Kill the process group of a terminal. The id is the sandbox's own, so it is used inside."""
        pid = int(self.tmux("display-message", "-p", "-t", target, "#{pane_pid}"))
        assert self.run(f"kill -9 -- -{pid}")[0] == 0

    def settles(self, read, wanted, timeout=30):
        """Wait until `read()` gives what is wanted, or show how it differs."""
        deadline = time.monotonic() + timeout
        while (found := read()) != wanted and time.monotonic() < deadline:
            time.sleep(0.5)
        assert found == wanted, f"{found} is not {wanted}"

    def claudes_totals(self):
        """The last total that each transcript records."""
        lines = (
            (path.stem, json.loads(line))
            for path in self.home.glob(".claude/projects/*/*.jsonl")
            for line in path.open()
        )
        return {session: line["totalCostUSD"] for session, line in lines if line["type"] == "cost-state"}


def rig(home, scenario, version, *options):
    """Claude Code. `scenario` is the name of one, or a path."""
    return _running("rig.py", home, scenario, "--client", version, *options)


def rig_of(client, home, scenario):
    """Codex, OpenCode or Gemini CLI, after its setup and beside `sidemeter serve`."""
    options = ("--before", f"sidemeter setup {client} --yes", "--beside", "sidemeter serve")
    return _running(f"{client}_rig.py", home, scenario, *options)


@contextmanager
def _running(program, home, scenario, *options):
    script = scenario if isinstance(scenario, Path) else HERE / f"scenarios/{scenario}.json"
    hold = "touch ~/ready; while [ ! -e ~/done ]; do sleep 0.2; done"
    command = [sys.executable, HERE / program, script, home]
    env = os.environ | {"SEALED_PATH": PROGRAMS}
    with subprocess.Popen([*command, *options, "--during", hold], env=env) as process:
        try:
            wait_until(lambda: (home / "ready").exists() or process.poll() is not None, 300)
            assert process.poll() is None, "the rig did not start"
            yield Rig(home)
        finally:
            (home / "done").touch()
