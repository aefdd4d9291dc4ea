"""What only a real terminal shows: the bytes that reach it."""

import os
import random
import re
import signal
import sys
import time

import pytest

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
    assert codes <= {b"", b"0", b"1", b"2", b"4", b"39", b"49"}


def test_the_demo_touches_nothing_of_the_users(home):
    before = set(home.folder.rglob("*"))
    with Terminal([SIDEMETER, "demo"], home.env | {"TMPDIR": str(home.folder)}) as screen:
        screen.wait_for("tools changed")
        assert not is_listening(home.http_port)
        screen.quit()
    assert set(home.folder.rglob("*")) == before


def test_a_crash_of_the_screen_shows_no_values_and_stops_no_collecting(home):
    script = """
from sidemeter import cli
from sidemeter.ui.screens.main import MainScreen
def fail(screen):
    prompt = "sword" + "fish"
    raise KeyError(prompt)
MainScreen.action_pause = fail
raise SystemExit(cli.main([]))
"""
    with Terminal([sys.executable, "-c", script], home.env) as screen:
        wait_until(lambda: is_listening(home.http_port))
        screen.wait_for("today")
        screen.type("p")
        screen.wait_for("the screen failed on KeyError")
        assert home.post(logs(record("a", cost_usd=7.77)))[0] == 200
        screen.wait_for("$7.77")
        screen.quit()
        assert (screen.process.returncode, b"swordfish" in screen.output) == (0, False)


@pytest.mark.parametrize("burst", [b"/\r\r", b":\x1b[6~\x1b", b":\r\r\r\x1b", b"caf\xe9", b"/abc\r?\x1b"])
def test_a_burst_that_once_crashed_it(home, burst):
    with Terminal([SIDEMETER], home.env) as screen:
        screen.wait_for("today")
        screen.type(burst)
        assert_still_answers(screen)


def assert_still_answers(screen):
    """It has not been started again, and takes keys."""
    for _ in range(100):
        screen.type("\x1b")
        time.sleep(0.15)
        screen.type("6")
        time.sleep(0.15)
        if b"Sources now" in screen.output:
            break
    screen.wait_for("Sources now")
    assert re.findall(rb"(?:failed on|cannot be drawn).{60}", screen.output) == []
    assert screen.output.count(b"\x1b[?1049h") == 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("BURSTS", 3))))
def test_bursts_of_keys_clicks_and_resizes(home, seed):
    chance = random.Random(seed)
    keys = [*"xXbsrpzlyn?/:[]12345 \t\r\r\rjkéあ", "\x1b[Z", "\x1b[5~", "\x1b[6~", "\x1b[H", "\x1b[F"]
    keys += [f"\x1b[{arrow}" for arrow in "ABBBCD"] + ["\x1b[27u"] * 4
    with Terminal([SIDEMETER, "demo"], home.env | {"TMPDIR": str(home.folder)}) as screen:
        screen.wait_for("Refactor")
        for _ in range(40):
            x, y, button = chance.randrange(1, 80), chance.randrange(1, 24), chance.choice((0, 0, 64, 65))
            click = f"\x1b[<{button};{x};{y}M\x1b[<{button};{x};{y}m"
            screen.type("".join(chance.choices([*keys, click, click, click], k=chance.randrange(1, 8))))
            if chance.random() < 0.2:
                screen.resize(chance.choice([(2, 1), (9, 5), (44, 16), (55, 45), (80, 24), (200, 50)]))
            time.sleep(chance.choice((0, 0.02, 0.15)))
        screen.resize((100, 40))
        assert_still_answers(screen)


def test_sigterm_restores_the_terminal(home):
    with Terminal([SIDEMETER], home.env) as screen:
        screen.wait_for("today")
        screen.process.terminate()
        screen.wait_for("\x1b[?1049l")
        assert screen.process.wait(20) == 0


def test_it_ends_when_its_terminal_closes_with_no_signal(home):
    with Terminal([SIDEMETER], home.env, is_controlling=False) as screen:
        wait_until(lambda: is_listening(home.http_port))
        screen.close()
        screen.process.wait(20)
        assert not is_listening(home.http_port)


def test_being_continued_leaves_no_second_reader_of_the_terminal(home):
    with Terminal([SIDEMETER], home.env) as screen:
        wait_until(lambda: is_listening(home.http_port) and is_listening(home.grpc_port))
        threads = screen.process.num_threads()
        for _ in range(5):
            screen.process.send_signal(signal.SIGCONT)
            screen.time_until("Alerts and stops", lambda: screen.type("16"))
        assert screen.process.num_threads() < threads + 5
        screen.close()
        assert screen.process.wait(20) is not None


def test_keys_typed_ahead_act_in_their_order(home):
    with Terminal([SIDEMETER, "demo"], home.env | {"TMPDIR": str(home.folder)}) as screen:
        screen.wait_for("Profile the ranker")
        screen.type("/ranker\rxx")
        screen.wait_for("■ Stopped Profile the ranker")
