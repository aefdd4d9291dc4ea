"""What tokens cost. Rates are whole pico-dollars a token, so that no float is ever summed."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from sidemeter.config import Price
from sidemeter.events import Usage


class Rates(Struct, array_like=True, frozen=True):
    """One row of a model's price list, with the conditions under which it holds."""

    input: int
    output: int
    read: int
    write: int
    write_1h: int
    search: int
    since: int = 0
    fast: bool = False
    above: int = -1
    """It holds for prompts of more tokens than this."""

    def cost(self, usage: Usage) -> int:
        return to_nanos(
            usage.input * self.input
            + usage.output * self.output
            + usage.read * self.read
            + (usage.write - usage.write_1h) * self.write
            + usage.write_1h * self.write_1h
            + usage.searches * self.search
        )


def to_nanos(picos: int) -> int:
    return (picos + 500) // 1000


def picos_a_token(usd_a_million: float) -> int:
    return round(usd_a_million * 10**6)


def named_rates(price: Price) -> Rates:
    """A price that the user named. Cache writes default to the API's usual multiples of input."""
    write = price.input * 1.25 if price.cache_write is None else price.cache_write
    write_1h = price.input * 2 if price.cache_write_1h is None else price.cache_write_1h
    a_cent = 10**10
    per_token = [picos_a_token(rate) for rate in (price.input, price.output, price.cache_read, write, write_1h)]
    return Rates(per_token[0], per_token[1], per_token[2], per_token[3], per_token[4], search=a_cent)


class Prices:
    def __init__(self, by_model: Mapping[str, Sequence[Rates]]) -> None:
        """A model with no rates has been looked up and is unknown."""
        self.by_model = {
            model: sorted(rates, key=lambda row: (row.since, row.fast, row.above), reverse=True)
            for model, rates in by_model.items()
        }

    def rates(self, usage: Usage, at: int) -> Rates | None:
        for rates in self.by_model.get(usage.model, ()):
            if rates.since <= at and rates.fast <= usage.fast and (rates.above < 0 or usage.prompt > rates.above):
                return rates
        return None
