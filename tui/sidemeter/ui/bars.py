"""The lines above and below the main view: totals, the banner, the tabs, and sources and keys."""

from collections.abc import Sequence

from sidemeter.layout import Line, Role, bar, joined, styled, width_of
from sidemeter.ledger.alerts import miss_messages
from sidemeter.ledger.snapshot import Health, Snapshot
from sidemeter.reports.cells import cost_text, hit_rate, limit_text
from sidemeter.ui.actions import ACTIONS, VIEWS, Keymap
from sidemeter.ui.canvas import Frame, Hotspot
from sidemeter.units import MINUTE, SECOND, clock_time, money, percent, plural

_ALERT_LEADS_FOR = 15 * SECOND
_SET_OFF_WITHIN = 6 * SECOND
_ALERT_SHOWN_FOR = 10 * MINUTE
_NEARING_PERCENT = 80
_HEALTH: dict[str, tuple[str, Role]] = {
    "live": ("●", "good"),
    "quiet": ("◌", "dim"),
    "off": ("○", "dim"),
    "failed": ("✗", "bad"),
}
_SHORT_SOURCES = {"debug log": "debug", "transcripts": "files", "plugin": "plug"}
_ACTIONS = {action.name: action for action in ACTIONS}


def header(snapshot: Snapshot, width: int) -> list[Line]:
    recent = snapshot.recent
    rate = "–" if snapshot.rate is None else money(snapshot.rate, bool(recent.estimated))
    figures: list[Line] = [
        [(cost_text(snapshot.today, sign=True), "strong"), (" today", "dim")],
        [(rate, "strong"), ("/h", "dim")],
        [("cache ", "dim"), *hit_rate(recent)],
        [("summaries ", "dim"), (percent(recent.summary_share) if recent.summaries else "–", "summary")],
    ]
    if idle := sum(row.is_idle for row in snapshot.rows()):
        figures.insert(3, styled(f"{idle} idle", "warn"))
    plan = [
        styled(
            limit_text(outlook, snapshot.limits, snapshot.now),
            "warn" if outlook.full_at or outlook.limit.percent >= _NEARING_PERCENT else "text",
        )
        for outlook in snapshot.limits
    ]
    if not plan:
        return [_spread(figures, width)]
    if width >= 150:
        return [_spread([*figures, *plan, styled("$ = list-price equivalent", "dim")], width)]
    figures[0][1] = (" today at list price" if width >= 78 else " today (list)", "dim")
    if sum(map(width_of, plan)) + 2 * len(plan) > width:
        plan = [styled(text.replace(" resets ", " ↻"), role) for [(text, role)] in plan]
    return [_spread(figures, width), _spread(plan, width)]


def _spread(pieces: Sequence[Line], width: int) -> Line:
    return [(" ", "text"), *joined(pieces, width - 1, "  " if width < 90 else "   ")]


def banner(snapshot: Snapshot, notice: Line, width: int) -> Line:
    """The one most urgent thing. A fault outranks all but the newest alert."""
    now = snapshot.now
    at, message = next(((alert.at, alert.message) for alert in snapshot.alerts), (0, ""))
    for miss in snapshot.misses[-1:]:
        # A miss leads even over an alert that it set off a moment later.
        if miss.at + _SET_OFF_WITHIN > at and (found := snapshot.find(miss.thread)):
            at, forms = miss.at, miss_messages(miss, found[1].shown_name)
            message = next((form for form in forms if width_of(styled(form)) < width - 9), forms[-1])
    when = f"{clock_time(at, now)} " if at and (width >= 60 or now - at > MINUTE) else ""
    latest: Line = [(" ▲ ", "bad"), (when, "dim"), (message, "bad")]
    if notice:
        return [(" ", "text"), *notice]
    if now - at < _ALERT_LEADS_FOR:
        return latest
    if snapshot.problems:
        others = len(snapshot.problems) - 1
        return styled(f" ✗ {snapshot.problems[0]}{f' (and {others} more in the Log)' * bool(others)}", "warn")
    if snapshot.loading is not None:
        return [(f" Loading history {snapshot.loading:.0%} ", "dim"), (bar(snapshot.loading, 16), "accent")]
    if now - at < _ALERT_SHOWN_FOR:
        return latest
    quiet = snapshot.recent.requests and not snapshot.recent.misses
    return styled(f" ✓ no cache miss in the last {plural(snapshot.recent.requests, 'request')}", "dim") if quiet else []


def tabs(view: str, settings: Sequence[tuple[str, str, Role]], keymap: Keymap, width: int) -> Frame:
    """The views, then the `settings` in force as (action, text, role)."""
    buttons: list[tuple[str, Line]] = []
    for name in VIEWS:
        title = name.capitalize() if width >= 78 or name == view else ""
        label = f"{keymap.shown(name)} {title}".strip()
        buttons.append((name, styled(f"[{label}]", "title") if name == view else styled(label, "dim")))
    return _buttons(buttons, [(action, styled(text, role)) for action, text, role in settings], width)


def footer(health: Sequence[Health], hints: Sequence[str], keymap: Keymap, width: int) -> Frame:
    sources: Line = []
    for name, state in health:
        mark, role = _HEALTH[state]
        label = name if width >= 100 else _SHORT_SOURCES.get(name, name)
        sources += [(mark, role), (f"{' ' * (width >= 60)}{label} {' ' * (width >= 60)}", "dim")]
    keys: list[tuple[str, Line]] = [
        (name, [(keymap.shown(name), "title"), (f" {_ACTIONS[name].hint}", "dim")])
        for name in hints
        if keymap.keys[name]
    ]
    return _buttons([("log", sources[:-1] + [(text.rstrip(), role) for text, role in sources[-1:]])], keys, width)


def _buttons(left: Sequence[tuple[str, Line]], right: Sequence[tuple[str, Line]], width: int) -> Frame:
    """One line of things to click. Those on the right are dropped from the end until they fit."""
    line: Line = [(" ", "text")]
    hotspots = []

    def put(action: str, label: Line) -> None:
        x = width_of(line)
        hotspots.append(Hotspot(0, f"app.{_ACTIONS[action].call}", x, x + width_of(label)))
        line.extend([*label, ("  ", "text")])

    for button in left:
        put(*button)
    right = list(right)
    while (spare := width + 1 - width_of(line) - sum(width_of(label) + 2 for _, label in right)) < 0 and right:
        right.pop()
    line.append((" " * spare, "text"))
    for button in right:
        put(*button)
    return Frame([line[:-1]], hotspots=hotspots)
