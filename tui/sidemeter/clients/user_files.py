"""Reading and changing files that belong to the user, and losing nothing of them."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sidemeter.errors import SidemeterError


def read_text(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise SidemeterError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SidemeterError(f"{path} is not UTF-8 text, and was left alone") from error


def check_unchanged(path: Path, text: str) -> None:
    if read_text(path) != text:
        raise SidemeterError(f"{path} changed while the question was open; nothing was written, so try again")


def is_read_only(path: Path) -> bool:
    """By its mode too, which says what its owner wants even where root or a rename could get round it."""
    return path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK))


def check_writable(path: Path) -> None:
    if is_read_only(path):
        raise SidemeterError(f"{path} is read-only, and was left alone; make it writable, and try again")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SidemeterError(f"cannot change {error.filename or 'its folder'}: {error.strerror}") from error


def write_atomically(path: Path, text: str) -> None:
    """Through any symlink, keeping the file's mode and owner. A reader sees the old text or the new, whole."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(text.encode(errors="backslashreplace"))  # half an emoji goes back as the escape that it was
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            status = target.stat()
            os.chmod(draft, stat.S_IMODE(status.st_mode))
            if os.name == "posix" and status.st_uid != os.getuid():
                os.chown(draft, status.st_uid, status.st_gid)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def indent_of(json_text: str) -> str | int:
    """The file's own, as `json.dumps` takes it."""
    indented = re.search(r'^[ \t]+(?=")', json_text, re.MULTILINE)
    return indented[0] if indented else 2
