"""What only a real terminal shows: the bytes that reach it."""

import re
import sys

from sidemeter.units import now
from tests.home import SIDEMETER, is_listening, wait_until
from tests.terminal import Terminal
from tests.wire import logs, record, reply, write


def test_an_alert_rings_and_notifies_through_tmux(home):
    with Terminal([SIDEMETER], home.env | {"TMUX": "yes"}) as screen:
        wait_until(lambda: is_listening(home.http_port))
        home.post(logs(*(record(str(n), now() + n, cache_creation_tokens=200_000) for n in (0, 1))))
        screen.wait_for("\a\x1bPtmux;\x1b\x1b]9;sidemeter: +$0.96 ")
        screen.quit()
        assert screen.process.returncode == 0


def test_no_color(home):
    write(home.places, reply("a", base=now()), agent="a1", task="Plain")
    with Terminal([SIDEMETER], home.env | {"NO_COLOR": "1"}) as screen:
        screen.wait_for("Plain")
        codes = {code for found in re.findall(rb"\x1b\[([\d;]*)m", screen.output) for code in found.split(b";")}
    assert codes <= {b"", b"0", b"1", b"2", b"39", b"49"}


def test_the_demo_touches_nothing_of_the_users(home):
    before = set(home.folder.rglob("*"))
    with Terminal([SIDEMETER, "demo"], home.env | {"TMPDIR": str(home.folder)}) as screen:
        screen.wait_for("missed the cache")
        assert not is_listening(home.http_port)
        screen.quit()
    assert set(home.folder.rglob("*")) == before


def test_a_crash_shows_no_values(home):
    script = """
from sidemeter import cli
from sidemeter.ui.app import SidemeterApp
def fail(app):
    prompt = "sword" + "fish"
    raise KeyError(prompt)
SidemeterApp.action_pause = fail
raise SystemExit(cli.main([]))
"""
    with Terminal([sys.executable, "-c", script], home.env) as screen:
        screen.wait_for("today")
        screen.type("p")
        screen.wait_for("unexpected KeyError")
        assert (screen.process.wait(20), b"swordfish" in screen.output) == (1, False)
