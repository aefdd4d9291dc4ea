import shutil

import pytest
from cramjam import zstd

from sidemeter.events import Command, Commands
from sidemeter.ingest.values import command_checksum
from sidemeter.running import Instance, Instances
from sidemeter.store.sums import Query
from sidemeter.units import MINUTE, now
from tests.clients.codex_wire import Rollout, completed, counts, uuid
from tests.running import program
from tests.wire import T0, append

OLD = {"version": "0.90.0"}


def requests(books):
    books.read()
    return [(each.prompt, each.kind) for each in books.reader.requests.select("true ORDER BY at")]


@pytest.mark.parametrize(
    ("tier", "prompt", "cost"),
    [("default", 100_000, 0.201), ("priority", 100_000, 0.402), ("fast", 100_000, 0.402), (None, 300_000, 1.2015)],
)
def test_service_tiers_and_long_contexts_have_their_prices(home, books, tier, prompt, cost):
    rollout = Rollout(home, now() - MINUTE).turn()
    rollout.event("thread_settings_applied", thread_settings={"service_tier": tier}).request(prompt)
    books.read()
    assert books.total()["cost_usd"] == cost


def test_an_archived_or_compressed_copy_is_counted_once(home, books):
    path = Rollout(home).turn().request(9000).request(9500, 9000).path
    archived = append(home.codex / "archived_sessions" / path.name)
    shutil.copy(path, archived)
    assert len(requests(books)) == 2
    other = Rollout(home, T0 + MINUTE).turn().request(7000).path
    other.with_suffix(".jsonl.zst").write_bytes(bytes(zstd.compress(other.read_bytes())))
    other.unlink()
    assert [prompt for prompt, _ in requests(books)] == [9000, 9500, 7000]


def test_a_file_that_cannot_be_decompressed_is_named_and_the_rest_are_counted(home):
    path = Rollout(home).turn().request(9000).path.with_name("rollout-cut.jsonl.zst")
    path.write_bytes(bytes(zstd.compress(b"{}\n" * 999))[:-9])
    assert f"cannot read {path}: it is not whole zstd" in home.run("report").stderr
    assert home.total()["requests"] == 1


def test_unknown_lines_and_fields_are_passed_over(home, books):
    Rollout(home, novelty=[1]).line("novelty", usage="none", id=5).event("novelty", info=3).turn().request(
        9000, more={}
    )
    assert (requests(books), books.reader.skipped_lines()) == ([(9000, "main")], 0)


def test_a_compaction_is_known_by_the_line_after_it_even_in_a_later_read(home, books):
    rollout = Rollout(home).turn().request(90_000).request(91_000, 90_000)
    books.read()
    rollout.line("compacted", latest_token_usage_record={"usage": counts(91_000)}).request(60_000)
    assert requests(books) == [(90_000, "main"), (91_000, "compaction"), (60_000, "main")]
    assert books.causes() == []


def test_running_totals_that_repeat_reset_or_lack_the_last_request(home, books):
    rollout = Rollout(home, **OLD).turn().event("token_count", info=None)
    rollout.totals(counts(9000), counts(9000)).totals(counts(9000), counts(9000))
    rollout.totals(counts(18_500, 9000, 200))
    rollout.totals(counts(7000), counts(7000)).totals(counts(7000), counts(0, output=0, total_tokens=5000))
    assert [prompt for prompt, _ in requests(books)] == [9000, 9500, 7000]


@pytest.mark.parametrize("turn_ids", [False, True])
@pytest.mark.parametrize("parent_is_read_first", [False, True])
def test_history_that_an_older_client_replays_into_a_fork_stays_with_its_maker(
    home, books, turn_ids, parent_is_read_first
):
    def history(rollout):
        return rollout.turn(uuid(T0 + 500, 1) if turn_ids else "0").totals(counts(9000), counts(9000))

    parent = history(Rollout(home, **OLD))
    if not parent_is_read_first:
        hidden = parent.path.rename(home.folder / "hidden")
    fork = history(Rollout(home, T0 + MINUTE, forked_from_id=parent.id, **OLD).line("session_meta", **parent.meta))
    books.read()
    fork.turn(None if turn_ids else "1").totals(counts(18_500, 9000, 200), counts(9500, 9000))
    if not parent_is_read_first:
        hidden.rename(parent.path)
    books.read()
    assert {key: row["requests"] for key, row in books.rows("session").items()} == {parent.id: 1, fork.id: 1}


def test_an_older_clients_grandchild_stands_under_the_session(home, books):
    def spawned(parent, at, name):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
        return Rollout(home, at, session_id=None, source=source, agent_nickname=name, **OLD)

    root = Rollout(home, **OLD)
    child = spawned(root, T0 + 9000, "Locke")
    for number, rollout in enumerate((root, child, spawned(child, T0 + 19_000, "Hume"))):
        rollout.turn().totals(counts(9000 + number), counts(9000 + number))
    books.read()
    assert {key: row["requests"] for key, row in books.rows("session").items()} == {root.id: 3}


