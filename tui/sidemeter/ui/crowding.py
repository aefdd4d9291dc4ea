"""Which rows stay on screen when there is no room for all. What matters is never the part left out."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from sidemeter.ledger.snapshot import Row, Session, Snapshot
from sidemeter.ui.notes import note_on
from sidemeter.units import MINUTE, SECOND

_JUST_MISSED = 2 * MINUTE
_JUST_ENDED = 15 * SECOND
_FINISHED_LINGER = 2 * MINUTE
_SMALL_SHARE = 0.1
_INCUMBENCY = 1.5
"""How much more a row must have cost to take another's place, so that two near equals do not keep swapping."""


class Rank(IntEnum):
    SELECTED = 0
    NEEDS_YOU = 1
    TOP_SPENDER = 2
    JUST_MISSED = 3
    HELD = 4
    """It was shown, and the user is moving through the list."""
    NOTABLE = 5
    RUNNING_SESSION = 6
    NOTE = 7
    RUNNING = 8
    FINISHED = 9
    ENDED_SESSION = 10


class Family(NamedTuple):
    id: str
    session: Session
    rows: Sequence[Row]
    is_unfolded: bool | None
    """None until the user chooses."""


class Shown(NamedTuple):
    rows: Set[str] = frozenset()
    notes: Set[str] = frozenset()


class _Claim(NamedTuple):
    rank: Rank
    weight: float
    key: str
    is_note: bool
    family: Family


class Crowd:
    def __init__(self, families: Sequence[Family], snapshot: Snapshot, with_notes: bool, lists_all: bool) -> None:
        """If it `lists_all`, no session is left out."""
        self._families, self._now, self._with_notes, self._lists_all = families, snapshot.now, with_notes, lists_all
        self._missed = {miss.thread: miss.at for miss in snapshot.misses if self._now - miss.at < _JUST_MISSED}
        running = [row for family in families for row in family.rows or [family.session.main] if row.alive]
        spenders = [row for row in running if row.below is None]
        dearest = max(spenders, key=lambda row: row.own.cost, default=None)
        fastest = max((row for row in spenders if row.rate), key=lambda row: row.rate or 0, default=None)
        self._top = {row.key for row in (dearest, fastest) if row}

    def choose(self, room: int, selected: str, before: Shown, hold_still: bool) -> Shown:
        claims = [claim for family in self._families for claim in self._claims(family, selected, before, hold_still)]
        rows, notes, counts = set[str](), set[str](), Counter[str]()
        used, sessions_left = min(1, len(self._families)), len(self._families)  # the line for the sessions left out
        for claim in sorted(claims, key=lambda claim: (claim.rank, -claim.weight, claim.key)):
            family = claim.family
            if claim.is_note:
                if claim.key in rows and used < room:
                    notes.add(claim.key)
                    used += 1
                continue
            is_new_session, is_child = family.id not in rows, claim.key != family.id
            lines = (sessions_left > 1) if is_new_session else 0
            if is_child:  # the first also brings the line for the rest, which the last takes over
                lines += (counts[family.id] == 0) + (counts[family.id] + 1 < len(family.rows))
            is_asked_for = family.is_unfolded if is_child else family.is_unfolded or self._lists_all
            if used + lines <= room or is_asked_for or claim.rank == Rank.SELECTED:
                rows |= {family.id, claim.key}
                used, sessions_left = used + lines, sessions_left - is_new_session
                counts[family.id] += is_child
        return Shown(rows, notes)

    def _claims(self, family: Family, selected: str, before: Shown, hold_still: bool) -> Iterator[_Claim]:
        def claim(key: str, rank: Rank, weight: float) -> _Claim:
            if key == selected:
                rank = Rank.SELECTED
            elif key in before.rows:
                rank, weight = min(rank, Rank.HELD) if hold_still else rank, weight * _INCUMBENCY
            return _Claim(rank, weight, key, False, family)

        session = family.session
        ranks = {row.key: self._rank(row, session) for row in family.rows or [session.main]}
        is_folded = family.is_unfolded is False or not family.rows
        rank = Rank.RUNNING_SESSION if session.alive else Rank.ENDED_SESSION
        if is_folded or selected == f"more {family.id}":  # its own row stands for what is under it
            rank = min(rank, *ranks.values()) if session.alive else rank
        yield claim(family.id, rank, session.total.cost if session.alive else session.main.last_request)
        rows = [] if is_folded else self._worth_listing(family, selected, before if hold_still else Shown())
        for row in rows:
            yield claim(row.key, ranks[row.key], self._missed.get(row.key, 0) * 10**6 + row.spent.cost)
        noted = {row.key: row for row in rows} if family.rows else {family.id: session.main}
        for key, row in noted.items() if self._with_notes else ():
            if (key in before.notes or not hold_still) and note_on(row, self._now):
                yield _Claim(Rank.NOTABLE if hold_still else Rank.NOTE, row.spent.cost, key, True, family)

    def _worth_listing(self, family: Family, selected: str, held: Shown) -> Sequence[Row]:
        """Agents that finished a while ago fold away even where there is room, and so do ended sessions."""
        if family.is_unfolded:
            return family.rows
        if not family.session.alive and len(self._families) > 1:
            return [row for row in family.rows if row.key == selected]
        old = [row for row in family.rows if not row.alive and row.kind not in ("remainder", "session")]
        gone = {row.key for row in old if self._now - row.since > _FINISHED_LINGER} - {selected, *held.rows}
        return (
            [row for row in family.rows if row.key not in gone]
            if family.session.alive and len(gone) > 1
            else family.rows
        )

    def _rank(self, row: Row, session: Session) -> Rank:
        if row.state == "needs_you" or row.is_unseen:
            return Rank.NEEDS_YOU
        if row.key in self._top:
            return Rank.TOP_SPENDER
        if row.key in self._missed:
            return Rank.JUST_MISSED
        has_just_ended = row.state in ("stopped", "failed") and self._now - row.since < _JUST_ENDED
        if has_just_ended or (row.alive and row.state in ("idle", "limited", "stopping", "scheduled")):
            return Rank.NOTABLE
        is_large_remainder = row.kind == "remainder" and row.own.cost > session.total.cost * _SMALL_SHARE
        return Rank.RUNNING if row.alive or is_large_remainder else Rank.FINISHED
