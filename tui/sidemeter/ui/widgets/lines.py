"""Widgets that paint lines with Textual's Line API, repainting only those that changed."""

from collections.abc import Callable, Sequence

from rich.segment import Segment
from textual import getters
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from sidemeter.layout import Line, fit, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.loader import fault_message
from sidemeter.ui.pages.page import Page
from sidemeter.ui.themes import ThemedApp


class Open(Message):
    """Go to a page."""

    def __init__(self, page: Page) -> None:
        super().__init__()
        self.page = page


class NewSnapshot(Message, bubble=False):
    """For a dialog, whose text may depend on it."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self.snapshot = snapshot


class LineView(ScrollView, inherit_bindings=False):
    """The keys belong to the screen, which tells the focused one to `move`, `step` or `activate`."""

    ALLOW_SELECT = False
    app = getters.app(ThemedApp)

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.highlighted_line = -1
        self._lines: list[tuple[Line, bool]] = []
        self._strips: dict[int, Strip] = {}
        self._painted_width = 0

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        raise NotImplementedError

    def move(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_y + lines, animate=False)

    def step(self, steps: int) -> None:
        """Left or right."""

    def activate(self) -> None:
        """Open what is selected."""

    def redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if not (width and height):
            return
        try:
            drawn = self.visible_lines(width, height)
        except Exception as error:
            drawn = wrapped(fault_message(error), width, "warn")
        lines = [(drawn[y] if y < len(drawn) else [], y == self.highlighted_line) for y in range(height)]
        before, self._lines = self._lines, lines
        if (width, height) != (self._painted_width, len(before)):
            self._painted_width = width
            self.repaint()
        elif changed := [y for y in range(height) if lines[y] != before[y]]:
            for y in changed:
                self._strips.pop(y, None)
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def repaint(self) -> None:
        self._strips.clear()
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if y not in self._strips:
            line, is_highlighted = self._lines[y] if y < len(self._lines) else ([], False)
            style, width = self.app.palette.style, self._painted_width
            segments = [Segment(text, style(role, is_highlighted)) for text, role in _merged(fit(line, width))]
            self._strips[y] = Strip(segments, width)
        return self._strips[y]

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.repaint())

    def on_resize(self) -> None:
        self.redraw()

    def watch_show_vertical_scrollbar(self) -> None:
        self.call_after_refresh(self.redraw)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.redraw()


class Prose(LineView):
    """Lines that are laid out for its width, and scroll."""

    def __init__(self, lines_for: Callable[[int], Sequence[Line]] = lambda _: (), id: str | None = None) -> None:
        super().__init__(id)
        self._lines_for = lines_for

    def show(self, lines_for: Callable[[int], Sequence[Line]]) -> None:
        self._lines_for = lines_for
        self._measure(self.scrollable_content_region.width)
        self.redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines_for(width))

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        return self._measure(width)[self.scroll_offset.y :]

    def _measure(self, width: int) -> Sequence[Line]:
        lines = self._lines_for(width)
        self.virtual_size = Size(0, len(lines))
        return lines


def _merged(line: Line) -> Line:
    """Fewer, longer spans: Textual's cost is by the span."""
    merged: Line = []
    for text, role in line:
        if merged and (role == merged[-1][1] or not text.strip()):
            merged[-1] = (merged[-1][0] + text, merged[-1][1])
        elif text:
            merged.append((text, role))
    return merged
