"""The live view, on the demo's fleet, through Textual's pilot."""

import pytest

from sidemeter.config import load_config
from sidemeter.errors import SidemeterError
from sidemeter.events import Stop
from sidemeter.monitor.monitor import Monitor
from sidemeter.ui.actions import ACTIONS, Keymap
from sidemeter.ui.themes import Themes
from sidemeter.units import HOUR, now
from tests.staging import click, demo, screen_text, sees, shown, until
from tests.wire import append, reply, write


def app_of(home, size=(120, 40)):
    return shown(Monitor(home.places, load_config(home.places.config_file)), size)


def row(app, name):
    return next(line for line in screen_text(app).splitlines()[4:] if name in line)


def names(app):
    return [item.row.name for item in app.main.glance.agents.table.rows if item.shape == "thread"]


def stops(staged):
    return staged.stage.monitor.collector.reader.marks(Stop)


async def test_the_demo_tells_its_story_in_twenty_seconds(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        app = staged.app
        assert "full by 15:1" in screen_text(app)
        assert "a day if left running" in screen_text(app)
        await staged.settle(6)
        await sees(app, "miss, tools changed: Refactor payment retries")
        await staged.settle(6)
        await sees(app, "▲ Cold in 0:03, then ~$0.91 to wake: Wait for")
        await staged.settle(8)
        assert "▲ Cold" not in screen_text(app)
        assert "cold, ~$0.91 to wake" in screen_text(app)
        await staged.press("X")
        assert "if stopped now: its parent, Checkout clean-up," in screen_text(app)
        await staged.press("X")
        await until(lambda: len(app.screen_stack) == 1 and "■ stopped" in row(app, "Wait for release build"))
        steps = [(stop.step, stop.reason) for stop in stops(staged)]
        assert sorted(steps) == [("stopped", "idle, from the screen"), ("stopping", "idle, from the screen")]


async def test_two_keys_stop_an_agent_with_its_child_and_it_reads_stopping_until_confirmed(tmp_path, monkeypatch):
    async with demo(tmp_path) as staged:
        app = staged.app
        with monkeypatch.context() as patch:
            patch.setattr(staged.stage.story, "advance", lambda _: None)
            await staged.press("down", "down", "down", "x")
            await sees(app, "Stop 2 agents?")
            await staged.press("x")
            await until(lambda: screen_text(app).count("stopping") == 2)
            assert "stopped" not in screen_text(app).lower()
        await sees(app, "■ Stopped Migrate order tables, Check the indexes")


async def test_the_forgotten_loop_can_be_cancelled(tmp_path):
    async with demo(tmp_path) as staged:
        await staged.press("/", *"every", "enter", "x", "x")
        await staged.settle(1)
        await sees(staged.app, "■ Stopped Every 2 minutes")


@pytest.mark.parametrize("keys", [("down", "down", "x", "escape"), ("X", "space", "y"), ("5", "x", "x")])
async def test_cancelling_unticking_or_selecting_no_agent_stops_nothing(tmp_path, keys):
    async with demo(tmp_path) as staged:
        await staged.press(*keys)
        await staged.settle(1)
        assert (len(staged.app.screen_stack), stops(staged)) == (1, [])


async def test_the_list_of_idle_agents_follows_one_that_wakes(tmp_path):
    async with demo(tmp_path) as staged:
        app, client = staged.app, staged.stage.story.clients[0]
        [idle] = [row for row in app.monitor.latest.rows() if row.is_idle]
        await staged.press("X")
        await sees(app, "[x] Wait for release build")
        client.ask(idle.key, staged.now)
        await sees(app, "[ ] Wait for release build")
        await staged.press("y")
        await staged.settle(1)
        assert stops(staged) == []


async def test_sort_filter_fold_pause_and_range(tmp_path):
    async with demo(tmp_path) as staged:
        app, agents = staged.app, staged.app.main.glance.agents
        await staged.press("down", "down", "s", "s", "s", "s")
        assert (names(app)[1], agents.item.row.name) == ("Wait for release build", "Refactor payment retries")
        order = names(app)
        await staged.settle(40)
        assert names(app) == order, "rows moved on their own"
        await staged.press("/", *"ドキュ", "enter")
        assert names(app) == ["ドキュメントを更新"] == [agents.item.row.name]
        await staged.press("escape")
        await click(staged, "2 finished")
        await staged.press("enter")
        assert "캐시 계층 조사" in names(app)
        await staged.press("home", "space")
        assert "Refactor payment retries" not in names(app)
        await staged.press("z")
        assert names(app) == []

        await staged.press("p")
        frozen, spent = screen_text(app), app.monitor.latest.today.cost
        staged.now += 20_000
        await until(lambda: app.monitor.latest.today.cost > spent)
        assert "PAUSED" in frozen
        assert screen_text(app).splitlines()[0] == frozen.splitlines()[0]
        await staged.press("p", "r")
        await sees(app, " in 1h ")


async def test_ended_sessions_neither_bury_the_live_ones_nor_take_the_cursor(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        await staged.press(*"rrrr")
        await sees(staged.app, " in 7d ")
        items = staged.app.main.glance.agents.table.rows
        assert [item.session.alive for item in items if item.shape == "session"][:3] == [True] * 3
        assert (staged.app.main.glance.agents.item.row.name, items[-1].id) == ("Checkout clean-up", "more sessions")


async def test_the_mouse(tmp_path):
    async with demo(tmp_path) as staged:
        app = staged.app
        await click(staged, "COST")
        assert app.main.glance.agents.listed.sort == "cost"
        await click(staged, "Profile the ranker")
        await click(staged, "Profile the ranker")
        await sees(app, "Agents › Profile the ranker")
        await click(staged, "History")
        await sees(app, "Everything stored")
        await click(staged, "help")
        await sees(app, "Stop the selected agent")
        await click(staged, "esc close")
        assert len(app.screen_stack) == 1
        await click(staged, "5h")
        await sees(app, "USED BY")
        await click(staged, "Agents")
        await until(lambda: "▲" in screen_text(app).partition("Cost: ")[2])
        await click(staged, "▲", below=20)
        await sees(app, "Requests around it")


async def test_the_palette_runs_actions(tmp_path):
    async with demo(tmp_path) as staged:
        await staged.press(":", *"misses view", "enter")
        await sees(staged.app, "extra, last 7 days")


async def test_the_empty_screen_says_what_to_do_and_connects_with_one_key(home):
    async with app_of(home, (44, 16)) as (app, pilot):
        await sees(app, "Press c first")
        await pilot.press("x", "X", "enter", "space", "g", "down", "c")
        await sees(app, "Connect Claude Code?")
        assert not home.claude.settings.exists()
        await pilot.press("y")
        await sees(app, "Done.")
        assert "OTEL_LOGS_EXPORTER" in home.claude.settings.read_text()


async def test_hostile_names_stay_text(home):
    name = "[b]x[/] [@click=quit]y \x1b[2J\x1b]0;z\x07\u202e" + "長" * 5000
    write(home.places, reply("a", base=now(), tool="\x1b[31m"), agent="a1", task=name)
    async with app_of(home, (200, 30)) as (app, pilot):
        await sees(app, "[b]x[/] [@click=quit]y")
        for keys in ((), ("down", "down", "x"), ("escape", "enter"), ("3",), ("1", "home", "enter")):
            await pilot.press(*keys)
            await pilot.pause(0.2)
            await sees(app, "[b]x[/]")
            assert screen_text(app).replace("\n", "").isprintable()
    assert home.run("report", "--by", "agent").stdout.replace("\n", "").isprintable()


async def test_keys_can_be_rebound_and_the_footer_and_help_follow(home):
    home.configure('[keys]\nhelp = "f1"\nhistory = "q,b"\nlog = "?"')
    async with app_of(home) as (app, pilot):
        await sees(app, "f1 help")
        for key, title in (("?", "Log"), ("b", "History"), ("2", "Misses"), ("q", "History")):
            await pilot.press(key)
            assert app.main.browser.page.title == title
        await pilot.press("f1")
        await sees(app, "Stop the selected agent")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"fly": "f"}, "keys.fly: no such action"),
        ({"stop": "control-x"}, "not a key"),
        ({"stop": "z", "sort": "z"}, "also given to stop"),
    ],
)
def test_a_bad_binding_is_named(keys, cause):
    with pytest.raises(SidemeterError, match=cause):
        Keymap(keys, "config.toml")


