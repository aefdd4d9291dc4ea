"""The checks that concern no one client, each with its remedy."""

from collections.abc import Iterable, Iterator

from sidemeter.clients.base import Finding
from sidemeter.config import Receiver
from sidemeter.ingest.files import Catalogue
from sidemeter.ingest.ports import holder_of, listen_error, loopbacks
from sidemeter.places import Places
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import plural


def check_ports(receiver: Receiver) -> Iterator[Finding]:
    for key, port in (("grpc_port", receiver.grpc_port), ("http_port", receiver.http_port)):
        if not any(listen_error(host, port) for host in loopbacks()):
            remedy = (
                "Keep `sidemeter` open, or run `sidemeter setup --service`; until then, summaries are not itemised."
            )
            yield Finding("note", "ports", f"nothing is listening on {port}", remedy)
        elif (holder := holder_of(port)).is_sidemeter:
            yield Finding("ok", "ports", f"{holder.name} is listening on {port}")
        else:
            remedy = f"Stop it, or set receiver.{key} in the config and run `sidemeter setup` again."
            yield Finding("fault", "ports", f"{port} is held by {holder.name}", remedy)


def check_files(catalogue: Catalogue, known: Iterable[str]) -> Iterator[Finding]:
    """`known` are the problems that reading what is new has met."""
    for file in catalogue.scan():
        try:
            open(file.path, "rb").close()
        except OSError as error:
            catalogue.note_failure(file.path, error)
    for problem in dict.fromkeys([*known, *catalogue.unreadable.values()]):
        yield Finding("fault", "files", problem, "Until it can be read, its requests are left out.")


def check_store(reader: Reader, places: Places) -> Iterator[Finding]:
    by_model = {model: tally for (model,), tally in reader.sums.by(Query(), "model")}
    listed = reader.prices().by_model
    unlisted = {
        model: tally for model, tally in by_model.items() if model and (tally.unpriced or not listed.get(model))
    }
    for model, tally in unlisted.items():
        remedy = (
            "For a newer price list, run `uv tool upgrade sidemeter` or `pip install --upgrade genai-prices`. "
            f'Or add [prices."{model}"] with input, output and cache_read to {places.config_file}.'
        )
        if tally.unpriced:
            yield Finding("fault", "prices", f"{model} has no price ({plural(tally.unpriced, 'request')})", remedy)
        else:
            yield Finding("note", "prices", f"{model} is not on the price list; its reported costs stand in", remedy)
    if not unlisted:
        yield Finding("ok", "prices", f"every model seen has a price ({len(by_model.keys() - {''})})")
    if skipped := reader.skipped_lines():
        yield Finding(
            "note",
            "files",
            f"{plural(skipped, 'unreadable line')} skipped",
            "A crash can leave one. If it keeps growing, upgrade sidemeter.",
        )
