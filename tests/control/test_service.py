"""`setup --service`, with stand-ins for the system's service managers."""

import plistlib
import shlex
import shutil
import subprocess
import sys

import pytest

from sidemeter.config import Receiver
from sidemeter.control import service
from sidemeter.monitor import staleness
from tests.home import is_listening, wait_until
from tests.wire import append, reply, write

SYSTEMCTL = """echo "$2" >> ~/asked
case $2 in
  restart) touch ~/active;;
  disable) rm -f ~/active;;
  is-active) test -e ~/active && echo active;;
esac"""
LAUNCHCTL = """echo "$1" >> ~/asked
case $1 in
  bootstrap) test ! -e ~/active && touch ~/active;;
  bootout) rm ~/active;;
  print) test -e ~/active && echo 'state = running';;
esac"""
ODD = 'my "100%h" $HOME \\ café'

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")


@pytest.fixture
def unit(home):
    append(home.folder / "bin/systemctl", "#!/bin/sh", SYSTEMCTL).chmod(0o755)
    return home.folder / "config/systemd/user/sidemeter.service"


def asked(home):
    return [word for word in (home.folder / "asked").read_text().split() if word not in ("is-active", "print")]


@on_linux
def test_it_shows_asks_starts_and_undoes(home, unit):
    shown = home.run("setup", "--service", typed="n\n")
    assert (shown.returncode, "+ ExecStart=" in shown.stdout, unit.exists()) == (1, True, False)
    assert home.run("setup", "--service", "--yes").returncode == 0
    assert (asked(home), home.claude.path.exists()) == (["enable", "restart"], False)
    assert "nothing to change" in home.run("setup", "--service").stdout
    assert "✓ service" in home.run("doctor").stdout
    assert "The service stays" in home.run("setup", "--undo", "--yes").stdout
    (home.folder / "active").unlink()
    assert "installed, but not running" in home.run("doctor").stdout
    assert "is not running. Start it" in home.run("setup", "--service", "--dry-run").stdout
    assert home.run("setup", "--service", "--undo", "--yes").returncode == 0
    assert (asked(home)[-1], unit.exists(), "service  " in home.run("doctor").stdout) == ("disable", False, False)


@on_linux
def test_the_unit_collects_from_the_shells_folders_and_ends_when_the_config_changes(home, unit):
    write(home.places, reply("a"))
    home.run("setup", "--service", "--yes", SIDEMETER_TOKEN="sesame", CODEX_HOME="~/elsewhere")
    settings = [line.partition("=") for line in unit.read_text().splitlines()]
    [command] = (shlex.split(value) for key, _, value in settings if key == "ExecStart")
    env = dict(shlex.split(value)[0].split("=", 1) for key, _, value in settings if key == "Environment")
    assert (env["CODEX_HOME"], "sesame" in unit.read_text()) == (str(home.folder / "elsewhere"), False)
    with subprocess.Popen(command, env=env | {"HOME": str(home.folder)}, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: is_listening(home.http_port))
            assert "not collecting" not in home.run("status").stdout
            home.configure("[guards]\nagent_cost_usd = 0")
            assert "has changed" in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert (process.returncode, env["CLAUDE_CONFIG_DIR"]) == (0, str(home.claude.path))


@on_linux
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_reads_the_unit_as_it_was_meant(home, unit):
    home.run("setup", "--service", "--yes", CODEX_HOME=f"/{ODD}")
    env = home.env | {"XDG_RUNTIME_DIR": str(home.folder)}
    verify = ["systemd-analyze", "--user", "verify", unit]
    done = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert (done.returncode, "sidemeter" in done.stderr) == (0, False)
    dump = subprocess.run(verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True).stdout
    assert f"Environment: CODEX_HOME=/{ODD}\n" in dump


@on_linux
def test_what_cannot_work_is_refused_and_leaves_nothing(home, unit):
    assert "CODEX_HOME holds" in home.run("setup", "--service", "--yes", CODEX_HOME="/a\nExecStartPre=/b").stderr
    assert "needs systemd or launchd" in home.run("setup", "--service", "--yes", PATH="/nowhere").stderr
    config = home.places.config_file.read_text()
    append(home.places.config_file, 'forward = "collector.invalid:4318"')
    assert "needs an OTLP/HTTP endpoint" in home.run("setup", "--service", "--yes").stderr
    assert "needs an OTLP/HTTP endpoint" in home.run("doctor").stdout
    home.places.config_file.write_text(config)
    (home.folder / "bin/systemctl").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1")
    assert ("Failed to connect" in home.run("setup", "--service", "--yes").stderr, unit.exists()) == (True, False)
    append(unit, "[Unit]")
    for undo in ([], ["--undo"]):
        assert "not written by sidemeter" in home.run("setup", "--service", "--yes", *undo).stderr
    assert unit.read_text() == "[Unit]\n"


def test_launchd_gets_a_job_that_is_kept_alive_and_reloaded_when_it_changes(home, monkeypatch):
    append(home.folder / "bin/launchctl", "#!/bin/sh", LAUNCHCTL).chmod(0o755)
    monkeypatch.setenv("PATH", home.env["PATH"])
    launchd = service.Launchd()
    service.install(launchd, Receiver()).apply()
    assert service.install(launchd, Receiver()).lines == []
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"/<{ODD}>")
    service.install(launchd, Receiver()).apply()
    job = plistlib.loads(launchd.file.read_bytes())
    assert (job["KeepAlive"], job["EnvironmentVariables"]["CLAUDE_CONFIG_DIR"]) == (True, f"/<{ODD}>")
    service.remove(launchd).apply()
    assert (asked(home), launchd.file.exists()) == (["bootstrap", "bootout", "bootstrap", "bootout"], False)


async def test_an_upgrade_is_noticed_only_once_it_has_come_to_rest(monkeypatch, tmp_path):
    readings = iter(["old", "old", "gone", "half", "new", "new", "later"])
    monkeypatch.setattr(staleness, "_CHECKED_EVERY_S", 0)
    monkeypatch.setattr(staleness, "stamps", lambda _: next(readings))
    await staleness.until_changed(tmp_path, "old")
    assert list(readings) == ["later"]
