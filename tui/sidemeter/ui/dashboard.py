"""Lays one snapshot out as one frame, at any size."""

from collections.abc import Callable, Sequence
from functools import partial

from sidemeter.layout import Line, Role, ends, styled, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui import bars
from sidemeter.ui.actions import Keymap
from sidemeter.ui.agent_table import agent_table, detail_line
from sidemeter.ui.canvas import Frame, Hotspot
from sidemeter.ui.memo import Memo
from sidemeter.ui.panes import LEAST_HEIGHT, panes
from sidemeter.ui.tree import Tree
from sidemeter.units import SECOND, span

_ROOMY = 20
_TABLE_STEP = 3
"""The table grows by this many lines at a time, so that the panes seldom jump."""


class Dashboard:
    """What the user has chosen to look at, and the snapshot being looked at."""

    def __init__(self, keymap: Keymap) -> None:
        self.keymap = keymap
        self.snapshot: Snapshot | None = None
        self.tree = Tree()
        self.view = "agents"
        self.page: list[Line] = []
        self.scrolled = 0
        self.pane_turn = 0
        self.paused = False
        self.notice: Line = []
        self._memo = Memo()

    def show(self, snapshot: Snapshot) -> None:
        if self.snapshot and self.snapshot.loading is not None and not self.tree.touched:
            self.tree.start_over()  # rows placed before their files were read are in no useful order
        self.snapshot = snapshot
        self.tree.update(snapshot)

    def move(self, lines: int) -> None:
        if self.view == "agents":
            self.tree.move(lines)
        else:
            self.scrolled += lines

    def draw(self, width: int, height: int) -> Frame:
        snapshot = self.snapshot
        if snapshot is None:
            return Frame([[], self.notice or styled(" Starting…", "dim")])
        top = [*bars.header(snapshot, width), bars.banner(snapshot, self.notice, width)]
        self._memo.next_frame()
        bottom = [self._bar(bars.footer, snapshot.health, self._hints(snapshot), self.keymap, width)]
        changed = self.view != "agents" or self.paused or self.tree.filter
        if height >= _ROOMY or changed:
            bottom.insert(0, self._bar(bars.tabs, self.view, self._settings(snapshot), self.keymap, width))
        room = height - len(top) - len(bottom)
        if room < 2 or width < 20:
            return Frame(top)
        body = self._agents(snapshot, width, room) if self.view == "agents" else self._page(width, room)
        padding = Frame([[]] * (room - len(body.lines)))
        return _stacked([Frame(top, hotspots=[Hotspot(len(top) - 1, "app.view('log')")]), body, padding, *bottom])

    def _bar(self, draw: Callable[..., Frame], *inputs: object) -> Frame:
        return self._memo.part(draw, inputs, partial(draw, *inputs))

    def _hints(self, snapshot: Snapshot) -> list[str]:
        if self.view != "agents":
            return ["back", "help", "quit"]
        connect = ["setup"] if _needs_setup(snapshot) else []
        if not self.tree.items:
            return [*connect, "help", "quit"]
        return ["stop", "help", "stop_idle", *connect, "open", "sort", "filter", "pause", "range", "quit"]

    def _settings(self, snapshot: Snapshot) -> list[tuple[str, str, Role]]:
        settings: list[tuple[str, str, Role]] = [("pause", "PAUSED", "warn")] if self.paused else []
        if self.view == "agents":
            if self.tree.filter:
                settings.append(("filter", f"/{self.tree.filter[:12]}", "warn"))
            settings.append(("range", span(snapshot.period.until - snapshot.period.since), "dim"))
            settings.append(("sort", f"by {self.tree.sort}", "dim"))
        return settings

    def _agents(self, snapshot: Snapshot, width: int, room: int) -> Frame:
        tree = self.tree
        wanted = len(tree.items) + 2
        least = min(14, max(LEAST_HEIGHT + (room > 16), room // 3))
        if room < 2 * LEAST_HEIGHT or (room < 16 and wanted > room - least and not self.pane_turn % 4):
            least = 0  # in a small pane the agents come first, and Tab brings the graphs
        if tree.selected is None:
            listing = Frame([[], *self._nothing(snapshot, width), []][:room])
            if not any(snapshot.period.total):
                return listing
            height = min(len(listing.lines), room - least)
        else:
            step = _TABLE_STEP if room > 36 else 1
            height = min(-(-wanted // step) * step, room - least) if least else room
            table = agent_table(tree, snapshot.now, width, height - (height > 3), self._memo)
            blank = Frame([[]] * (height - 1 - len(table.lines)))
            listing = _stacked([table, blank, Frame([detail_line(tree.selected, snapshot.now, width)])])
        listing = listing._replace(lines=listing.lines[:height])
        if not least:
            return listing
        # The graphs move once a second, and whenever their period is read again.
        layout = (self.pane_turn, tree.selected.row.key if tree.selected else "", width, room - height)
        inputs = (snapshot.now // SECOND, snapshot.period, snapshot.health, len(tree.items), layout)
        lines = self._memo.part(panes, inputs, partial(panes, snapshot, *layout))
        return _stacked([listing, Frame(lines, hotspots=[Hotspot(y, "app.pane") for y in range(len(lines))])])

    def _nothing(self, snapshot: Snapshot, width: int) -> list[Line]:
        key = self.keymap.shown
        if self.tree.filter:
            texts = [f"Nothing matches “{self.tree.filter}”.", f"Press {key('back')} to clear the filter."]
        else:
            texts = ["No Claude Code session is running.", "Start `claude` in another terminal, and it appears here."]
            if _needs_setup(snapshot):
                texts.append(f"Press {key('setup')} first to connect it, for summaries, exact costs and stopping.")
                texts.append("Or quit, and try `sidemeter demo`.")
        return [
            line for n, text in enumerate(texts) for line in wrapped(text, width - 1, "text" if n else "strong", " ")
        ]

    def _page(self, width: int, room: int) -> Frame:
        fits = len(self.page) <= room
        room -= not fits
        self.scrolled = max(0, min(self.scrolled, len(self.page) - room))
        lines: list[Line] = [[(" ", "text"), *line] for line in self.page[self.scrolled : self.scrolled + room]]
        where = styled(f"↑↓ {self.scrolled + 1}-{self.scrolled + room}/{len(self.page)} ", "dim")
        return Frame(lines if fits else [*lines, ends([], where, width)])


def _needs_setup(snapshot: Snapshot) -> bool:
    return ("plugin", "off") in snapshot.health


def _stacked(frames: Sequence[Frame]) -> Frame:
    lines: list[Line] = []
    hotspots: list[Hotspot] = []
    selected = -1
    for frame in frames:
        selected = len(lines) + frame.selected if frame.selected >= 0 else selected
        hotspots += [Hotspot(y + len(lines), action, left, right) for y, action, left, right in frame.hotspots]
        lines += frame.lines
    return Frame(lines, selected, hotspots)
