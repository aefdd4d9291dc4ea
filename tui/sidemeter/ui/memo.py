"""Most of a frame is the frame before."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Keeps each part of a frame for as long as it is drawn in every frame from equal inputs."""

    def __init__(self) -> None:
        self._last: dict[object, tuple[object, Any]] = {}
        self._current: dict[object, tuple[object, Any]] = {}

    def next_frame(self) -> None:
        self._last, self._current = self._current, {}

    def part(self, name: object, inputs: object, draw: Callable[[], T]) -> T:
        kept = self._last.get(name)
        self._current[name] = kept if kept and kept[0] == inputs else (inputs, draw())
        drawn: T = self._current[name][1]
        return drawn
