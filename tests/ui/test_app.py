"""The real app, on the demo's fleet, through Textual's pilot."""

from contextlib import asynccontextmanager

import pytest
from rich.cells import cell_len
from textual.command import CommandPalette

from sidemeter.config import load_config
from sidemeter.errors import SidemeterError
from sidemeter.events import Stop
from sidemeter.layout import width_of
from sidemeter.monitor.monitor import Monitor
from sidemeter.ui.actions import ACTIONS, Keymap
from sidemeter.ui.app import SidemeterApp
from sidemeter.ui.themes import Themes
from sidemeter.units import now
from tests.staging import Staged, screen_text, until
from tests.wire import append, reply, write


@asynccontextmanager
async def demo(folder, size=(120, 40)):
    staged = Staged(folder)
    async with staged.app.run_test(size=size) as pilot:
        await staged.settle()
        yield staged, pilot


def app_of(home):
    return SidemeterApp(Monitor(home.places, load_config(home.places.config_file)))


def sees(app, text):
    return until(lambda: text in screen_text(app))


def row(app, name):
    return next(line for line in screen_text(app).splitlines()[3:] if name in line)


def names(app):
    return [item.row.name for item in app.dashboard.tree.items if item.shape == "thread"]


async def test_the_demo_tells_its_story_in_twenty_seconds(tmp_path):
    async with demo(tmp_path) as (staged, pilot):
        app = staged.app
        await staged.settle(6)
        await sees(app, "+$0.97 Refactor payment retries: summary missed the cache")
        await staged.settle(6)
        await sees(app, "to wake: Wait for release build, 182k tokens")
        await staged.settle(8)
        assert "Cold in 0" not in screen_text(app)
        assert " cold " in row(app, "Wait for release build")
        await pilot.press("X")
        await sees(app, "waiting on Bash")
        assert "if stopped now: its parent, Checkout clean-up, wakes for" in screen_text(app)
        await pilot.press("X")
        await until(lambda: len(app.screen_stack) == 1 and "■ stopped" in row(app, "Wait for release build"))
        steps = [(stop.step, stop.reason) for stop in staged.stage.monitor.collector.reader.marks(Stop)]
        assert sorted(steps) == [("stopped", "idle, from the screen"), ("stopping", "idle, from the screen")]


async def test_two_keys_stop_an_agent_with_its_child_and_it_reads_stopping_until_confirmed(tmp_path, monkeypatch):
    async with demo(tmp_path) as (staged, pilot):
        app = staged.app
        with monkeypatch.context() as patch:
            patch.setattr(staged.stage.story, "advance", lambda _: None)
            await pilot.press("down", "down", "down", "x")
            await sees(app, "Stop 2 agents?")
            await pilot.press("x")
            await until(lambda: screen_text(app).count("stopping") == 2)
            assert "stopped" not in screen_text(app).lower()
        await sees(app, "■ Stopped Migrate order tables, Check the indexes")


@pytest.mark.parametrize("keys", [("down", "down", "x", "escape"), ("X", "space", "y")])
async def test_cancelling_or_unticking_stops_nothing(tmp_path, keys):
    async with demo(tmp_path) as (staged, pilot):
        await pilot.press(*keys)
        await staged.settle(1)
        assert (len(staged.app.screen_stack), staged.stage.monitor.collector.reader.marks(Stop)) == (1, [])


async def test_the_list_of_idle_agents_follows_one_that_wakes(tmp_path):
    async with demo(tmp_path) as (staged, pilot):
        app, client = staged.app, staged.stage.story.clients[0]
        [idle] = [row for row in app.monitor.latest.rows() if row.is_idle]
        await pilot.press("X")
        await sees(app, "[x] Wait for release build")
        client.ask(idle.key, staged.now)
        await sees(app, "[ ] Wait for release build")
        assert "idle" not in screen_text(app).partition("\n")[2]
        await pilot.press("y")
        await staged.settle(1)
        assert app.monitor.collector.reader.marks(Stop) == []


async def test_sort_filter_fold_pause_and_range(tmp_path):
    async with demo(tmp_path) as (staged, pilot):
        app = staged.app
        await pilot.press("down", "down", "s", "s", "s", "s")
        assert (names(app)[1], app.dashboard.tree.selected.row.name) == (
            "Wait for release build",
            "Refactor payment retries",
        )
        order = names(app)
        await staged.settle(40)
        assert names(app) == order, "rows moved on their own"
        await pilot.press("/", *"ドキュ", "enter")
        assert names(app) == ["ドキュメントを更新"] == [app.dashboard.tree.selected.row.name]
        await pilot.press("escape", "end", "enter")
        assert "캐시 계층 조사" in names(app)
        await pilot.press("home", "space")
        assert "Refactor payment retries" not in names(app)
        await pilot.press("z")
        assert names(app) == []

        await pilot.press("p")
        frozen, spent = screen_text(app), app.monitor.latest.today.cost
        staged.now += 20_000
        await until(lambda: app.monitor.latest.today.cost > spent)
        assert "PAUSED" in frozen
        assert screen_text(app).splitlines()[0] == frozen.splitlines()[0]
        await pilot.press("p", "r")
        await sees(app, " in 1h ")


