"""Textual's driver, made to outlast bytes that are not text and a terminal that has gone."""

import os
import sys
from contextlib import suppress

from textual.driver import Driver

if sys.platform == "win32":
    from textual.drivers.windows_driver import WindowsDriver as _Driver
else:
    from textual.drivers.linux_driver import LinuxDriver

    class _Driver(LinuxDriver):
        def run_input_thread(self) -> None:
            while is_open() and not self.exit_event.is_set():
                with suppress(Exception):  # such as a Latin-1 byte; what was read with it is lost
                    super().run_input_thread()

        def write(self, data: str) -> None:
            """Once a write has failed nothing takes them any more, and the next few would block for good."""
            if is_open():
                super().write(data)


class Terminal(_Driver):
    current: Driver | None = None
    """Textual has no public way to send the terminal a notification."""

    def start_application_mode(self) -> None:
        # Textual starts again on each SIGCONT, which a closing terminal sends too. A second reader would never end.
        if Terminal.current is self:
            return
        super().start_application_mode()  # type: ignore[no-untyped-call]
        Terminal.current = self

    def stop_application_mode(self) -> None:
        Terminal.current = None
        super().stop_application_mode()


def is_open() -> bool:
    return os.isatty(0)
