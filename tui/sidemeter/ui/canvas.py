"""Paints lines with Textual's Line API, repainting only those that changed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from sidemeter.layout import Line, fit
from sidemeter.ui.themes import Palette

_SCROLLED_LINES = 3
_style = lru_cache(maxsize=64)(Palette.style)


class Hotspot(NamedTuple):
    y: int
    action: str
    left: int = 0
    right: int = 10_000


class Frame(NamedTuple):
    lines: Sequence[Line] = ()
    selected: int = -1
    hotspots: Sequence[Hotspot] = ()


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(
        self, draw: Callable[[int, int], Frame], palette: Callable[[], Palette], scroll: Callable[[int], None]
    ) -> None:
        super().__init__()
        self._draw, self._palette, self._on_wheel = draw, palette, scroll
        self.frame = Frame()
        self._measured = Size()  # Textual works `size` out afresh each time
        self._painted: dict[int, Strip] = {}

    def redraw(self, everything: bool = False) -> None:
        width, height = self._measured
        if not (width and height):
            return
        old, self.frame = self.frame, self._draw(width, height)
        if everything:
            self._painted.clear()
            self.refresh()
            return
        changed = [y for y in range(height) if _shown_at(old, y) != _shown_at(self.frame, y)]
        for y in changed:
            self._painted.pop(y, None)
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Straight from the painted lines: there is no border, padding or tint for Textual to add."""
        strips = [self.render_line(y) for y in crop.line_range]
        return strips if crop.width == self._measured.width else [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        if y not in self._painted:
            (line, selected), palette, width = _shown_at(self.frame, y), self._palette(), self._measured.width
            segments = [Segment(text, _style(palette, role, selected)) for text, role in _merged(fit(line, width))]
            self._painted[y] = Strip(segments, width)
        return self._painted[y]

    def on_resize(self) -> None:
        self._measured = self.size
        self.redraw(everything=True)

    async def on_click(self, event: events.Click) -> None:
        for spot in self.frame.hotspots:
            if spot.y == event.y and spot.left <= event.x < spot.right:
                await self.run_action(spot.action)
                return

    def on_mouse_scroll_down(self) -> None:
        self._on_wheel(_SCROLLED_LINES)

    def on_mouse_scroll_up(self) -> None:
        self._on_wheel(-_SCROLLED_LINES)


def _shown_at(frame: Frame, y: int) -> tuple[Line, bool]:
    return frame.lines[y] if y < len(frame.lines) else [], y == frame.selected


def _merged(line: Line) -> Line:
    """Fewer, longer spans: Textual's cost is by the span."""
    merged: Line = []
    for text, role in line:
        if merged and (role == merged[-1][1] or not text.strip()):
            merged[-1] = (merged[-1][0] + text, merged[-1][1])
        elif text:
            merged.append((text, role))
    return merged
