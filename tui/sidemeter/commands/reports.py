"""`report`, `misses`, `advice` and `context`. Each imports only its own report, since start-up is most of its time."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from sidemeter.commands.shell import caught_up, existing_debug_files, print_json, print_lines, width
from sidemeter.config import load_config
from sidemeter.places import Places
from sidemeter.reports.periods import parse_period
from sidemeter.store.reader import Reader
from sidemeter.units import now


@contextmanager
def _reader(options: Namespace) -> Iterator[Reader]:
    places = Places.of_user()
    with caught_up(places, load_config(places.config_file), existing_debug_files(options)) as writer:
        yield Reader(writer.database)


def _in_words(options: Namespace) -> str:
    is_span = re.fullmatch(r"[\d.]+ ?[a-z]+", options.since or "")
    since = options.since and f"{'in the last' if is_span else 'since'} {options.since}"
    return " ".join(filter(None, (since, options.until and f"until {options.until}"))) or "so far"


def report(options: Namespace) -> int:
    from sidemeter.reports.spend import spend
    from sidemeter.reports.spend_formats import as_csv, as_document
    from sidemeter.reports.spend_table import spend_lines

    period = parse_period(options.since, options.until, now())
    with _reader(options) as reader:
        found = spend(reader, options.by, *period)
    if options.json:
        print_json(as_document(found))
    elif options.csv:
        print(as_csv(found), end="")
    else:
        print_lines(spend_lines(found, width()))
    return 0


def misses(options: Namespace) -> int:
    from sidemeter.reports.misses import misses, misses_document, misses_lines

    period = parse_period(options.since, options.until, now())
    with _reader(options) as reader:
        found = misses(reader, *period)
    if options.json:
        print_json(misses_document(found))
    else:
        print_lines(misses_lines(found, _in_words(options), now(), width()))
    return 0


def advice(options: Namespace) -> int:
    from sidemeter.reports.advice import advice, advice_document, advice_lines

    period = parse_period(options.since, options.until, now())
    with _reader(options) as reader:
        found = advice(reader, *period, now())
    if options.json:
        print_json(advice_document(found))
    else:
        print_lines(advice_lines(found, _in_words(options), width()))
    return 0


def context(options: Namespace) -> int:
    from sidemeter.reports.context import context_document, context_lines, contexts, find_session

    with _reader(options) as reader:
        session = find_session(reader, options.session)
        found = contexts(reader, session)
    if options.json:
        print_json(context_document(session, found))
    else:
        print_lines(context_lines(found, width()))
    return 0
