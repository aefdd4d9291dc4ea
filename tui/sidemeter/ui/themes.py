"""Theme files: every colour on the screen comes from one."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import asdict
from rich.style import Style
from textual.app import App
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

    @lru_cache(maxsize=64)  # noqa: B019 - palettes are few, and live as long as the app
    def style(self, role: Role, selected: bool) -> Style:
        colour = {"strong": self.text, "title": self.accent}.get(role) or getattr(self, role)
        return Style(
            color=Color.parse(colour).rich_color,
            bgcolor=Color.parse(self.selection if selected else self.background).rich_color,
            bold=role in ("strong", "title") or (selected and self.selection == self.background) or None,
            dim=(role == "dim" and self.dim == self.text) or None,
        )

    def for_textual(self, name: str) -> Theme:
        """For the style sheet and the stock widgets."""
        ansi = self.background.startswith("ansi_")
        stock = BUILTIN_THEMES["ansi-dark"].variables if ansi else {}
        ours = {
            "dim": self.dim,
            "frame": self.border,
            "selection": self.selection,
            "scrollbar-background": self.background,
            "scrollbar": self.border,
        }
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
            variables=stock | ours,
        )


COLOURLESS = msgspec.convert(dict.fromkeys(Palette.__struct_fields__[:-1], "ansi_default"), Palette)
"""For NO_COLOR. Weight and marks carry all that colour did."""


class ThemedApp(App[None], inherit_bindings=False):
    """One whose themes are the files', and nothing else."""

    def __init__(self, themes: "Themes") -> None:
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.themes = themes
        stock = set(self.available_themes)
        for name in themes.palettes:
            self.register_theme(self._palette_named(name).for_textual(name))
        self.theme = themes.chosen
        for name in stock - themes.palettes.keys():
            self.unregister_theme(name)

    @property
    def palette(self) -> Palette:
        return self._palette_named(self.theme)

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda _: self.themes.choose(self.theme))

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return dict.fromkeys(("dim", "frame", "selection"), "grey")

    def _palette_named(self, name: str) -> Palette:
        return COLOURLESS if self.no_color else self.themes.palettes[name]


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
