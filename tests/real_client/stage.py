"""What every rig shares: a client from npm, run in tmux under `sealed`, with the caller's commands around it."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOME = Path("/home/dev")
PORT = 8900
KEY = "placeholder-for-the-local-model"


def install(package: str, folder_name: str) -> Path:
    """The `node_modules` that holds it."""
    folder = Path(tempfile.gettempdir(), "rig-clients", folder_name)
    if not folder.exists():
        subprocess.run(["npm", "install", "--prefix", folder, "--ignore-scripts", "--silent", package], check=True)
    return folder / "node_modules"


def tmux(*words: str) -> str:
    return subprocess.run(["tmux", "-S", HOME / "tmux.sock", *words], capture_output=True, text=True).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def keep_private(folder: Path) -> None:
    """For a folder that ignores TMPDIR, which runs side by side must not share."""
    folder.mkdir(mode=0o700, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "none", folder], check=True)


class Terminal:
    """The client's. It is opened after `--before` has run and `--beside` has started."""

    def __init__(self, options: argparse.Namespace, target: str, command: str) -> None:
        self.target = target
        os.chdir(HOME / "shop")
        if options.before:
            subprocess.run(options.before, shell=True, check=True)
        if options.beside:
            tmux("new", "-d", "-s", "monitor", "-x", "100", "-y", "40", options.beside)
        tmux("new", "-d", "-s", target, "-x", "120", "-y", "40", command)

    def screen(self) -> str:
        return tmux("capture-pane", "-p", "-t", self.target)

    def wait_for(self, what: str, has_happened: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 120
        while not has_happened():
            if time.monotonic() > deadline:
                sys.exit(f"rig: gave up waiting for {what}. The client shows:\n{self.screen()}")
            time.sleep(0.25)

    def type_line(self, line: str) -> None:
        tmux("send-keys", "-t", self.target, line)
        time.sleep(1)  # an Enter that comes at once is taken as part of a paste
        tmux("send-keys", "-t", self.target, "Enter")

    def begin(self, prompt_sign: str, line: str, has_launched: Callable[[], bool]) -> None:
        self.wait_for("the prompt", lambda: prompt_sign in self.screen())
        self.type_line(line)
        self.wait_for("the agents", has_launched)


def command_line(description: str | None, version: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scenario", type=Path)
    parser.add_argument("home", type=Path, help="a new folder; it is /home/dev inside")
    parser.add_argument("--client", default=version, help="the client's version")
    parser.add_argument("--before", help="command to run before the client starts")
    parser.add_argument("--beside", help="command to keep running in the tmux target 'monitor'")
    parser.add_argument("--during", help="command to run once the agents are launched; the rig ends with it")
    parser.add_argument("--binary", type=Path, help=argparse.SUPPRESS)
    return parser


def hold(options: argparse.Namespace) -> int:
    """With no `--during`, a shell inside the sandbox."""
    return subprocess.run(options.during or "bash", shell=True).returncode


def run_sealed(
    options: argparse.Namespace, install_client: Callable[[str], Path], run_inside: Callable[[argparse.Namespace], int]
) -> int:
    """The rig installs its client while it has a network, then starts itself again without one."""
    if options.binary:
        (HOME / "shop").mkdir(exist_ok=True)
        return run_inside(options)
    again = [sys.executable, Path(sys.argv[0]).resolve(), *sys.argv[1:], "--binary", install_client(options.client)]
    return subprocess.run([HERE / "sealed", options.home, *again]).returncode
