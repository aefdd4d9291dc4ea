"""The user's config.toml. Every key has a default, and an unknown key is an error."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from sidemeter.errors import SidemeterError
from sidemeter.units import MINUTE, parse_span

T = TypeVar("T")
Dollars = Annotated[float, Meta(ge=0, le=1e6)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Rate = Annotated[float, Meta(ge=0, le=10_000)]

EVERY_ADDRESS = ("0.0.0.0", "::")


class Span(int):
    """Milliseconds, written like "5m"."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Alerts(Section, frozen=True):
    """A threshold of zero turns its alert off."""

    miss_usd: Dollars = 0.5
    miss_cluster: Annotated[int, Meta(ge=0)] = 3
    rate_usd_per_hour: Dollars = 100
    daily_budget_usd: Dollars = 0
    session_budget_usd: Dollars = 0
    expiry_usd: Dollars = 0.5
    expiry_warning: Span = Span(MINUTE)
    lifetime_fell: bool = True
    summary_percent: Percent = 25
    plan_percent: Percent = 90
    silent_after: Span = Span(2 * MINUTE)
    bell: bool = True
    notify: bool = True
    command: tuple[str, ...] = ()


class Guards(Section, frozen=True):
    agent_cost_usd: Dollars = 0
    agent_idle: Span = Span(0)


class Receiver(Section, frozen=True):
    grpc_port: Port = 4317
    http_port: Port = 4318
    listen: str = ""
    token: str = ""
    forward: str = ""
    forward_headers: dict[str, str] = {}

    def is_at(self, url: str) -> bool:
        with suppress(ValueError):
            parts = urlsplit(url)
            here = parts.hostname in ("localhost", "127.0.0.1", "::1", *EVERY_ADDRESS, self.listen)
            return here and parts.port in (self.grpc_port, self.http_port)
        return False


class Price(Section, frozen=True):
    """Dollars for a million tokens."""

    input: Rate
    output: Rate
    cache_read: Rate
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None


class Config(Section, frozen=True):
    idle_after: Span = Span(2 * MINUTE)
    theme: str = ""
    claude_folders: tuple[str, ...] = ()
    alerts: Alerts = Alerts()
    guards: Guards = Guards()
    receiver: Receiver = Receiver()
    prices: dict[str, Price] = {}
    keys: dict[str, str] = {}


def load_config(path: Path) -> Config:
    return read_toml(path, Config) if path.exists() else Config()


def read_toml(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=shape, dec_hook=_decode_span)
    except OSError as error:
        raise SidemeterError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SidemeterError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (msgspec.DecodeError, RecursionError) as error:
        problem = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))
        raise SidemeterError(f"{path}: {problem.replace('Object contains unknown field', 'unknown key')}") from error


def _decode_span(_: type, written: Any) -> Span:
    return Span(0 if written in (0, "0") else parse_span(str(written)))
