"""The line that a filter is typed into."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen
from textual.widgets import Input

from sidemeter.sources.values import clean


class FilterBox(ModalScreen[None]):
    DEFAULT_CSS = """
    FilterBox { background: transparent; }
    FilterBox Input { dock: bottom; padding: 0 1; background: $panel; }
    """

    def __init__(self, text: str, on_change: Callable[[str], None]) -> None:
        super().__init__()
        self._text, self._on_change = text, on_change

    def compose(self) -> ComposeResult:
        yield Input(self._text, placeholder="filter: enter keeps it, esc clears it", compact=True, max_length=80)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._on_change(clean(event.value))

    def on_input_submitted(self) -> None:
        self.dismiss()

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape":
            event.stop()
            self._on_change("")
            self.dismiss()