def test_no_two_actions_share_a_key():
    assert Keymap({action.name: action.keys for action in ACTIONS}, "").keys == Keymap({}, "").keys


async def test_sort_range_and_focus_are_remembered_and_a_broken_record_is_passed_over(home):
    append(home.places.data / "screen.json", "{not json")
    async with app_of(home) as (app, pilot):
        await pilot.press("s", "r", "tab", "tab")
    async with app_of(home) as (app, pilot):
        await sees(app, " in 1h ")
        assert (app.main.glance.agents.listed.sort, app.monitor.length, app.focused.id) == ("cost", HOUR, "cache")


async def test_themes_load_switch_and_are_remembered_and_a_broken_one_is_named(home):
    shipped = Themes(home.places, load_config(home.places.config_file))
    assert shipped.problems == []
    assert {"paper", "contrast", "colour-blind", "terminal"} < shipped.palettes.keys()
    fields = [f'{key} = "#123456"' for key in shipped.palettes["paper"].__struct_fields__[:-1]]
    append(home.places.config / "themes/mine.toml", *fields)
    append(home.places.config / "themes/broken.toml", *fields[:-1], 'summary = "plaid"')
    async with app_of(home, (200, 20)) as (app, pilot):
        await sees(app, "broken.toml: summary: 'plaid' is not a colour")
        for _ in range(len(shipped.palettes) + 1):
            await pilot.press("t")
        assert app.theme == "midnight"
        await pilot.press("t", "t", "t")
        await pilot.pause()
        assert {segment.style.color.name for segment in app.main.gauges.render_line(0)} == {"#123456"}
    assert Themes(home.places, load_config(home.places.config_file)).chosen == "mine"
    home.configure('theme = "paper"')
    assert Themes(home.places, load_config(home.places.config_file)).chosen == "paper"
