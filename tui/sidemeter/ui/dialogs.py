"""Boxes over the screen: help, confirmations, and the list of agents to stop."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.geometry import Size
from textual.screen import ModalScreen

from sidemeter.layout import Line, styled, width_of, wrapped
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.ui.actions import Keymap
from sidemeter.ui.canvas import Canvas, Frame, Hotspot
from sidemeter.ui.panes import boxed
from sidemeter.ui.themes import Palette

_WIDEST = 78


class Button(NamedTuple):
    keys: Sequence[str]
    """The first is the one shown."""
    text: str
    answer: str


class Answer(NamedTuple):
    button: str
    ticked: list[int]


class Dialog(ModalScreen[Answer]):
    """Text, optionally after a list to tick from, and a row of buttons."""

    DEFAULT_CSS = "Dialog { align: center middle; }"

    def __init__(
        self,
        heading: str,
        text: Callable[[int, list[int]], list[Line]],
        buttons: Sequence[Button],
        keymap: Keymap,
        palette: Callable[[], Palette],
        choices: Sequence[Callable[[int], list[Line]]] = (),
    ) -> None:
        """`text` is given its width and the ticked choices; each choice, its width."""
        super().__init__()
        self._heading, self._text, self._keymap, self.choices = heading, text, keymap, choices
        self._buttons = [*buttons, Button(("esc", "escape", "n", "q"), "cancel" if buttons else "close", "")]
        self.ticked = list(range(len(choices)))
        self._cursor = self._top = 0
        self._follow = False
        self.canvas = Canvas(self._draw, palette, self._move)

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_resize(self, event: events.Resize) -> None:
        self._fit(event.size)

    def show(self, snapshot: Snapshot) -> None:
        """There is a new snapshot, which the text may depend on."""
        self._fit(self.app.size)
        self.canvas.redraw()

    def _fit(self, size: Size) -> None:
        width = min(_WIDEST, size.width)
        self.canvas.styles.width = width
        self.canvas.styles.height = min(size.height, len(self._body(width - 4)[0]) + 4)

    def on_key(self, event: events.Key) -> None:
        event.stop()
        pressed, keys = {event.key, event.character}, self._keymap.keys
        page = max(1, self.canvas.size.height - 5)
        moves = {"up": -1, "down": 1, "page_up": -page, "page_down": page, "top": -1000, "bottom": 1000}
        if button := next((button for button in self._buttons if pressed.intersection(button.keys)), None):
            self.action_answer(button.answer)
        elif event.key == "space" and self.choices:
            self.action_tick(self._cursor)
        elif event.key == "ctrl+c":
            self.app.exit()
        else:
            self._move(sum(lines for name, lines in moves.items() if pressed.intersection(keys[name])))

    def action_answer(self, button: str) -> None:
        if self.is_current:
            self.dismiss(Answer(button, self.ticked))

    def action_tick(self, index: int) -> None:
        self._cursor, self.ticked = index, sorted({index}.symmetric_difference(self.ticked))
        self.canvas.redraw()

    def _move(self, lines: int) -> None:
        cursor = max(0, min(len(self.choices) - 1, self._cursor + lines))
        self._top += lines if cursor == self._cursor else 0  # past the last choice, on through the text
        self._cursor, self._follow = cursor, cursor != self._cursor
        self.canvas.redraw()

    def _body(self, width: int) -> tuple[list[Line], dict[int, int]]:
        """The lines, and the choice on each line that has one."""
        lines: list[Line] = []
        owners = {}
        for index, choice in enumerate(self.choices):
            box = f"{'▌' if index == self._cursor else ' '}[{'x' if index in self.ticked else ' '}] "
            for n, line in enumerate(choice(width - len(box))):
                owners[len(lines)] = index
                lines.append([(" " * len(box) if n else box, "accent"), *line])
        return lines + self._text(width, self.ticked), owners

    def _draw(self, width: int, height: int) -> Frame:
        lines, owners = self._body(width - 4)
        room = max(1, height - 4)
        if self._follow and (own := [y for y, index in owners.items() if index == self._cursor]):
            self._top = min(own[0], max(self._top, own[-1] - room + 1))
        self._top = max(0, min(self._top, len(lines) - room))
        shown = [*lines[self._top : self._top + room], *[[]] * room][:room]
        hotspots = [
            Hotspot(y + 1, f"screen.tick({owners[y + self._top]})") for y in range(room) if y + self._top in owners
        ]
        row: Line = []
        for button in self._buttons:
            label: Line = [(button.keys[0], "title"), (f" {button.text}", "text")]
            x = 2 + width_of(row)
            hotspots.append(Hotspot(room + 2, f"screen.answer('{button.answer}')", x, x + width_of(label)))
            row += [*label, ("  ", "text")]
        more = len(lines) - room - self._top
        hint = "  ".join(filter(None, (f"↓ {more} more" if more > 0 else "", "space unticks" * bool(self.choices))))
        return Frame(
            boxed(self._heading, [], [*shown, styled(hint, "dim"), row[:-1]], width, height), hotspots=hotspots
        )


def paragraphs(texts: Sequence[str], width: int) -> list[Line]:
    return [line for text in texts for line in wrapped(text, width, lead=" " * (len(text) - len(text.lstrip())))]