async def test_the_mouse(tmp_path):
    async with demo(tmp_path) as (staged, pilot):
        app = staged.app

        async def click(text):
            y, line = next((y, line) for y, line in enumerate(screen_text(app).splitlines()) if text in line and y > 2)
            await pilot.click(
                app.screen.canvas if len(app.screen_stack) > 1 else app.canvas,
                offset=(cell_len(line[: line.index(text)]) + 1, y),
            )

        await click("COST $")
        assert app.dashboard.tree.sort == "cost"
        await click("Profile the ranker")
        await click("Profile the ranker")
        await sees(app, "Profile the ranker: $")
        await click("5 History")
        await sees(app, "days with spend")
        await click("? help")
        await sees(app, "Stop the selected agent")
        await click("esc close")
        assert len(app.screen_stack) == 1


async def test_the_palette_runs_actions(tmp_path):
    async with demo(tmp_path) as (staged, pilot):
        await pilot.press(":")
        await until(lambda: isinstance(staged.app.screen, CommandPalette))
        await pilot.press(*"misses view")
        await pilot.pause(0.6)
        await pilot.press("enter")
        await sees(staged.app, "cache misses in 7 days")


async def test_nothing_runs_over_at_any_size(tmp_path):
    async with demo(tmp_path) as (staged, pilot):
        board = staged.app.dashboard
        for width in (1, 7, 21, 30, 44, 55, 71, 72, 80, 133, 200):
            for height in (1, 3, 6, 12, 16, 24, 50):
                for board.pane_turn in range(4):
                    lines = board.draw(width, height).lines
                    assert len(lines) <= max(height, 3)
                    assert width < 44 or max(map(width_of, lines[3:]), default=0) <= width
        for keys in (("2",), ("3",), ("?",), ("escape", "1", "X")):
            await pilot.press(*keys)
            for size in ((2, 1), (9, 5), (80, 24)):
                await pilot.resize_terminal(*size)
        await sees(staged.app, "Stop idle agents?")


async def test_the_empty_screen_says_what_to_do_and_connects_with_one_key(home):
    app = app_of(home)
    async with app.run_test(size=(44, 16)) as pilot:
        await sees(app, "Press c first")
        await pilot.press("x", "X", "enter", "space", "g", "down", "c")
        await sees(app, "Connect Claude Code?")
        assert not home.places.settings.exists()
        await pilot.press("y")
        await sees(app, "Done.")
        assert "OTEL_LOGS_EXPORTER" in home.places.settings.read_text()


async def test_hostile_names_stay_text(home):
    name = "[b]x[/] [@click=quit]y \x1b[2J\x1b]0;z\x07\u202e" + "長" * 5000
    write(home.places, reply("a", base=now(), tool="\x1b[31m"), agent="a1", task=name)
    app = app_of(home)
    async with app.run_test(size=(200, 30)) as pilot:
        await sees(app, "[b]x[/] [@click=quit]y")
        for keys in ((), ("down", "down", "x"), ("escape", "enter"), ("3",)):
            await pilot.press(*keys)
            await sees(app, "[b]x[/]")
            assert screen_text(app).replace("\n", "").isprintable()
    assert home.run("report", "--by", "agent").stdout.replace("\n", "").isprintable()


async def test_keys_can_be_rebound_and_the_footer_and_help_follow(home):
    home.configure('[keys]\nhelp = "f1"\nhistory = "q"')
    app = app_of(home)
    async with app.run_test() as pilot:
        await sees(app, "f1 help")
        await pilot.press("q")
        assert app.dashboard.view == "history"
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


async def test_themes_load_switch_and_are_remembered_and_a_broken_one_is_named(home):
    shipped = Themes(home.places, load_config(home.places.config_file))
    assert shipped.problems == []
    assert {"paper", "contrast", "colour-blind", "terminal"} < shipped.palettes.keys()
    fields = [f'{key} = "#123456"' for key in shipped.palettes["paper"].__struct_fields__[:-1]]
    append(home.places.config / "themes/mine.toml", *fields)
    append(home.places.config / "themes/broken.toml", *fields[:-1], 'summary = "plaid"')
    app = app_of(home)
    async with app.run_test(size=(200, 20)) as pilot:
        await sees(app, "broken.toml: summary: 'plaid' is not a colour")
        for _ in range(len(shipped.palettes) + 1):
            await pilot.press("t")
        assert app.theme == "midnight"
        await pilot.press("t", "t", "t")
        assert {segment.style.color.name for segment in app.canvas.render_line(0)} == {"#123456"}
    assert Themes(home.places, load_config(home.places.config_file)).chosen == "mine"
    home.configure('theme = "paper"')
    assert Themes(home.places, load_config(home.places.config_file)).chosen == "paper"
