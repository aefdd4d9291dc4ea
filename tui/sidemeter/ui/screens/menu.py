"""A list to choose from, which typing narrows. Textual's own command palette crashes on a burst of keys."""

from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

_PAGE = 10


class Menu(ModalScreen[str], inherit_bindings=False):
    """It is dismissed with the key of the choice, which is empty if there was none."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, action, priority=True)
        for keys, action in (
            ("enter", "choose"),
            ("escape", "cancel"),
            ("ctrl+c", "app.quit"),
            ("up", "move(-1)"),
            ("down", "move(1)"),
            ("pageup", f"move(-{_PAGE})"),
            ("pagedown", f"move({_PAGE})"),
        )
    ]

    def __init__(self, heading: str, choices: Mapping[str, str], current: str = "") -> None:
        """`choices` has the label of each key."""
        super().__init__()
        self._heading, self._choices, self._current = heading, choices, current
        self._typing = Input(placeholder="type to narrow it", compact=True, max_length=80)
        self._options = OptionList(compact=True)
        self._options.can_focus = False
        self._listed_for: str | None = None

    def compose(self) -> ComposeResult:
        box = Vertical(self._typing, self._options, id="box")
        box.border_title = Content(self._heading)
        box.styles.width = max(24, *map(len, self._choices.values())) + 6
        yield box

    def on_mount(self) -> None:
        self.set_focus(self._typing)
        self._narrow()

    def on_input_changed(self) -> None:
        self._narrow()

    def on_option_list_option_selected(self) -> None:
        self.action_choose()

    def action_move(self, lines: int) -> None:
        self._narrow()
        if self._options.option_count:
            self._options.highlighted = (self._options.highlighted or 0) + lines

    def action_choose(self) -> None:
        self._narrow()
        if self.is_active and (chosen := self._options.highlighted_option):
            self.dismiss(chosen.id)

    def action_cancel(self) -> None:
        if self.is_active:
            self.dismiss("")

    def _narrow(self) -> None:
        """To those with every typed word, and first those that start with it."""
        typed = self._typing.value.casefold().strip()
        if typed == self._listed_for:
            return
        self._listed_for, labels = typed, {key: label.casefold() for key, label in self._choices.items()}
        keys = [key for key, label in labels.items() if all(word in label for word in typed.split())]
        keys.sort(key=lambda key: not labels[key].startswith(typed))
        self._options.set_options([Option(Content(self._choices[key]), id=key) for key in keys])
        if keys:
            self._options.highlighted = keys.index(self._current) if self._current in keys and not typed else 0
