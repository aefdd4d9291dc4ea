"""What the three panes share: the period cut into columns, and spikes that can be stepped through and opened."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events
from textual.content import Content
from textual.reactive import reactive

from sidemeter.layout import Line, ends, fit, styled, width_of
from sidemeter.ledger.causes import cause_name
from sidemeter.ledger.names import short_id
from sidemeter.ledger.snapshot import Period, Snapshot
from sidemeter.ledger.tally import Tally, total
from sidemeter.reports.cells import extra_text
from sidemeter.request import Request
from sidemeter.store.sums import Query
from sidemeter.ui.pages.requests import RequestPage
from sidemeter.ui.pages.spend import SpendPage
from sidemeter.ui.widgets.lines import LineView, Open
from sidemeter.units import span

_CLICK_REACH = 3


class Intervals(NamedTuple):
    """Equal spans of time, spread over the cells of a line. They are fixed in time, so that bars keep their shape."""

    first: int
    length: int
    number: int
    width: int

    @classmethod
    def of(cls, period: Period, width: int) -> "Intervals":
        steps = (period.until - period.since) // period.step
        length = period.step * -(-steps // max(1, width - 1))
        first = period.since // length * length
        return cls(first, length, -(-(period.until - first) // length), width)

    def place(self, at: int) -> int:
        return max(0, min(self.number - 1, (at - self.first) // self.length))

    def cell(self, at: int) -> int:
        """The first of its interval."""
        return -(-self.place(at) * self.width // self.number)

    def by_cell(self) -> list[int]:
        return [cell * self.number // self.width for cell in range(self.width)]

    def sums(self, period: Period) -> list[Tally]:
        groups: list[list[Tally]] = [[] for _ in range(self.number)]
        for slot, tally in period.slots.items():
            groups[self.place(slot)].append(tally)
        return list(map(total, groups))


class Pane(LineView):
    snapshot = reactive[Snapshot | None](None, repaint=False, always_update=True, init=False)

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._chosen_at: int | None = None
        self._titles = ("", "")

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def spikes(self) -> Sequence[Request]:
        """Oldest first."""
        return self.snapshot.period.misses if self.snapshot else ()

    def cell_of(self, spike: Request, snapshot: Snapshot) -> int:
        return Intervals.of(snapshot.period, self.size.width).cell(spike.at)

    @property
    def spike(self) -> Request | None:
        """The one that was stepped to, or else the dearest."""
        if self.has_focus and (chosen_at := self._chosen_at) is not None:
            return min(self.spikes(), key=lambda spike: abs(spike.at - chosen_at), default=None)
        return max(self.spikes(), key=lambda spike: spike.miss_cost, default=None)

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        return self.draw(self.snapshot, width, height) if self.snapshot else ()

    def watch_snapshot(self) -> None:
        self.redraw()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self._chosen_at = None
        self.redraw()

    def entitle(self, name: str, figures: Sequence[str], note: str = "") -> None:
        """With as many of the figures as fit."""
        title = name
        for count in range(1, len(figures) + 1):
            if len(longer := f"{name}: {', '.join(figures[:count])}") <= self.size.width - 2:
                title = longer
        if self.has_focus and self.spikes():
            note = "enter opens ▲" + "  ←→ next" * (len(self.spikes()) > 1)
        if (title, note) != self._titles:  # setting one repaints the whole pane
            self._titles = title, note
            self.border_title, self.border_subtitle = Content(title), Content(note)

    def step(self, steps: int) -> None:
        if spike := self.spike:
            spikes = self.spikes()
            self._chosen_at = spikes[(spikes.index(spike) + steps) % len(spikes)].at
            self.redraw()

    def activate(self) -> None:
        if spike := self.spike:
            self.post_message(Open(RequestPage(spike)))
        elif self.snapshot:
            period = self.snapshot.period
            page = SpendPage(f"Last {span(period.until - period.since)}", Query(period.since), "turn")
            self.post_message(Open(page))

    def on_click(self, event: events.Click) -> None:
        spot, snapshot = event.get_content_offset(self), self.snapshot
        if spot is None or snapshot is None:
            return
        near = [(abs(self.cell_of(spike, snapshot) - spot.x), -spike.miss_cost, spike.at) for spike in self.spikes()]
        if near and min(near)[0] <= _CLICK_REACH:
            self.post_message(Open(RequestPage(self.spikes()[near.index(min(near))])))
        elif spot.y == 0 and self.spike:  # on its label
            self.activate()

    def spike_line(self, snapshot: Snapshot, width: int) -> Line:
        """A mark over each spike, and beside one of them its price, its agent and its cause."""
        if (spike := self.spike) is None:
            return []
        marks = [" "] * width
        for each in self.spikes():
            marks[self.cell_of(each, snapshot)] = "▲"
        x, price = self.cell_of(spike, snapshot), extra_text(spike).replace("+", "+$", spike.basis != "unpriced")
        name, room = name_of(spike.thread, snapshot), max(x, width - x - 1) - 1
        label = styled(f"{price} {name}: {cause_name(spike.miss_cause)}", "bad")
        if width_of(label) > room:
            label = styled(f"{price} {name}", "bad")
        label = fit(label, min(room, width_of(label)))
        taken = width_of(label) + 1
        if x + taken < width:
            return [("".join(marks[: x + 1]) + " ", "bad"), *label, ("".join(marks[x + 1 + taken :]), "bad")]
        return [("".join(marks[: x - taken]), "bad"), *label, (" " + "".join(marks[x:]), "bad")]


def name_of(thread: str, snapshot: Snapshot) -> str:
    found = snapshot.find(thread)
    return found[1].shown_name if found else snapshot.period.names.get(thread, short_id(thread))


def time_axis(period: Period, width: int) -> Line:
    return ends(styled(f"{span(period.until - period.since)} ago", "dim"), styled("now", "dim"), width)
