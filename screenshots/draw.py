"""Redraws the screenshots from the demo, with a fixed clock.

.ci/uv run python -m screenshots.draw            the ones kept here
.ci/uv run python -m screenshots.draw FOLDER     every view and dialog, at five sizes, dark and light
"""

import asyncio
import html
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from rich.cells import cell_len

from tests.staging import demo

SCENES = {
    "agents": "",
    "agent": "down down enter",
    "miss": "tab enter",
    "misses": "2",
    "context": "3",
    "advice": "4",
    "history": "5",
    "explorer": "5 down down down down down down down enter enter",
    "split": "5 b",
    "limits": "l enter",
    "log": "6",
    "stop": "down down down x",
    "stop-idle": "X",
    "help": "?",
    "filter": "/ o r d e r",
    "palette": "ctrl+p",
    "connect": "c",
}
KEPT = {
    ((55, 45), "midnight"): ("agents", "miss"),
    ((120, 38), "midnight"): ("agents", "explorer"),
    ((44, 16), "midnight"): ("agents",),
    ((80, 24), "midnight"): ("stop-idle",),
    ((80, 24), "paper"): ("agents",),
}
_SIZES = ((44, 16), (55, 45), (80, 24), (120, 38), (200, 50))
EVERYTHING = {(size, theme): SCENES for size in _SIZES for theme in ("midnight", "paper")}


def mended(picture):
    """Drop the web font, so that viewing fetches nothing, and give wide characters the two cells that Rich denies."""

    def widen(text):
        content = html.unescape(text[3])
        return f'textLength="{float(text[1]) * cell_len(content) / len(content):g}"{text[2]}{text[3]}<'

    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    return re.sub(r'textLength="([\d.]+)"([^>]*>)([^<\n]+)<', widen, picture)


async def draw(folder, size, theme, scenes):
    with tempfile.TemporaryDirectory() as scratch:
        async with demo(Path(scratch), size) as staged:
            staged.app.theme = theme
            await staged.settle(8)
            for scene in scenes:
                await staged.press(*SCENES[scene].split())
                picture = mended(staged.app.export_screenshot(title="sidemeter"))
                (folder / f"{scene}-{size[0]}x{size[1]}-{theme}.svg").write_text(picture, "utf-8")
                await staged.press("escape", "escape", "1", "escape", "home")


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    time.tzset()
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    target.mkdir(exist_ok=True)
    for (size, theme), scenes in (EVERYTHING if sys.argv[1:] else KEPT).items():
        asyncio.run(draw(target, size, theme, scenes))
