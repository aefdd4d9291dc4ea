"""The settings of a command that collects: the config file, with the command line's options over it."""

import gc
import ipaddress
import os
import sys
from argparse import Namespace
from urllib.parse import urlsplit

from msgspec.structs import replace

from sidemeter.commands.shell import open_store, settings
from sidemeter.config import Config, Receiver
from sidemeter.errors import SidemeterError
from sidemeter.places import Places

_FORWARD = "--forward (receiver.forward in the config)"


def collecting_settings(options: Namespace) -> tuple[Places, Config]:
    """An older store is migrated here, where its progress can be shown."""
    places, config = settings(options)
    receiver = replace(
        config.receiver,
        listen=options.listen or config.receiver.listen,
        forward=options.forward or config.receiver.forward,
    )
    receiver = checked(receiver)
    open_store(places).close()
    return places, replace(config, receiver=receiver)


def checked(receiver: Receiver) -> Receiver:
    """As it will be used, or an error if it cannot be."""
    token = os.environ.get("SIDEMETER_TOKEN") or receiver.token
    receiver = replace(receiver, listen=receiver.listen.strip("[]"), token=token.strip())
    if receiver.listen:
        _check_listen(receiver)
    if receiver.forward:
        _check_forward(receiver)
    return receiver


def tune_interpreter() -> None:
    """Under a flood the store's thread must give way quickly, and full collections must be rare."""
    sys.setswitchinterval(0.001)
    gc.set_threshold(10_000, 20, 100)


def _check_listen(receiver: Receiver) -> None:
    try:
        ipaddress.ip_address(receiver.listen)
    except ValueError:
        raise SidemeterError(
            f"--listen (receiver.listen in the config): {receiver.listen!r} is not an IP address like 0.0.0.0"
        ) from None
    if not receiver.token:
        raise SidemeterError("--listen needs a bearer token: set SIDEMETER_TOKEN, or receiver.token in the config")


def _check_forward(receiver: Receiver) -> None:
    try:
        url = urlsplit(receiver.forward)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError
    except ValueError:
        raise SidemeterError(f"{_FORWARD} needs an OTLP/HTTP endpoint, like http://collector.example:4318") from None
    if receiver.is_at(receiver.forward):
        raise SidemeterError(f"{_FORWARD} points at sidemeter's own port, which would send telemetry round in a loop")
