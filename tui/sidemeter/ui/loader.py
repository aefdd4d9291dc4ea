"""Reads pages from the store off the screen's thread. A page that fails gives a message, and harms nothing else."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from typing import TypeVar

from sidemeter.clients import registry
from sidemeter.errors import SidemeterError, describe
from sidemeter.ledger.snapshot import Snapshot
from sidemeter.places import Places
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.ui.pages.page import Look

T = TypeVar("T")

_REFRESH_S = 2
_REST_FACTOR = 50
"""A costly page is refreshed seldom."""
_STEPS_BETWEEN_CHECKS = 2000


class Loader:
    def __init__(self, places: Places, latest: Callable[[], Snapshot], is_paused: Callable[[], bool]) -> None:
        self._places, self._latest, self._is_paused = places, latest, is_paused

    def now(self) -> int:
        return self._latest().now

    async def turns(self) -> AsyncIterator[None]:
        """At once, and then whenever a refresh is due."""
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            yield
            await asyncio.sleep(max(_REFRESH_S, min(60, _REST_FACTOR * (clock() - began))))
            while self._is_paused():
                await asyncio.sleep(_REFRESH_S)

    async def load(self, read: Callable[[Look], T], width: int) -> tuple[T | None, str]:
        """What was read, or why it could not be. Cancelling it ends its queries."""
        abandoned = threading.Event()
        try:
            return await asyncio.to_thread(self._read, read, self._latest(), max(10, width), abandoned), ""
        except SidemeterError as error:
            return None, str(error)
        except Exception as error:
            return None, fault_message(error)
        finally:
            abandoned.set()

    def _read(self, read: Callable[[Look], T], snapshot: Snapshot, width: int, abandoned: threading.Event) -> T:
        with closing(Database(self._places.store)) as database:
            database.sql.set_progress_handler(abandoned.is_set, _STEPS_BETWEEN_CHECKS)
            return read(Look(Reader(database, registry.scope(self._places)), snapshot, width))


def fault_message(error: Exception) -> str:
    return f"This view failed on an unexpected {describe(error)}. Collecting goes on."
