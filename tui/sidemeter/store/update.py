"""One transaction's changes to requests and threads. The ledger decides them; this fetches and saves.

labels ─▶ threads ─┐
observations ─▶ merge ─▶ judge ─▶ requests and rollup ─▶ unitemised
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from sidemeter.events import SessionTotal
from sidemeter.ledger import unitemised
from sidemeter.ledger.judge import Change, judge, rejudge
from sidemeter.ledger.merge import in_order, merge
from sidemeter.ledger.prices import Prices
from sidemeter.ledger.threads import Thread, inheritance
from sidemeter.request import UNITEMISED, Request
from sidemeter.store.reader import Reader
from sidemeter.store.requests import Stored
from sidemeter.units import FOREVER


class Written(NamedTuple):
    """The change to the grand total."""

    requests: int = 0
    cost: int = 0
    misses: int = 0


class Update:
    def __init__(self, reader: Reader, prices: Prices) -> None:
        self._reader, self._requests, self._prices = reader, reader.requests, prices
        self._known: dict[str, Thread | None] = {}
        self._changed: dict[str, Thread] = {}
        self._related = Stored()
        self._leaving: defaultdict[str, Stored] = defaultdict(dict)
        self._arriving: defaultdict[str, list[Request]] = defaultdict(list)
        self._written = Written()
        self._revision = reader.threads.revision() + 1
        self.judged_whole: set[str] = set()
        """Threads whose every request is to be judged again."""
        self.unbalanced: set[str] = set()
        """Sessions whose unitemised part may have changed."""

    def load(self, keys: Iterable[str]) -> None:
        """Fetch in one go the threads that are about to be needed."""
        if missing := set(keys) - self._known.keys():
            stored = self._reader.threads.get(missing)
            self._known |= {key: stored.get(key) for key in missing}

    def thread(self, key: str) -> Thread:
        """To be changed in place, and saved by `finish`."""
        if key not in self._changed:
            self._changed[key] = self._known[key] = self._find(key) or Thread(key)
        return self._changed[key]

    def add(self, observations: Sequence[Request]) -> None:
        self._related = self._requests.related(observations)
        for row_id, request in self._related.items():
            self._leaving[request.thread][row_id] = request
        for request in merge(self._related.values(), observations):
            self._arriving[request.thread].append(request)

    def finish(self) -> Written:
        self.load([*self._leaving, *self._arriving])
        has_requests = {key for key, thread in self._known.items() if thread and thread.last_at}
        for key, requests in self._arriving.items():
            requests.sort(key=in_order)
            self.thread(key).note_requests(requests)
        self._pass_down_dimensions()
        old, new, in_new_threads = list[Request](), list[Request](), list[Request]()
        for key in sorted({*self._leaving, *self._arriving, *self.judged_whole}):
            if key.endswith(UNITEMISED):
                self.unbalanced.add(key.removesuffix(UNITEMISED))
            elif key in has_requests or key in self.judged_whole:
                gone, come = self._rejudged(self.thread(key))
                old += gone
                new += come
            else:
                in_new_threads += judge([], self._arriving[key], self.thread(key).inherited, self._prices)
        self._replace(old, new)
        self._replace([], in_new_threads)
        self._balance()
        if self._changed:
            self._reader.threads.save(replace(thread, revision=self._revision) for thread in self._changed.values())
        return self._written

    def _find(self, key: str) -> Thread | None:
        if key not in self._known:
            self.load([key])
        return self._known[key]

    def _pass_down_dimensions(self) -> None:
        """What a thread gives its requests can rest on its session and its ancestors, which may be learnt later."""
        pending = list(self._changed.values())
        self.load(key for thread in pending for key in (thread.session, thread.parent))
        while pending:
            changed = []
            for thread in pending:
                if (inherited := inheritance(thread, self._find)) != thread.inherited:
                    self.thread(thread.key).inherited = inherited
                    changed.append(thread.key)
            self.judged_whole.update(key for key in changed if self._stored_before(key))
            below = self._reader.threads.below(changed) if changed else {}
            self._known = below | self._known
            pending = [each for key in below if (each := self._known[key])]

    def _stored_before(self, key: str) -> bool:
        return self._changed[key].revision > 0 and self._changed[key].last_at > 0

    def _rejudged(self, thread: Thread) -> tuple[list[Request], list[Request]]:
        leaving, arriving = self._leaving[thread.key], self._arriving[thread.key]
        since, until = 0, FOREVER
        if thread.key not in self.judged_whole:
            times = [request.at for request in (*leaving.values(), *arriving)]
            since, until = min(times), max(times)
        change = Change(thread.key, {(request.key, request.source) for request in leaving.values()}, arriving, until)
        before, after = self._requests.newest(thread.key, since), self._requests.onwards(thread.key, since, leaving)
        return rejudge(before, after, change, thread.inherited, self._prices)

    def _replace(self, old: Sequence[Request], new: Sequence[Request]) -> None:
        self._requests.replace(old, new, self._revision, self._related)
        self._related = {}  # their ids no longer hold
        requests, cost, misses = self._written
        for sign, group in ((-1, old), (+1, new)):
            requests += sign * len(group)
            cost += sign * sum([request.cost for request in group])
            misses += sign * len([request for request in group if request.miss_cause])
            self.unbalanced.update([request.session for request in group])
        self._written = Written(requests, cost, misses)

    def _balance(self) -> None:
        """Make each session's sum agree with the client's own total. A fork's rests on its relatives' too."""
        balanced: set[str] = set()
        while pending := self.unbalanced - balanced:
            balanced |= pending
            for session in self._reader.covered_until(pending):
                totals = self._reader.session_totals(session)
                self.unbalanced.update(total.session for total in totals)
                self._set_unitemised(session, totals)

    def _set_unitemised(self, session: str, totals: Sequence[SessionTotal]) -> None:
        own = [total for total in totals if total.session == session]
        relatives = [total for total in totals if total.session != session]
        seen_at, wanted = max(total.at for total in own), []
        if self._reader.is_comparable(session):
            spending = unitemised.stretches(own, relatives, self._requests.first_at(session) or seen_at + 1)
            wanted = unitemised.shortfalls(spending, partial(self._reader.counted_by_client, session))
        stored = list(self._requests.of(session + UNITEMISED))
        if not (stored or any(each.cost for each in wanted)):
            return
        inherited = (self._find(session) or Thread(session)).inherited
        rows = []
        for row in unitemised.balanced(stored, wanted, partial(self._blank_row, session)):
            if not row.reader:  # it was placed before the session's transcript was read
                row = replace(self._blank_row(session, row.at), cost=row.cost)
            rows.append(replace(row, account=inherited.account, project=row.project or inherited.project))
        if rows != stored:
            self._replace([row for row in stored if row not in rows], [row for row in rows if row not in stored])
            thread = self.thread(session + UNITEMISED)
            thread.session, thread.inherited = session, inherited
            for row in rows or stored:
                thread.cover(row.at, row.at)

    def _blank_row(self, session: str, at: int) -> Request:
        nearest = self._requests.select(
            "thread = ? AND at <= ? AND source = 'transcript' ORDER BY at DESC", session, at
        )
        return unitemised.blank_row(session, at, next(nearest, None))
