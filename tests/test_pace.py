from sidemeter import pace


def test_a_burst_passes_then_a_steady_stream_waits_until_it_slows(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pace.time, "monotonic", lambda: now[0])
    bucket = pace.Pace(a_second=2, burst=3)

    def take_after(seconds):
        now[0] += seconds
        return bucket.take()

    assert [take_after(0) for _ in range(4)] == [True, True, True, False]
    assert [take_after(0.25) for _ in range(9)] == [False] * 9
    assert bucket.delay() == 0.5
    assert [take_after(0.5) for _ in range(3)] == [True] * 3
