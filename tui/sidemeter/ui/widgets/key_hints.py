"""The bottom line: the most useful keys, as many as fit whole. A click presses one.

Textual's Footer makes new widgets at each change of focus, and never frees the old ones.
"""

from collections.abc import Callable, Sequence

from textual import events

from sidemeter.layout import Line, width_of
from sidemeter.ui.actions import Keymap
from sidemeter.ui.widgets.lines import LineView


class KeyHints(LineView, can_focus=False):
    def __init__(self, keymap: Keymap, wanted: Callable[[], Sequence[str]]) -> None:
        """`wanted` names actions, the most useful first. Those that do not apply are left out."""
        super().__init__("hints")
        self._keymap, self._wanted = keymap, wanted
        self._keys_by_end: dict[int, str] = {}

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def visible_lines(self, width: int, height: int) -> Sequence[Line]:
        active = {each.binding.id: each.binding for each in self.screen.active_bindings.values()}
        line: Line = []
        self._keys_by_end = {}
        for name in filter(active.__contains__, self._wanted()):
            key = ("  " if line else " ") + self._keymap.shown(name)
            longer: Line = [*line, (key, "title"), (f" {active[name].description}", "dim")]
            if width_of(longer) > width:
                break
            line, self._keys_by_end[width_of(longer)] = longer, active[name].key
        return [line]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._keys_by_end.items() if event.x < end), None):
            self.app.simulate_key(key)
