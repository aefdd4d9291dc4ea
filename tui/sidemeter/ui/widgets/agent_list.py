"""The live tree of sessions and agents."""

import time
from functools import partial

from textual.content import Content
from textual.reactive import reactive

from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.tree import Item, Tree, session_id
from sidemeter.ui.tree_table import WITH_NOTES_BESIDE, note_line, tree_table
from sidemeter.ui.widgets.table_view import TableView

_HOLDS_STILL_S = 5
"""After the cursor moves, no row gives way for this long."""


class AgentList(TableView):
    snapshot = reactive[Snapshot | None](None, repaint=False, always_update=True, init=False)

    def __init__(self, sort: str, id: str | None = None) -> None:
        super().__init__(id)
        self.listed, self.room = Tree(sort), 0
        """How many lines its rows may take."""
        self._moved_at: float | None = None
        self.border_title = Content("Agents")

    @property
    def item(self) -> Item | None:
        item: Item | None = self.selected
        return item

    def watch_snapshot(self, before: Snapshot | None, _: Snapshot) -> None:
        if before and before.loading is not None and self._moved_at is None:
            self.listed.start_over()  # rows placed before their files were read are in no useful order
        self.relist()

    def relist(self, select: str = "") -> None:
        if self.snapshot is None:
            return
        width, now = self.size.width, self.snapshot.now
        hold_still = self._moved_at is not None and time.monotonic() - self._moved_at < _HOLDS_STILL_S
        chosen = select or (self.selected_key if self._moved_at is not None else "")
        items = self.listed.items(self.snapshot, self.room, chosen, width < WITH_NOTES_BESIDE, hold_still)
        if self._moved_at is None and items:  # until the user acts, the cursor stays at the top
            select = select or items[0].id
        self.sorted_by = self.listed.sort
        self.forget_widths()
        self.show(tree_table(items, now, width), now, select, partial(note_line, now=now))

    def move(self, lines: int) -> None:
        self._moved_at = time.monotonic()
        super().move(lines)

    def hold_selection(self) -> None:
        self.move(0)

    def sort_by(self, sort: str) -> None:
        self.listed.start_over(sort)
        self.relist(self.selected_key if self._moved_at is not None else "")

    def filter_by(self, text: str) -> None:
        self.listed.filter = text
        self.relist()
        if text and (match := next((item for item in self.table.rows if self.listed.matches(item.row)), None)):
            self.hold_selection()
            self.relist(match.id)

    def fold(self) -> None:
        if item := self.item:
            name = self.listed.toggle(item)
            self._moved_at = float("-inf")
            self.relist(item.hidden[0].key if item.shape == "more" and item.depth else name)

    def fold_all(self) -> None:
        if item := self.item:
            self.listed.toggle_all(self.table.rows)
            self._moved_at = float("-inf")
            self.relist(session_id(item.session))
