"""Lets a burst through at once, and slows a steady stream."""

import time


class Pace:
    """A token bucket. It is what keeps a lone event instant and a busy fleet cheap."""

    def __init__(self, a_second: float, burst: int) -> None:
        self._rate, self._most = a_second, burst
        self._tokens, self._counted = float(burst), time.monotonic()

    def delay(self) -> float:
        """Seconds until the next turn is due."""
        now = time.monotonic()
        self._tokens, self._counted = min(self._most, self._tokens + (now - self._counted) * self._rate), now
        return max(0.0, (1 - self._tokens) / self._rate)

    def take(self) -> None:
        self._tokens = max(0.0, self._tokens - 1)
