"""The commands that report on the store. Each imports only its own report, since start-up is most of its time."""

import gc
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from sidemeter.commands.shell import (
    caught_up,
    existing_debug_files,
    print_json,
    print_lines,
    settings,
    show_progress,
    width,
)
from sidemeter.errors import SidemeterError
from sidemeter.reports.dimensions import are_whole_names, column_of, filtered, names
from sidemeter.reports.periods import check_day, parse_period
from sidemeter.reports.table import as_csv, as_lines
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.units import DAY, now

_EVERY_ACCOUNT = "all"
_PARTS_OF_A_SESSION = ("turn", "agent", "session")
_TURNS_LISTED = 100
_show_estimating = partial(show_progress, "Working out what tool results cost")


@contextmanager
def _asked(options: Namespace, read_from: Callable[[int], int] = lambda since: since) -> Iterator[tuple[Reader, Query]]:
    gc.disable()  # a report makes many rows and no cycles, and then the process ends
    since, until = parse_period(options.since, options.until, now())
    wanted = {name: text for name in options.filters if (text := getattr(options, name.replace("-", "_"))) is not None}
    if (options.account or "").casefold() == _EVERY_ACCOUNT:
        del wanted["account"]
    is_enough = partial(are_whole_names, wanted=wanted)
    with caught_up(
        *settings(options), existing_debug_files(options), since and read_from(since), is_enough=is_enough
    ) as reader:
        with reader.database.transaction():
            query = filtered(reader, Query(since, until), wanted)
        yield reader, query


def _in_words(options: Namespace) -> str:
    is_span = re.fullmatch(r"[\d.]+ ?[a-z]+", options.since or "")
    since = options.since and f"{'in the last' if is_span else 'since'} {options.since}"
    return " ".join(filter(None, (since, options.until and f"until {options.until}"))) or "so far"


def report(options: Namespace) -> int:
    from sidemeter.reports.spend import spend, spend_document
    from sidemeter.reports.spend_columns import summary_ticks

    is_cut = options.by == "turn" and not (options.json or options.csv)  # a month has thousands
    with _asked(options) as (reader, query):
        table = spend(reader, options.by, query, most=_TURNS_LISTED if is_cut else None)
    if is_cut and len(table.rows) > _TURNS_LISTED:
        table = replace(table, notes=["--csv and --json list every turn.", *table.notes])
    if options.json:
        print_json(spend_document(table))
    elif options.csv:
        print(as_csv(table), end="")
    else:
        print_lines([*as_lines(table, width(), now()), [], *as_lines(summary_ticks(table), width(), now())])
    return 0


def misses(options: Namespace) -> int:
    from sidemeter.reports.misses import misses, misses_document, misses_lines

    with _asked(options) as (reader, query):
        table = misses(reader, query)
    if options.json:
        print_json(misses_document(table))
    else:
        print_lines(misses_lines(table, _in_words(options), width(), now()))
    return 0


def advice(options: Namespace) -> int:
    from sidemeter.reports.advice import advice, advice_document, advice_lines

    with _asked(options) as (reader, query):
        table = advice(reader, query, now(), _show_estimating)
    if options.json:
        print_json(advice_document(table))
    else:
        print_lines(advice_lines(table, _in_words(options), width()))
    return 0


def tools(options: Namespace) -> int:
    from sidemeter.reports.tools import tools, tools_document, tools_lines

    with _asked(options) as (reader, query):
        found = tools(reader, query, _show_estimating)
    if options.json:
        print_json(tools_document(found))
    else:
        print_lines(tools_lines(found, _in_words(options), width(), now()))
    return 0


def why(options: Namespace) -> int:
    from sidemeter.reports.why import (
        compared_from,
        contributors,
        contributors_lines,
        why,
        why_document,
        why_heading,
        why_lines,
    )

    if options.day and (options.since or options.until):
        raise SidemeterError("give either a DAY, or --since and --until")
    if not (
        options.day or options.since or options.until or any(getattr(options, name) for name in _PARTS_OF_A_SESSION)
    ):
        options.day = "today"
    if options.day:
        check_day(options.day, now())
        options.since = options.until = options.day
    with _asked(options, compared_from) as (reader, query):
        found, largest = why(reader, query), contributors(reader, query)
        with reader.database.transaction():
            subject = _subject(reader, query, options)
    if options.json:
        print_json(why_document(found, largest))
    else:
        heading = why_heading(found, subject, width())
        print_lines([*heading, *why_lines(found, width(), now()), *contributors_lines(largest, width(), now())])
    return 0


def _subject(reader: Reader, query: Query, options: Namespace) -> str:
    words: list[str] = []
    for dimension in options.filters:
        words += names(reader, dimension, query.filters.get(column_of(dimension), ())).values()
    if options.day:
        words.append(options.day.strip().capitalize())
    elif options.since or options.until:
        words.append(_in_words(options) if words else _in_words(options).capitalize())
    return ", ".join(words)


def limits(options: Namespace) -> int:
    from sidemeter.reports.limits import limits, limits_document, limits_lines

    with _asked(options, lambda since: min(since, now()) - 7 * DAY) as (reader, query):
        found = limits(reader, query, now())
    if options.json:
        print_json(limits_document(found))
    else:
        print_lines(limits_lines(found, width(), now()))
    return 0


def context(options: Namespace) -> int:
    from sidemeter.reports.context import context_document, context_lines, contexts, find_session

    with caught_up(*settings(options), existing_debug_files(options)) as reader:
        session = find_session(reader, options.session)
        found = contexts(reader, session)
    if options.json:
        print_json(context_document(session, found))
    else:
        print_lines(context_lines(found, width()))
    return 0
