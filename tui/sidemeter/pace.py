"""Lets a burst through at once, and slows a steady stream."""

import time


class Pace:
    """A token bucket. It is what keeps a lone event instant and a busy fleet cheap."""

    def __init__(self, a_second: float, burst: float) -> None:
        self._rate, self._most = a_second, burst
        self._tokens, self._counted = float(burst), time.monotonic()

    def delay(self, size: float = 1) -> float:
        """Seconds until the next turn is due."""
        now = time.monotonic()
        self._tokens, self._counted = min(self._most, self._tokens + (now - self._counted) * self._rate), now
        return max(0.0, (size - self._tokens) / self._rate)

    def take(self, size: float = 1) -> bool:
        """Whether the turn was due. One taken early still counts, so a stream faster than the rate never earns any."""
        due = not self.delay(size)
        self._tokens = max(0.0, self._tokens - size)
        return due


def until_next_second() -> float:
    """For all that is done each second. Waking costs more than most of it, so it shares one."""
    return 1.005 - time.time() % 1
