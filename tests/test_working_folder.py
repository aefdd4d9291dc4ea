"""sidemeter is run in anyone's project, and runs nothing from there."""

import os
import subprocess
import sys

from sidemeter.clients.programs import find_program
from tests.wire import append, reply, write

SPAWNING = """
from sidemeter import cli
from sidemeter.ingest import catch_up, workers
workers._START_METHOD, catch_up._SMALLEST_JOB = "spawn", 1
raise SystemExit(cli.main(["report"]))
"""


def test_no_child_process_imports_from_the_working_folder(home):
    for session in "abcd":
        write(home.places, reply(session), session=session)
    project = append(home.folder / "project/signal.py", "open('ran', 'w')").parent
    append(home.folder / "tools/main.py", 'if __name__ == "__main__":', *(f" {line}" for line in SPAWNING.splitlines()))
    done = subprocess.run([sys.executable, home.folder / "tools/main.py"], cwd=project, env=home.env, timeout=60)
    assert (done.returncode, os.listdir(project), home.total()["requests"]) == (0, ["signal.py"], 4)


def test_no_program_is_taken_from_the_working_folder(tmp_path, monkeypatch):
    for folder in ("project", "bin"):
        append(tmp_path / folder / "claude", "#!/bin/sh").chmod(0o755)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", str(tmp_path / "bin")]))
    assert find_program("claude") == str(tmp_path / "bin/claude")
