import os

from sidemeter.monitor.presence import claim


def test_a_claim_holds_against_other_monitors_until_it_lapses(books, monkeypatch):
    def claims(pid, job, at):
        monkeypatch.setattr(os, "getpid", lambda: pid)
        return claim(books.writer.database, job, at, hold=10)

    attempts = [(1, "a", 0), (2, "a", 1), (2, "b", 1), (1, "a", 2), (2, "a", 11), (2, "a", 12), (1, "a", 13)]
    assert [claims(*attempt) for attempt in attempts] == [True, False, True, True, False, True, False]
