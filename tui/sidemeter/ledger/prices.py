"""What tokens cost. Rates are whole pico-dollars a token, so that no float is ever summed."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidemeter.config import Price
from sidemeter.request import WITHOUT_TOKENS, Basis, Billed, Request

_US_ONLY_TENTHS = 11


class Rates(Struct, frozen=True):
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
    named: bool = False
    """The user named it."""
    tier: str = ""

    def cost(self, usage: Billed) -> int:
        return to_nanos(
            usage.input * self.input
            + usage.output * self.output
            + usage.read * self.read
            + (usage.write - usage.write_1h) * self.write
            + usage.write_1h * self.write_1h
            + usage.searches * self.search
        )

    def scaled(self, numerator: int, denominator: int) -> "Rates":
        per_token = ("input", "output", "read", "write", "write_1h")
        return replace(self, **{name: getattr(self, name) * numerator // denominator for name in per_token})


USUAL_RATES = Rates(input=10**6, output=5 * 10**6, read=10**5, write=125 * 10**4, write_1h=2 * 10**6, search=0)
"""The API's usual proportions, for a model whose own are not known."""


def to_nanos(picos: int) -> int:
    return (picos + 500) // 1000


def picos_a_token(usd_a_million: float) -> int:
    return round(usd_a_million * 10**6)


def named_rates(price: Price) -> Rates:
    """A price that the user named. Cache writes default to the API's usual multiples of input."""
    write = price.input * 1.25 if price.cache_write is None else price.cache_write
    write_1h = price.input * 2 if price.cache_write_1h is None else price.cache_write_1h
    a_cent = 10**10
    return Rates(
        input=picos_a_token(price.input),
        output=picos_a_token(price.output),
        read=picos_a_token(price.cache_read),
        write=picos_a_token(write),
        write_1h=picos_a_token(write_1h),
        search=a_cent,
        named=True,
    )


class Prices:
    def __init__(self, by_model: Mapping[str, Sequence[Rates]]) -> None:
        """A model with no rates has been looked up and is unknown."""
        self.by_model = {
            model: sorted(rates, key=lambda row: (row.named, row.tier, row.since, row.fast, row.above), reverse=True)
            for model, rates in by_model.items()
        }

    def rates(self, usage: Billed, at: int, listed: bool = False) -> Rates | None:
        """The user's own, if there are any and the `listed` ones are not asked for."""
        for rates in self.by_model.get(usage.model, ()):
            if rates.named:
                if not listed:
                    return rates
            elif rates.tier and rates.tier != usage.tier:
                continue
            elif rates.since <= at and rates.fast <= usage.fast and (rates.above < 0 or usage.prompt > rates.above):
                return rates.scaled(_US_ONLY_TENTHS, 10) if usage.us_only else rates
        return None

    def rates_of(self, request: Request) -> Rates | None:
        """For a model that is not listed, those that its reported cost implies."""
        if listed := self.rates(request.context, request.at):
            return listed
        at_usual_rates = USUAL_RATES.cost(request)
        if request.reported_cost is None or not at_usual_rates:
            return None
        return USUAL_RATES.scaled(request.reported_cost, at_usual_rates)

    def price(self, request: Request) -> tuple[int, Basis, int | None]:
        """Its cost, what that rests on, and what the client counts it as, which is None where that cannot be known.

        A price that the user named comes first, then the cost that the client reported, and then the price list.
        """
        if request.basis in WITHOUT_TOKENS:
            return 0, request.basis, 0
        context = request.last_pass or request
        rates, reported = self.rates(context, request.at), request.reported_cost
        if reported is not None and request.side_passes:  # it takes those in, and they have rows of their own
            reported = max(0, reported - sum(self._listed_cost(each, request.at) for each in request.side_passes))
        if rates and rates.named:
            listed = self.rates(context, request.at, listed=True)
            if reported is None and listed:
                reported = listed.cost(request)
            return rates.cost(request), "estimated", reported
        if reported is not None:
            return reported, "reported", reported
        if rates:
            cost = rates.cost(request)
            return cost, "estimated", cost
        return 0, "unpriced", 0

    def _listed_cost(self, usage: Billed, at: int) -> int:
        rates = self.rates(usage, at, listed=True)
        return rates.cost(usage) if rates else 0
