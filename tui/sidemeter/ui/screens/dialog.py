"""A box over the screen, with text and buttons. Its keys have priority, so that a burst of them acts in order."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button

from sidemeter.layout import Line, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.actions import binding
from sidemeter.ui.widgets.lines import NewSnapshot, Prose


class Dialog(ModalScreen[str], inherit_bindings=False):
    """It is dismissed with the answer, which is empty if there was none."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "answer('yes')", priority=True),
        Binding("escape,n,q", "answer('')", priority=True),
        Binding("ctrl+c", "app.quit", priority=True),
        *(binding(name) for name in ("up", "down", "page_up", "page_down", "top", "bottom")),
    ]

    def __init__(
        self, heading: str, text: Callable[[int], Sequence[Line]], answers: Iterable[tuple[str, str]] = ()
    ) -> None:
        """Each of `answers` has its button's label."""
        super().__init__()
        self._heading, self._text, self.answers = heading, text, dict(answers)
        self.prose = Prose(text)
        self.body = VerticalScroll(*self.above_text(), self.prose, can_focus=False)

    def above_text(self) -> Iterable[Widget]:
        return ()

    def compose(self) -> ComposeResult:
        labels = self.answers | {"": "esc cancel" if self.answers else "esc close"}
        with Vertical(id="box") as box:
            box.border_title = Content(self._heading)
            yield self.body
            yield HorizontalGroup(*(Button(Content(label), name=name, compact=True) for name, label in labels.items()))

    def on_new_snapshot(self, event: NewSnapshot) -> None:
        self.show(event.snapshot)

    def show(self, snapshot: Snapshot) -> None:
        self.prose.show(self._text)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_answer(event.button.name or "")

    def action_answer(self, answer: str) -> None:
        if self.is_active and (answer in self.answers or not (answer and self.answers)):
            self.dismiss(answer if answer in self.answers else "")

    def action_move(self, lines: int) -> None:
        self.body.scroll_to(y=self.body.scroll_y + lines, animate=False, immediate=True)

    def action_page(self, pages: int) -> None:
        Dialog.action_move(self, pages * max(1, self.body.size.height - 1))


def paragraphs(texts: Sequence[str], width: int) -> list[Line]:
    return [line for text in texts for line in wrapped(text, width, lead=" " * (len(text) - len(text.lstrip())))]


def telling(heading: str, texts: Sequence[str], answers: Iterable[tuple[str, str]] = ()) -> Dialog:
    return Dialog(heading, lambda width: paragraphs(texts, width), answers)
