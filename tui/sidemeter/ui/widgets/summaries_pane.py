"""Progress summaries: a lane for each agent, with a mark for each one."""

from collections.abc import Sequence

from textual import events
from textual.geometry import Size

from sidemeter.layout import Column, Grid, Line, Role, ends, styled, told_apart, width_of, wrapped
from sidemeter.ledger.snapshot import Cadence, Row, Snapshot
from sidemeter.request import Request
from sidemeter.ui.pages.requests import RequestPage
from sidemeter.ui.widgets.lines import Open
from sidemeter.ui.widgets.pane import Pane
from sidemeter.units import MINUTE, money, percent, span

_COLUMNS = (
    Column("AGENT", left=True, least=14),
    Column("", left=True, least=12),
    Column("EVERY", drop=2, width=5),
    Column("SENDS", left=True, drop=4, width=12),
    Column("EACH", drop=3, width=7),
    Column("COST", width=9),
)
_SENDS = {"whole": "full context", "notes": "short notes", "off": "turned off", "": ""}
_WITH_HEADING = 4


class SummariesPane(Pane):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._drawn: dict[int, str] = {}
        """The agent on each line."""

    def spikes(self) -> Sequence[Request]:
        return [miss for miss in super().spikes() if miss.kind == "summary"]

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        rows = every = lanes(snapshot)
        self.entitle(
            "Summaries",
            _figures(snapshot, rows),
            f"{height} of {len(rows)} agents" if height < len(rows) and not self.has_focus else "",
        )
        if not rows:
            self._drawn = {}
            return wrapped(_why_none(snapshot), width, "dim")
        has_heading = height >= _WITH_HEADING and (self.has_focus or height > len(rows))
        self.virtual_size = Size(0, len(rows) + has_heading if self.has_focus else 0)
        if not self.has_focus:  # the dearest, in their usual order
            dearest = sorted(rows, key=lambda row: -_hourly(row))[: height - has_heading]
            rows = sorted(dearest, key=_usual_order)
        names = min(max(14, width * 2 // 5), max(width_of(styled(row.shown_name)) for row in rows))
        grid = Grid(
            [_COLUMNS[0]._replace(least=names), *_COLUMNS[1:]], [names, width, *(c.width for c in _COLUMNS[2:])], width
        )
        window = min(10, max(1, grid.widths[1] // 4)) * MINUTE  # marks 30 s apart need a cell each
        cells = told_apart([styled(row.shown_name, "text" if row.alive else "dim") for row in every], grid.widths[0])
        short_names = {row.key: cell for row, cell in zip(every, cells, strict=True)}
        rows = rows[self.scroll_offset.y :][: height - has_heading]
        self._drawn = {y + has_heading: row.key for y, row in enumerate(rows)}
        chosen = self.spike.thread if self.has_focus and self.spike else ""
        self.highlighted_line = next((y for y, key in self._drawn.items() if key == chosen), -1)
        lines = [
            grid.row(
                [short_names[row.key], _lane(row.cadence, snapshot.now, window, grid.widths[1]), *_figures_of(row)]
            )
            for row in rows
        ]
        if not has_heading:
            return lines
        titles = [styled(column.title, "dim") for column in _COLUMNS]
        titles[1] = ends(styled(f"{span(window)} ago", "dim"), styled("now", "dim"), grid.widths[1])
        return [grid.row(titles), *lines]

    def on_click(self, event: events.Click) -> None:
        """A lane opens its agent's latest summary that missed."""
        event.prevent_default()
        spot = event.get_content_offset(self)
        if missed := [spike for spike in self.spikes() if spot and spike.thread == self._drawn.get(spot.y)]:
            self.post_message(Open(RequestPage(missed[-1])))


def lanes(snapshot: Snapshot) -> list[Row]:
    summarised = (row for row in snapshot.rows() if row.cadence.mode or row.cadence.skipped)
    current = [row for row in summarised if row.alive or snapshot.now - max(row.cadence.sent, default=0) < 2 * MINUTE]
    return sorted(current, key=_usual_order)


def _usual_order(row: Row) -> tuple[bool, int, str]:
    return not row.alive, row.started, row.key


def _figures(snapshot: Snapshot, rows: Sequence[Row]) -> list[str]:
    spent = snapshot.period.total
    intervals = sorted(row.cadence.interval for row in rows if row.cadence.interval)
    share = [f"{percent(spent.summary_share)} of spend"] if spent.summaries else []
    return [*share, f"every {span(intervals[len(intervals) // 2])}"] if intervals else share


def _why_none(snapshot: Snapshot) -> str:
    is_heard = any(source.state == "live" for source in snapshot.health if source.name in ("telemetry", "debug log"))
    return "None in the last 10 minutes." if is_heard else "Seen only with telemetry or a debug log."


def _hourly(row: Row) -> int:
    """A blocked agent's summaries are skipped, and cost nothing."""
    return row.cadence.hourly or 0 if row.alive and not row.cadence.skipping else 0


def _figures_of(row: Row) -> list[Line]:
    cadence = row.cadence
    return [
        styled(span(cadence.interval) if cadence.interval else "–"),
        styled(_SENDS[cadence.mode], "dim"),
        styled("–" if cadence.call_cost is None else money(cadence.call_cost, True)),
        styled(f"{money(_hourly(row), True)}/h" if _hourly(row) else "–"),
    ]


def _lane(cadence: Cadence, now: int, window: int, width: int) -> Line:
    marks: list[tuple[Sequence[int], str, Role]] = [
        ([tick.at for tick in cadence.skipped], "·", "dim"),
        (cadence.sent, "●", "summary"),
        (cadence.missed, "▲", "bad"),
    ]
    # Cells are fixed in time, so that all marks step left together.
    step = window / width
    cells = {
        width - 1 - max(0, int(now // step - at // step)): (mark, role) for times, mark, role in marks for at in times
    }
    lane: Line = []
    drawn = 0
    for x in sorted(x for x in cells if x >= 0):
        lane.append((" " * (x - drawn) + cells[x][0], cells[x][1]))
        drawn = x + 1
    return [*lane, (" " * (width - drawn), "dim")]
