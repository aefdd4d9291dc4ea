"""Running Claude Code's and tmux's own commands, never through a shell."""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

from sidemeter.errors import SidemeterError
from sidemeter.ingest.values import clean

_TIMEOUT_S = 10


def find_program(program: str) -> str | None:
    """Never in the working folder, which may be anyone's project. `shutil.which` looks there first on Windows."""
    if os.path.dirname(program):
        return program
    endings = [*os.environ.get("PATHEXT", "").split(os.pathsep), ""] if os.name == "nt" else [""]
    for folder in filter(os.path.isabs, os.get_exec_path()):
        for ending in endings:
            if found := shutil.which(os.path.join(folder, program + ending)):
                return found
    return None


async def run_program(program: str, *arguments: str, env: Mapping[str, str] | None = None) -> bytes:
    """Its output, or an error that says what went wrong."""
    shown, path = " ".join((program, *arguments)), find_program(program)
    if path is None:
        raise SidemeterError(f"`{program}` is not on the PATH, so `{shown}` cannot run")
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            path, *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env
        )
    except OSError as error:
        raise SidemeterError(f"`{shown}` cannot run: {error.strerror}") from error
    try:
        output, errors = await asyncio.wait_for(process.communicate(), _TIMEOUT_S)
    except TimeoutError:
        process.kill()
        raise SidemeterError(f"`{shown}` did not finish in time") from None
    if process.returncode:
        raise SidemeterError(f"`{shown}` failed: {clean((errors or output).decode(errors='replace'), 200)}")
    return output


async def jump_to_pane(tmux: str) -> None:
    """Bring a session's tmux pane, written like `work:@0.%3`, to the front."""
    pane = "%" + tmux.rpartition("%")[2]
    if not pane[1:].isdecimal():
        raise SidemeterError(f"{tmux!r} is not a tmux pane")
    await run_program("tmux", "select-window", "-t", pane, ";", "select-pane", "-t", pane)
    with suppress(SidemeterError):  # with no client attached, the pane is selected for whoever attaches next
        await run_program("tmux", "switch-client", "-t", pane)
