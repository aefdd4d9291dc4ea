"""Enter on anything, and Esc back."""

import gc

from textual.widget import Widget

from sidemeter.ui.pages.advice import AdvicePage
from sidemeter.ui.pages.spend import SPLITS
from tests.staging import click, demo, screen_text, sees, until


async def test_a_spikes_cause_is_two_keys_away_and_its_agent_can_be_stopped_there(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        await staged.settle(8)
        assert "+$0.91 Refactor payment retries: tools changed ▲" in screen_text(staged.app)
        await staged.press("tab", "enter")
        for text in ("+$0.91: tools changed", "An MCP server connected", "Tools before", "Requests around it"):
            assert text in screen_text(staged.app)
        await staged.press("escape", "left", "enter")
        assert "Migrate order tables" in screen_text(staged.app)
        await staged.press("x", "x")
        await sees(staged.app, "■ Stopped Migrate order tables")


async def test_from_a_dear_day_down_to_one_request_and_back(tmp_path):
    async with demo(tmp_path, (120, 40)) as staged:
        await staged.press("5", *["down"] * 7, "enter")
        assert "Tue 8 Dec: ~$8.98, 4.0 times a usual day" in screen_text(staged.app)
        await staged.press("enter", "right", "right")
        assert "▌tracker: search" in screen_text(staged.app)
        await staged.press("left", "left", "enter", "enter", "enter")
        titles = [page.title for page in staged.app.main.browser.pages]
        assert (titles[:3], len(titles)) == (["History", "Tue 8 Dec", "Triage the backlog"], 6)
        await staged.press(*["escape"] * 4, "[")
        assert "History › Mon 7 Dec" in screen_text(staged.app)
        await staged.press("escape")
        assert staged.app.main.browser.rows.selected_key == "2026-12-08"


async def test_every_split_adds_up_and_each_of_its_rows_opens(tmp_path):
    async with demo(tmp_path, (120, 40)) as staged:
        browser = staged.app.main.browser
        await staged.press("5", "down", "down", "enter")
        whole = sum(row.tally.cost for row in browser.rows.table.rows)
        for split in SPLITS:
            await staged.press("b", *["down"] * (browser.page.listing != split), "enter")
            rows = browser.rows.table.rows
            assert (browser.page.listing, bool(rows)) == (split, True)
            if split not in ("tool", "miss"):
                assert sum(row.cost if split == "request" else row.tally.cost for row in rows) == whole
            await staged.press("enter")
            assert browser.rows.table.rows
            await staged.press("escape")


async def test_lists_sort_filter_and_copy(tmp_path):
    async with demo(tmp_path, (120, 40)) as staged:
        app, rows = staged.app, staged.app.main.browser.rows
        await staged.press("5", "s", "s")
        assert [row.key for row in rows.table.rows[:2]] == ["2026-12-15", "2026-12-08"]
        await staged.press("/", *"tue", "enter")
        assert len(rows.table.rows) == 3
        await staged.press("4", "y")
        assert (
            app.clipboard == '"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "sonnet", "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1"}'
        )
        await staged.press("1", "down", "down", "y")
        assert app.clipboard == app.main.glance.agents.item.row.key


async def test_the_gauges_and_the_banner_open_from_the_keyboard(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        await staged.settle(8)
        await staged.press("shift+tab", "enter")
        assert "+$0.91: tools changed" in screen_text(staged.app)
        await staged.press("escape", "shift+tab", "shift+tab", "enter")
        assert "▌Checkout clean-up" in screen_text(staged.app)
        assert "it is full by 15:1" in " ".join(screen_text(staged.app).split())


async def test_a_fault_in_a_view_or_a_pane_is_a_message_and_collecting_goes_on(tmp_path, monkeypatch):
    def fail(*_):
        raise KeyError("swordfish")

    async with demo(tmp_path) as staged:
        app = staged.app
        monkeypatch.setattr(AdvicePage, "table", fail)
        await staged.press("4")
        assert "This view failed on an unexpected KeyError" in screen_text(app)
        await staged.press("1")
        monkeypatch.setattr(app.main.glance.cache, "draw", fail)
        spent = app.monitor.latest.today.cost
        staged.now += 40_000
        await until(lambda: app.monitor.latest.today.cost > spent)
        await sees(app, "This view failed on an unexpected KeyError")
        assert ("swordfish" in screen_text(app), app.monitor.collector.is_behind) == (False, False)


async def test_a_stop_is_not_asked_from_a_pane_or_the_banner_which_name_another_agent(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        await staged.settle(8)
        for _ in range(5):
            await staged.press("tab", "x")
            assert staged.app.screen is staged.app.main
            assert "Open it with enter first" in screen_text(staged.app)
            assert "x stop" not in screen_text(staged.app)


async def test_a_stop_in_the_explorer_is_never_wider_than_the_selected_row(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        app, agents = staged.app, staged.app.main.glance.agents
        await staged.press("5", "enter", "x")
        assert "Stop 5 agents?" in screen_text(app)
        await staged.press("escape", "enter", "x")  # on a turn
        assert app.screen is app.main
        await staged.press("1")
        while agents.item.row.shown_name != "Refactor payment retries":
            await staged.press("down")
        await staged.press("enter", "b", *"sess", "enter")
        assert "Its main thread" not in screen_text(app)
        await staged.press("x")
        assert "Stop 1 agent?" in screen_text(app)


async def test_the_cursor_is_in_view_on_opening_a_miss_and_after_a_resize(tmp_path):
    async with demo(tmp_path, (55, 45)) as staged:
        await staged.settle(8)
        await staged.press("tab", "enter")
        await until(lambda: any("▌" in line and "+0.91" in line for line in screen_text(staged.app).splitlines()))
        await staged.press("5", "end")
        await staged.pilot.resize_terminal(44, 16)
        await sees(staged.app, "▌" + staged.app.main.browser.rows.selected.name)


async def test_going_back_keeps_the_filter(tmp_path):
    async with demo(tmp_path, (120, 40)) as staged:
        await staged.press("5", "/", *"tue", "enter", "enter", "escape")
        assert len(staged.app.main.browser.rows.table.rows) == 3


async def test_going_between_views_leaves_no_widgets_behind(tmp_path):
    def widgets():
        gc.collect()
        return sum(isinstance(each, Widget) for each in gc.get_objects())

    async with demo(tmp_path, (100, 40)) as staged:
        await staged.press("5", "1")
        before = widgets()
        await staged.press("5", "down", "enter", "6", "1", "tab", "escape")
        assert widgets() <= before


async def test_a_click_on_a_key_hint_presses_that_key(tmp_path):
    async with demo(tmp_path, (100, 40)) as staged:
        await click(staged, "s sort")
        await sees(staged.app, "Sorted by cost")
