"""The store's own copy of the prices. Every process writes by it, so they agree whatever config each has read."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from sidemeter.ledger.prices import Prices, Rates
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.store.update import Update


class PriceList(Protocol):
    @property
    def edition(self) -> str:
        """Differs whenever a look-up could answer differently."""

    def prepare(self) -> None:
        """A look-up is coming."""

    def look_up(self, models: Collection[str]) -> Mapping[str, Sequence[Rates]]:
        """An answer for each of `models`, and for any others that come free."""


class PriceBook:
    """The price list is slow to load, so it is asked only about a new model or a new edition."""

    def __init__(self, reader: Reader, price_list: PriceList) -> None:
        self._reader, self._database, self.price_list = reader, reader.database, price_list
        self._edition: str | None = None
        self._prices = Prices({})

    def prepare(self) -> None:
        """Start on the price list in the background, if `adopt` will need it."""
        with self._database.explained():
            if self._stored_edition() != self.price_list.edition:
                self.price_list.prepare()

    def adopt(self) -> None:
        """Make this process's prices the store's, and price again whatever that changes. For a process's start."""
        while True:
            with self._database.transaction():
                if self._stored_edition() == self.price_list.edition:
                    return
                models = self._models_used()
            prices = Prices(self.price_list.look_up(models))
            with self._database.transaction(write=True):
                if self._models_used() <= prices.by_model.keys():  # or a new one came meanwhile
                    self._replace_prices(prices)

    def learn(self, models: Collection[str]) -> None:
        """See that the store has an answer for each model. Not within a transaction, as it can take a while."""
        with self._database.explained():
            prices = self.current()
        if self._edition is None:
            self.adopt()
            self.learn(models)
        elif unknown := {model for model in models if model not in prices.by_model}:
            self._add(self.price_list.look_up(unknown))

    def current(self, models: Collection[str] = ()) -> Prices:
        edition = self._stored_edition()
        if edition != self._edition or not all(model in self._prices.by_model for model in models):
            self._edition, self._prices = edition, self._reader.prices()
        return self._prices

    def _add(self, found: Mapping[str, Sequence[Rates]]) -> None:
        with self._database.transaction(write=True):
            known = self._reader.prices().by_model
            for model in found.keys() - known.keys():
                self._database.set_property("price", model, found[model])
            self._prices = self._reader.prices()

    def _replace_prices(self, prices: Prices) -> None:
        old = self._reader.prices().by_model
        changed = [model for model in self._models_used() if prices.by_model[model] != old.get(model)]
        self._database.sql.execute("DELETE FROM properties WHERE topic = 'price'")
        for model, rates in prices.by_model.items():
            self._database.set_property("price", model, rates)
        self._database.set_property("price edition", "", self.price_list.edition)
        for thread in self._reader.sums.values_of("thread", Query().narrowed(model=changed)):
            update = Update(self._reader, prices)  # one at a time, so that a large history need not fit in memory
            update.judged_whole.add(thread)
            update.finish()

    def _models_used(self) -> set[str]:
        return set(self._reader.sums.values_of("model", Query())) - {""}

    def _stored_edition(self) -> str | None:
        return self._reader.property(str, "price edition")
