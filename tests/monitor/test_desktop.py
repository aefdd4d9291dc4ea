"""Each alert reaches the desktop once."""

import sys
import time

import pytest

from sidemeter.monitor import desktop
from sidemeter.units import now
from tests.home import SIDEMETER, wait_until
from tests.terminal import Terminal
from tests.wire import append, reply, usage, write

AT_A_DESKTOP = {"SSH_CONNECTION": "", "DISPLAY": ":9"}


@pytest.fixture
def shown(home):
    """What the system's notifier has been asked to show."""
    for program in ("notify-send", "osascript"):
        append(home.folder / "bin" / program, "#!/bin/sh", 'for last; do :; done; echo "$last" >> ~/shown').chmod(0o755)
    path = append(home.folder / "shown")
    return lambda: path.read_text().splitlines()


def miss(home):
    replies = (reply(str(n), n / 100, usage(write=200_000), base=now()) for n in (0, 1))
    write(home.places, *replies, agent="a1", task="Mend it")


@pytest.mark.parametrize(
    ("env", "has_terminal", "route"),
    [
        ({"TERM_PROGRAM": "iTerm.app"}, True, "terminal"),
        ({"TERM_PROGRAM": "iTerm.app"}, False, "system"),
        ({"TERM": "xterm-kitty", "TMUX": "yes"}, True, "system"),
        ({"TERM_PROGRAM": "Apple_Terminal"}, True, "system"),
        ({"SSH_CONNECTION": "far"}, True, "unknown terminal"),
        ({"SSH_CONNECTION": "far"}, False, "none"),
    ],
)
def test_the_route(home, shown, monkeypatch, env, has_terminal, route):
    for name, value in ({"TERM_PROGRAM": ""} | home.env | AT_A_DESKTOP | env).items():
        monkeypatch.setenv(name, value)
    assert desktop.route_here(has_terminal) == route


@pytest.mark.parametrize(("program", "by_terminal"), [("Apple_Terminal", False), ("iTerm.app", True)])
def test_a_screen_beside_serve_shows_the_alert_and_the_desktop_gets_it_once(home, shown, program, by_terminal):
    env = home.env | AT_A_DESKTOP
    with home.serving(env=env), Terminal([SIDEMETER], env | {"TERM_PROGRAM": program}) as screen:
        screen.wait_for("today")
        time.sleep(1)
        miss(home)
        screen.wait_for("\a")
        wait_until(lambda: "▲ +$0.96" in home.log())
        time.sleep(1.5)
        assert (len(shown()), b"]9;" in screen.output) == (0 if by_terminal else 1, by_terminal)


@pytest.mark.parametrize(("second", "notified"), [({"TERM_PROGRAM": "iTerm.app"}, 0), ({"SSH_CONNECTION": "far"}, 1)])
def test_one_of_two_known_terminals_notifies_and_one_over_ssh_silences_nothing(home, shown, second, notified):
    env = home.env | AT_A_DESKTOP
    first = env if notified else env | second
    with Terminal([SIDEMETER], first) as one, Terminal([SIDEMETER], env | second) as other:
        for screen in (one, other):
            screen.wait_for("today")
        time.sleep(1)
        miss(home)
        for screen in (one, other):
            screen.wait_for("\a")
        time.sleep(1.5)
        assert (len(shown()), (one.output + other.output).count(b"]9;")) == (notified, 1)


@pytest.mark.parametrize("notify", [True, False])
def test_serve_alone_uses_the_notifier_unless_it_is_off(home, shown, notify):
    home.configure(f"[alerts]\nnotify = {str(notify).lower()}")
    with home.serving(env=home.env | AT_A_DESKTOP):
        miss(home)
        wait_until(lambda: "▲ +$0.96" in home.log() and (shown() or not notify))
        time.sleep(0.5)
    assert [line.startswith("+$0.96 Mend it") for line in shown()] == [True] * notify


def test_a_task_name_stays_text(monkeypatch):
    message = '-e <a href="x">\\n" & do shell script'
    monkeypatch.setattr(sys, "platform", "linux")
    assert desktop.notifier_command(message)[-3:] == [
        "--",
        "sidemeter",
        '-e &lt;a href="x"&gt;\\\\n" &amp; do shell script',
    ]
    monkeypatch.setattr(sys, "platform", "darwin")
    assert desktop.notifier_command(message)[-2:] == ["--", message]
