"""Faults that a user can act on."""


class SidemeterError(Exception):
    """Its message is one line that names the cause, and is all that the user is shown."""


class StoreError(SidemeterError):
    """The store cannot be opened or written. Whatever was being written can be offered again."""


def describe(error: BaseException | None) -> str:
    """An unforeseen error's type and place, and never its text, which could quote a prompt."""
    where, trace = "", error.__traceback__ if error else None
    while trace:
        where, trace = f" in {trace.tb_frame.f_code.co_qualname}, line {trace.tb_lineno}", trace.tb_next
    return type(error).__name__ + where
