import asyncio
import json
import os
import shutil
import sys
from datetime import datetime

import pytest

from sidemeter.errors import StoreError
from sidemeter.events import Label, Request
from sidemeter.ingest.bus import Bus
from sidemeter.monitor import collector, sessions
from sidemeter.store.sums import Query
from sidemeter.store.writer import Writer
from sidemeter.units import DAY, HOUR, MINUTE, millis, now
from tests.clients.claude_code.test_debug_log import RUN
from tests.home import is_listening, wait_until
from tests.running import register
from tests.staging import until
from tests.wire import SESSION, append, logs, record, reply, usage, write


def counts(monitor, requests):
    return until(lambda: monitor.latest.recent.requests == requests)


async def test_folders_that_come_later_or_are_made_again_are_followed(home, start):
    monitor = await start()
    for number in (1, 2, 3, 4):
        write(home.places, reply(f"{number}", base=now()), agent=f"a{number}")
        await counts(monitor, number)
        if number == 2:  # made again at once, so that it was never seen to be missing
            shutil.rmtree(home.claude.path)
            (home.claude.path / "projects").mkdir(parents=True)
            await asyncio.sleep(0.3)
    assert ("transcripts", "live") in monitor.latest.health
    assert ("telemetry", "off") in monitor.latest.health


async def test_a_named_debug_file_is_followed_before_it_exists(home, start):
    monitor = await start(debug_files=[str(home.folder / "later/my.log")])
    append(home.folder / "later/my.log").write_bytes(RUN)
    await until(lambda: ("debug log", "live") in monitor.latest.health)
    assert len(list(monitor.collector.reader.requests.of("a1"))) == 1


async def test_a_running_clients_debug_file_is_found(home, start):
    client = await asyncio.create_subprocess_exec(sys.executable, "-c", "input()", "--debug-file=c.log", stdin=-1)
    try:
        register(home, client.pid)
        (home.folder / "c.log").write_bytes(RUN)
        monitor = await start()
        assert await until(lambda: list(monitor.collector.reader.requests.of("a1")))
    finally:
        await client.communicate(b"\n")


async def test_history_loads_in_another_process_behind_the_live_agents(home, start, monkeypatch):
    monkeypatch.setattr(collector, "_HISTORY_READ_HERE", 0)
    old = write(home.places, *(reply(str(n), n, usage(write=200_000)) for n in range(9)), session="old")
    os.utime(old, (1, 1))
    write(home.places, reply("live", base=now()), agent="a1")
    monitor = await start()
    assert (monitor.latest.recent.requests, len(monitor.collector.reader.misses(Query())), monitor.told) == (1, 8, [])


async def test_a_second_monitor_shows_the_same_and_takes_over_the_ports(home, start):
    with home.serving() as first:
        second = await start(receiver=True)
        assert (set(second.collector.ports.values()), second.latest.problems) == ({0}, ())
        await asyncio.to_thread(home.post, logs(record("a")))
        await counts(second, 1)
        first.terminate()
        await until(lambda: all(second.collector.ports.values()) and is_listening(home.http_port))
    await asyncio.to_thread(home.post, logs(record("b")))
    await counts(second, 2)


async def test_a_source_that_fails_is_shown_and_restarted_while_the_rest_carry_on(home, start, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sessions.Sessions, "changes", lambda *_: {}["a prompt"])
        monitor = await start()
        await until(lambda: monitor.latest.problems == ("sessions failed (KeyError); trying again",))
        write(home.places, reply("a", base=now()))
        await counts(monitor, 1)
    register(home, os.getpid())
    await until(lambda: monitor.latest.find("s1") and not monitor.latest.problems)


async def test_sleep_midnight_and_a_clock_set_back(home, start):
    clock = [millis(datetime(2026, 11, 30, 23, 58))]
    write(home.places, reply("a", base=clock[0] - 2 * MINUTE))
    monitor = await start(lambda: clock[0])
    for jump, today, recent in (
        (0, 1, 1),
        (3 * MINUTE, 0, 1),
        (9 * HOUR, 0, 0),
        (-9 * HOUR - 3 * MINUTE, 1, 1),
        (-2 * DAY, 0, 0),
    ):
        clock[0] += jump
        snapshot = monitor.snapshot()
        assert (snapshot.today.requests, snapshot.recent.requests, snapshot.problems) == (today, recent, ())


