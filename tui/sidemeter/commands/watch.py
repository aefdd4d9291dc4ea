"""`sidemeter` and `sidemeter demo`: the live screen."""

import asyncio
import sys
from argparse import Namespace
from pathlib import Path

from sidemeter.commands.collecting import collecting_settings, tune_interpreter
from sidemeter.errors import SidemeterError
from sidemeter.monitor.desktop import route_here
from sidemeter.monitor.monitor import Monitor
from sidemeter.processes import for_good


def watch(options: Namespace) -> int:
    places, config = collecting_settings(options)
    _need_terminal()
    tune_interpreter()
    monitor = Monitor(places, config, options.debug_file, route=route_here(has_terminal=True))
    monitor.collector.prepare()  # in another process, while Textual loads in this one
    with for_good():
        from sidemeter.ui import run

    asyncio.run(run.watch(monitor))
    return 0


def demo(_: Namespace) -> int:
    import tempfile

    from sidemeter.demo.stage import Stage
    from sidemeter.ui import run

    _need_terminal()
    tune_interpreter()
    with tempfile.TemporaryDirectory(prefix="sidemeter-demo-") as folder:
        stage = Stage(Path(folder))
        asyncio.run(run.watch(stage.monitor, beside=stage.play))
    return 0


def _need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SidemeterError("the live screen needs a terminal; `sidemeter serve` and `sidemeter report` do not")
