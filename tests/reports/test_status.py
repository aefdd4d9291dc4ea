import json

from sidemeter.units import now
from tests.home import wait_until
from tests.wire import SESSION, reply, usage, write


def test_it_catches_up_and_is_one_line(home):
    assert home.run("status").stdout == "$0.00 today · not collecting\n"
    write(home.places, *(reply(str(n), n / 1000, usage(0, 0, write=200_000), base=now()) for n in (0, 1)))
    assert home.run("status").stdout == "~$2.00 today · cache 0% · ▲1 +$0.96 · not collecting\n"


def test_it_knows_whether_a_monitor_runs_even_after_a_crash(home):
    with home.serving() as monitor:
        wait_until(lambda: home.run("status").stdout == "$0.00 today\n")
        monitor.kill()
        wait_until(lambda: home.json("status")["collecting"] is False)


def test_one_session_by_its_name_or_from_a_status_lines_input(home):
    write(home.places, reply("a", 0, usage(0, 0, write=200_000), base=now()))
    write(home.places, reply("old", 0, usage(0, 100_000), sessionId="long-ago"), session="long-ago")
    piped = home.run("status", "--session", "-", typed=json.dumps({"session_id": SESSION, "model": {}})).stdout
    assert piped.startswith("~$1.00 session · cache 0% · cold at ")
    found = home.json("status", "--session", "long")
    assert (found["session"], found["cost_usd"], found["today_usd"], found["cold_at"]) == ("long-ago", 2, 1, None)
    assert home.run("status", "--session", "-", typed='{"session_id": "new"}').stdout.startswith("$0.00 session")
    assert "needs a status line's JSON" in home.run("status", "--session", "-", typed="{}").stderr
    assert "matches no session" in home.run("status", "--session", "nothing").stderr
