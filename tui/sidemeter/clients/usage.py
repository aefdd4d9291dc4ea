"""Token counts as most providers give them, with the cache's part inside the input."""

from typing import NamedTuple


class Counts(NamedTuple):
    """In the order of a `Request`'s fields."""

    input: int
    output: int
    read: int
    write: int


def split_prompt(prompt: int, output: int, read: int, write: int = 0) -> Counts:
    read = min(read, prompt)
    write = min(write, prompt - read)
    return Counts(prompt - read - write, output, read, write)
