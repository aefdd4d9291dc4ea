"""Theme files: every colour on the screen comes from one."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import asdict
from rich.style import Style
from textual.color import Color, ColorParseError
from textual.theme import BUILTIN_THEMES, Theme

from sidemeter.config import Config, Section, read_toml
from sidemeter.errors import SidemeterError
from sidemeter.layout import Role
from sidemeter.places import Places

DEFAULT_THEME = "midnight"

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout at its top.
_SHIPPED = _PACKAGE / "themes" if (_PACKAGE / "themes").is_dir() else _PACKAGE.parents[1] / "themes"


class Palette(Section, frozen=True):
    background: str
    text: str
    dim: str
    border: str
    selection: str
    accent: str
    good: str
    warn: str
    bad: str
    summary: str
    dark: bool = True

    def style(self, role: Role, selected: bool) -> Style:
        colour = {"strong": self.text, "title": self.accent}.get(role) or getattr(self, role)
        return Style(
            color=Color.parse(colour).rich_color,
            bgcolor=Color.parse(self.selection if selected else self.background).rich_color,
            bold=role in ("strong", "title") or (selected and self.selection == self.background) or None,
            dim=(role == "dim" and self.dim == self.text) or None,
        )

    def for_textual(self, name: str) -> Theme:
        """For the few stock widgets: the command palette and the filter box."""
        ansi = self.background.startswith("ansi_")
        return Theme(
            name,
            primary=self.accent,
            accent=self.accent,
            warning=self.warn,
            error=self.bad,
            success=self.good,
            foreground=self.text,
            background=self.background,
            surface=self.background,
            panel=self.selection,
            dark=self.dark,
            ansi=ansi,
            variables=BUILTIN_THEMES["ansi-dark"].variables if ansi else {},
        )


COLOURLESS = msgspec.convert(dict.fromkeys(Palette.__struct_fields__[:-1], "ansi_default"), Palette)
"""For NO_COLOR. Weight and marks carry all that colour did."""


class Themes:
    def __init__(self, places: Places, config: Config) -> None:
        self._choice_file = places.data / "theme"
        self.palettes: dict[str, Palette] = {}
        self.problems: list[str] = []
        for path in (*sorted(_SHIPPED.glob("*.toml")), *sorted((places.config / "themes").glob("*.toml"))):
            try:
                self.palettes[path.stem] = _read_palette(path)
            except SidemeterError as error:
                self.problems.append(f"theme {path.stem} skipped: {error}")
        self._configured = config.theme
        self.chosen = self._remembered() or config.theme or DEFAULT_THEME
        if self.chosen not in self.palettes:
            self.problems.append(f"no theme is named {self.chosen!r}; there are {', '.join(self.palettes)}")
            self.chosen = DEFAULT_THEME

    def choose(self, name: str) -> None:
        if name != self.chosen:
            self.chosen = name
            with suppress(OSError):
                self._choice_file.write_text(f"{name}\n{self._configured}", "utf-8")

    def _remembered(self) -> str:
        """A choice made on screen holds until the config's `theme` is changed."""
        with suppress(OSError, ValueError):
            name, _, configured_then = self._choice_file.read_text("utf-8").partition("\n")
            if configured_then == self._configured and name in self.palettes:
                return name
        return ""


def _read_palette(path: Path) -> Palette:
    palette = read_toml(path, Palette)
    for key, value in asdict(palette).items():
        try:
            if isinstance(value, str):
                Color.parse(value)
        except (ColorParseError, ValueError):
            raise SidemeterError(f"{path}: {key}: {value!r} is not a colour") from None
    return palette
