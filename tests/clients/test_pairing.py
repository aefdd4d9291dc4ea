from sidemeter.clients.processes import Candidate, Found, Pairing
from sidemeter.units import MINUTE

FIRST, SECOND = (Found(name, started, (), "/shop") for name, started in (("first", 0), ("second", 10 * MINUTE)))


def session(name, created, written=0, **more):
    return Candidate(name, "/shop", created * MINUTE, max(created, written) * MINUTE, **more)


def test_a_lone_process_has_its_latest_session_and_any_that_is_busy():
    sessions = [session("left", 1), session("busy", 2, is_busy=True), session("latest", 3), session("before", -5)]
    elsewhere = session("elsewhere", 4)._replace(folder="/blog")
    assert Pairing().pair([*sessions, elsewhere], [FIRST]).keys() == {"busy", "latest"}


def test_a_new_session_in_one_of_two_terminals_ends_neither_terminals():
    sessions = [session("first's", 1), session("second's", 11), session("first's next", 12)]
    assert Pairing().pair(sessions, [FIRST, SECOND]).keys() >= {"second's", "first's next"}


def test_a_session_whose_process_was_seen_to_end_passes_to_no_other_unless_it_is_written(monkeypatch):
    monkeypatch.setattr("sidemeter.clients.processes.is_running", lambda name: name == "first")
    pairing, sessions = Pairing(), [session("idle", 1), session("crashed", 11, is_busy=True)]
    assert pairing.pair(sessions, [FIRST, SECOND]) == {"idle": FIRST, "crashed": SECOND}
    assert pairing.pair(sessions, [FIRST]) == pairing.pair(sessions, [FIRST]) == {"idle": FIRST}
    assert pairing.pair([sessions[0], session("crashed", 11, written=20)], [FIRST]) == {"crashed": FIRST}
