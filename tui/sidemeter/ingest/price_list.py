"""Rates from genai-prices, overridden by any that the user named.

The library takes 20 MB and a sixth of a second to load, so it runs in a short-lived process.
"""

import gc
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

from msgspec import json

from sidemeter.config import Price
from sidemeter.errors import SidemeterError
from sidemeter.ingest.values import model_name
from sidemeter.ledger.prices import Rates, named_rates, picos_a_token
from sidemeter.processes import last_words, own_module
from sidemeter.units import millis

Library = Callable[[Collection[str]], dict[str, list[Rates]]]


class GenaiPrices:
    def __init__(self, named: Mapping[str, Price]) -> None:
        self._named = {model_name(model): [named_rates(price)] for model, price in named.items()}
        self._library: Library | None = None

    @property
    def edition(self) -> str:
        library = find_spec("genai_prices")
        installed = os.stat(library.origin).st_mtime_ns if library and library.origin else 0
        return json.encode([installed, self._named], order="sorted").decode()

    def prepare(self) -> None:
        self._library = self._library or _start_library()

    def look_up(self, models: Collection[str]) -> dict[str, list[Rates]]:
        library, self._library = self._library or _start_library(), None
        listed = library({*models, *self._named})
        return {model: [*self._named.get(model, ()), *rates] for model, rates in listed.items()}


def _start_library() -> Library:
    """It loads in the background, and answers one question."""
    from subprocess import PIPE, Popen

    process = Popen(own_module(__name__), stdin=PIPE, stdout=PIPE, stderr=PIPE)

    def ask(models: Collection[str]) -> dict[str, list[Rates]]:
        # A whole line, since a worker forked meanwhile keeps the pipe from closing.
        answer, errors = process.communicate(json.encode(list(models)) + b"\n")
        if process.returncode:
            raise SidemeterError(f"cannot read the price list: {last_words(errors)}")
        return json.decode(answer, type=dict[str, list[Rates]])

    return ask


def listed_rates(models: Collection[str]) -> dict[str, list[Rates]]:
    """Rates for `models` and for every Claude model, so that a second look-up is rare."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    claude = next(provider for provider in snapshot.providers if provider.id == "anthropic")
    found = {model_name(info.id.removesuffix("-latest")): list(_rates(info)) for info in claude.models}
    for model in set(models) - set(found):
        try:
            found[model] = found.get(model_name(model)) or list(
                _rates(snapshot.find_provider_model(model, None, None, None)[1])
            )
        except LookupError:
            found[model] = []
    return found


def _rates(info: Any) -> Iterator[Rates]:
    """Flatten a model's dated changes, fast mode, service tiers and long-prompt tiers into rows."""
    conditions = [*(info.prices if isinstance(info.prices, list) else ()), *(info.price_variants or ())]
    dates = {day for condition in conditions if (day := getattr(condition.constraint, "start_date", None))}
    tiers = {variant.when.get("service_tier", "default") for variant in info.price_variants or ()} - {"default"}
    modes = [(False, ""), (True, ""), *((False, tier) for tier in sorted(tiers))]
    for start in (
        datetime.fromtimestamp(0, UTC),
        *(datetime(day.year, day.month, day.day, tzinfo=UTC) for day in dates),
    ):
        for fast, service_tier in modes:
            price = info.get_prices(start, {"speed": "fast"} if fast else {"service_tier": service_tier or "default"})
            plain = price.input_mtok
            write = price.cache_write_mtok or plain
            listed = (
                plain,
                price.output_mtok,
                price.cache_read_mtok or plain,
                write,
                price.cache_write_1h_mtok or write,
            )
            search = picos_a_token(float(price.web_searches_kcount or 0) * 1000)
            for above in {-1, *(tier.start for rate in listed for tier in getattr(rate, "tiers", ()))}:
                fresh, output, read, write_5m, write_1h = (_at_tier(rate, above) for rate in listed)
                if fresh:
                    per_token = (fresh, output, read, write_5m, write_1h)
                    yield Rates(*per_token, search, millis(start), fast, above, tier=service_tier)


def _at_tier(rate: Any, above: int) -> int:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return picos_a_token(float(reached[-1] if reached else getattr(rate, "base", rate) or 0))


def _load_library() -> None:
    """Without pydantic's search for plugins, or the package's own module with its downloader: nearly half the time."""
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    if package := find_spec("genai_prices"):
        sys.modules[package.name] = module_from_spec(package)
    import_module("genai_prices.data")


if __name__ == "__main__":
    gc.disable()  # with the abrupt exit, this saves a sixth of the time
    _load_library()
    sys.stdout.buffer.write(json.encode(listed_rates(json.decode(sys.stdin.buffer.readline()))))
    sys.stdout.flush()
    os._exit(0)
