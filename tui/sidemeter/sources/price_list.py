"""Rates from genai-prices, overridden by any that the user named.

The library takes 30 MB and a third of a second to load, so it runs in a short-lived process.
"""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

from msgspec import json

from sidemeter.config import Price
from sidemeter.errors import SidemeterError
from sidemeter.ledger.prices import Rates, named_rates, picos_a_token
from sidemeter.processes import last_words, own_module
from sidemeter.sources.values import model_name
from sidemeter.units import millis


class GenaiPrices:
    def __init__(self, named: Mapping[str, Price]) -> None:
        self._named = {model_name(model): [named_rates(price)] for model, price in named.items()}

    @property
    def edition(self) -> str:
        library = find_spec("genai_prices")
        installed = os.stat(library.origin).st_mtime_ns if library and library.origin else 0
        return json.encode([installed, self._named], order="sorted").decode()

    def look_up(self, models: Collection[str]) -> dict[str, list[Rates]]:
        return _ask_library(models) | self._named


def _ask_library(models: Collection[str]) -> dict[str, list[Rates]]:
    import subprocess

    answer = subprocess.run(own_module(__name__), input=json.encode(list(models)), capture_output=True, check=False)
    if answer.returncode:
        raise SidemeterError(f"cannot read the price list: {last_words(answer.stderr)}")
    return json.decode(answer.stdout, type=dict[str, list[Rates]])


def listed_rates(models: Collection[str]) -> dict[str, list[Rates]]:
    """Rates for `models` and for every Claude model, so that a second look-up is rare."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    claude = next(provider for provider in snapshot.providers if provider.id == "anthropic")
    found = {model_name(info.id.removesuffix("-latest")): list(_rates(info)) for info in claude.models}
    for model in set(models) - set(found):
        try:
            found[model] = list(_rates(snapshot.find_provider_model(model, None, None, None)[1]))
        except LookupError:
            found[model] = []
    return found


def _rates(info: Any) -> Iterator[Rates]:
    """Flatten a model's dated changes, fast mode and long-prompt tiers into rows."""
    conditions = [*(info.prices if isinstance(info.prices, list) else ()), *(info.price_variants or ())]
    dates = {day for condition in conditions if (day := getattr(condition.constraint, "start_date", None))}
    for start in (
        datetime.fromtimestamp(0, UTC),
        *(datetime(day.year, day.month, day.day, tzinfo=UTC) for day in dates),
    ):
        for fast in (False, True):
            price = info.get_prices(start, {"speed": "fast"} if fast else None)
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
                    yield Rates(fresh, output, read, write_5m, write_1h, search, millis(start), fast, above)


def _at_tier(rate: Any, above: int) -> int:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return picos_a_token(float(reached[-1] if reached else getattr(rate, "base", rate) or 0))


if __name__ == "__main__":
    sys.stdout.buffer.write(json.encode(listed_rates(json.decode(sys.stdin.buffer.read()))))