def test_telemetry_adds_only_what_no_rollout_has_and_no_warm_up(home, books):
    rollout = Rollout(home).turn().request(9000)
    books.send(
        completed(rollout.id, rollout.at - 990, 9000), completed("title", T0, 800), completed("w", T0, 9000, made=0)
    )
    assert requests(books) == [(800, "side"), (9000, "main")]
    assert next(books.reader.newest_requests(Query())).request_id.startswith("resp")
    assert [session.main.key for session in books.snapshot(9).sessions] == [rollout.id]


@pytest.mark.parametrize(("command", "state"), [("make test", "idle"), ("make lint", "tool")])
def test_only_an_agent_whose_own_command_is_seen_can_be_idle_since_any_other_may_await_approval(
    home, books, command, state
):
    root = Rollout(home).turn().request(9000)
    agent = Rollout(home, root.at, root, "/root/migrate").turn().call("c").request(9000)
    books.read()
    quiet = Command(7, agent.at, command_checksum(command), T0, 0, 0, worked_at=0)
    books.writer.write([Commands(root.id, T0 + 10 * MINUTE, (quiet,))])
    books.viewer.observe(Instances((Instance(root.id, T0, checked=True, pid=5, client="codex", asking=None),)))
    assert books.snapshot(600).find(agent.id)[1].state == state


@pytest.fixture
def fleet(home):
    root = Rollout(home, now(), step=1).turn().call("w", "wait_agent").request(9000)
    busy = Rollout(home, root.at, root, "/root/busy", step=1).turn().request(9000)
    done = Rollout(home, root.at + 1, root, "/root/done", step=1).turn().request(9000).event("task_complete")
    broke = Rollout(home, root.at + 2, root, "/root/broke", step=1).turn()
    broke.event("task_complete", error={"codex_error_info": "usage_limit_exceeded"})
    append(home.codex / "session_index.jsonl", {"id": root.id, "thread_name": "Checkout"})
    return [each.path for each in (root, busy, done, broke)]


def test_a_session_is_open_while_a_process_holds_it_and_a_crash_ends_it(home, fleet):
    def states():
        return {name: row["state"] for name, row in home.agents().items()}

    with program("codex", home.folder, holding=fleet):
        assert states() == {"Checkout": "tool", "busy": "working", "done": "finished", "broke": "limited"}
        assert "outside Codex's daemon" in home.run("stop", "busy", "--yes").stderr
    assert states() == {"Checkout": "ended", "busy": "ended", "done": "finished", "broke": "limited"}


def test_work_that_goes_on_after_its_terminal_quit_is_called_out(home, fleet):
    with program("codex", home.folder, "app-server", "--listen", "unix://", holding=fleet):
        with program("codex", home.folder):
            assert not home.agents()["Checkout"]["terminal_quit"]
        assert "still spending, though its terminal has quit" in home.run("agents").stdout
        done = home.run("stop", "Checkout", "--yes")
    assert (done.returncode, done.stderr.count("Could not stop")) == (1, 2)  # no daemon answers here


def test_a_first_turn_that_names_no_tier_has_its_models_usual_one(home, books):
    rollout = Rollout(home, version="0.160.0").turn(model="gpt-6-sol").request(9000)
    rollout.event("thread_settings_applied", thread_settings={"service_tier": None}).request(9500, 9000)
    books.read()
    assert [each.tier for each in books.reader.requests.of(rollout.id)] == ["priority", ""]


def test_an_older_clients_request_joins_its_telemetry_however_long_its_tool_ran(home, books):
    rollout = Rollout(home, **OLD).turn().call("c")
    books.send(completed(rollout.id, rollout.at - 950, 9000))
    rollout.at += 5 * MINUTE
    rollout.result("c").totals(counts(9000), counts(9000))
    assert requests(books) == [(9000, "main")]


def test_a_record_of_another_thread_joins_that_threads_telemetry(home, books):
    rollout = Rollout(home).turn().line("token_usage_record", response_id="r", thread_id="aside", usage=counts(9000))
    books.send(completed("aside", rollout.at - 950, 9000))
    assert requests(books) == [(9000, "side")]


def test_an_agent_that_no_process_holds_has_ended_though_its_session_is_open(home, books):
    root = Rollout(home).turn().request(9000)
    agent = Rollout(home, root.at, root, "/root/crashed").turn().request(9000)
    books.read()
    books.viewer.observe(Instances((Instance(root.id, T0, checked=True, threads=frozenset({root.id})),)))
    assert books.snapshot(30).find(agent.id)[1].state == "ended"


def test_a_month_that_is_a_link_to_another_disk_is_read(home, books):
    month = Rollout(home).turn().request(9000).path.parents[1]
    month.symlink_to(month.rename(home.folder / "elsewhere"))
    assert requests(books) == [(9000, "main")]
