"""Faults that a user can act on."""


class SidemeterError(Exception):
    """Its message is one line that names the cause, and is all that the user is shown."""


class StoreError(SidemeterError):
    """The store cannot be opened or written. Whatever was being written can be offered again."""