@pytest.mark.parametrize(
    ("zone", "utc", "today"), [("Asia/Tokyo", "2026-11-30T15:30Z", 1), ("America/New_York", "2026-11-02T04:45Z", 25)]
)
async def test_today_is_the_local_day_even_when_it_has_25_hours(home, start, set_zone, zone, utc, today):
    set_zone(zone)
    at = millis(datetime.fromisoformat(utc))
    write(home.places, *(reply(str(hours), base=at - hours * HOUR) for hours in range(30)))
    assert (await start(lambda: at)).snapshot().today.requests == today


async def test_an_episode_alerts_each_monitor_once_and_runs_the_command_once(home, start):
    heard = home.folder / "heard"
    script = f"import sys; open({str(heard)!r}, 'a').write(sys.stdin.read())"
    home.configure(f"[alerts]\ncommand = {json.dumps([sys.executable, '-c', script])}")
    monitors = [await start(), await start()]
    task = "$(touch pwned); `id`"
    write(
        home.places, *(reply(str(n), n / 100, usage(write=200_000), base=now()) for n in (0, 1)), agent="a1", task=task
    )
    await until(lambda: heard.exists() and all(monitor.told for monitor in monitors))
    await asyncio.sleep(1.5)
    assert [[alert.kind for alert in monitor.told] for monitor in monitors] == [["miss"], ["miss"]]
    alert = json.loads(heard.read_text())
    assert (alert["kind"], alert["key"], alert["cost_usd"], task in alert["message"]) == ("miss", "a1", 0.96, True)


async def test_a_command_that_cannot_run_is_named(home, start):
    home.configure('[alerts]\ncommand = ["no-such-program"]\nsession_budget_usd = 0.001')
    monitor = await start()
    write(home.places, reply("a", base=now()))
    assert "cannot run no-such-program" in (await until(lambda: monitor.latest.problems))[0]


async def test_a_change_to_the_config_is_pointed_out(home, start):
    monitor = await start()
    await until(lambda: monitor.latest)
    home.configure("[guards]\nagent_cost_usd = 9")
    assert await until(lambda: monitor.latest.problems) == ("the config has changed; restart to apply it",)


def test_serve_raises_alerts(home):
    with home.serving():
        home.post(logs(*(record(str(n), now() + n, cache_creation_tokens=200_000) for n in (0, 1))))
        assert wait_until(lambda: "▲ +$0.96 " in home.log())


async def test_the_bus_slows_its_senders_and_drops_nothing():
    bus, stored, gate = Bus(), [], asyncio.Event()

    async def consume(events):
        await gate.wait()
        stored.extend(events)

    delivery = asyncio.create_task(bus.deliver(consume))
    senders = [asyncio.create_task(bus.publish([Label(str(n))])) for n in range(500)]
    await asyncio.sleep(0.05)
    assert not any(sender.done() for sender in senders)
    gate.set()
    await asyncio.gather(*senders)
    delivery.cancel()
    assert sorted(int(label.thread) for label in stored) == list(range(500))


async def test_a_failed_history_load_is_tried_again(home, start, monkeypatch):
    os.utime(write(home.places, reply("old")), (1, 1))
    real, failures = Writer.write, [StoreError("the disk is full")]

    def write_or_fail(writer, events):
        if failures and any(isinstance(event, Request) for event in events):
            raise failures.pop()
        return real(writer, events)

    monkeypatch.setattr(Writer, "write", write_or_fail)
    assert list((await start()).collector.reader.requests.of(SESSION))
    assert not failures


async def test_a_plugin_report_that_another_process_read_first_still_counts(home, books, start):
    home.claude.mailbox.reports.mkdir(parents=True)
    register(home, os.getpid())
    monitor = await start()
    await asyncio.sleep(0.3)
    append(home.claude.mailbox.reports / "s1.json", {"session": "s1", "run": "r", "at": now()})
    books.read()
    await until(lambda: ("plugin", "live") in monitor.latest.health)
