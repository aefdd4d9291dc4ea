import hashlib
import json

import pytest

from sidemeter.units import now
from tests.clients.gemini_wire import SESSION, call, prompt, reply, write
from tests.running import program
from tests.wire import T0, append


def launch(name, status="scheduled", text="Migrate."):
    return call("invoke_agent", status, agent_name=name, prompt=text)


def test_a_message_is_counted_once_in_however_many_lines_and_files(home, books):
    first = reply("a", T0, 9000, 0, call("ls"))
    write(home, prompt("p", T0), first, reply("a", T0, 9000, 0, call("ls", "success")))
    books.read()
    write(home, reply("b", T0 + 9, 9500, 9000), {"$set": {"messages": [first]}}, {"$rewindTo": "p"})
    hashed = home.gemini / "tmp" / hashlib.sha256(b"/home/dev/shop").hexdigest() / "chats/session-x-old.json"
    append(hashed).write_text(json.dumps({"sessionId": "old", "messages": [first, reply("c", T0, 7000)]}, indent=2))
    append(home.gemini / "projects.json", {"projects": {"/home/dev/shop": "shop"}})
    books.read()
    assert [books.total()[key] for key in ("requests", "input_tokens", "output_tokens")] == [3, 16_500, 300]
    assert books.rows("session")["old"]["project"] == "/home/dev/shop"


@pytest.mark.parametrize(("other", "name"), [("Document.", "orders"), ("Migrate.", "agent a1")])
def test_a_running_agent_is_named_by_its_prompt_unless_another_has_the_same(home, books, other, name):
    write(home, prompt("p", T0), reply("a", T0, 9000, 0, launch("orders"), launch("docs", text=other)))
    write(home, prompt("q", T0 + 9, "Migrate."), reply("b", T0 + 99), agent="a1")
    books.read()
    assert books.rows()["a1"]["name"] == name


def test_states_follow_the_process_and_a_stop_says_what_to_do_instead(home):
    def states():
        return [row["state"] for row in home.agents().values()]

    with program("gemini", home.folder):
        at = now()
        write(home, prompt("context", at, "<session_context>"), at=at)
        assert states() == ["waiting"]
        write(home, prompt("p", at), reply("a", at + 1, 9000, 0, launch("orders")))
        write(home, prompt("q", at + 2, "Migrate."), reply("b", at + 3, 9000, 0, call("run_shell_command")), agent="a1")
        assert states() == ["tool", "tool"]
        for name in ("orders", SESSION):
            done = home.run("stop", name, "--yes")
            assert (done.returncode, "press Esc there" in done.stderr) == (1, True)
    assert states() == ["ended", "ended"]


def test_an_agent_that_is_cancelled_while_it_awaits_the_model_does_not_look_alive(home, books):
    write(home, prompt("p", T0), reply("a", T0, 9000, 0, launch("orders")))
    write(home, prompt("q", T0 + 9, "Migrate."), reply("b", T0 + 99), agent="a1")
    books.read()
    cancelled = launch("orders", "cancelled") | {"timestamp": prompt("", T0 + 999)["timestamp"]}
    write(home, reply("a", T0, 9000, 0, cancelled))
    books.read()
    assert not books.snapshot(2).find("a1")[1].alive
