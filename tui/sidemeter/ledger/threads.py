"""What is known of one thread, merged from its events."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct

from sidemeter.events import Activity, Commands, Label, Role, Schedule, Stop
from sidemeter.ledger.names import short_id
from sidemeter.request import CLAUDE_CODE, UNATTRIBUTED, UNITEMISED, Request

News = TypeVar("News", Activity, Schedule, Commands, Stop)

_UNNAMED = {UNATTRIBUTED: "unattributed", UNITEMISED: "unitemised"}
_DEEPEST_NESTING = 50
_HIDDEN_TYPE = "custom"
"""What telemetry calls each of the user's own agent types."""


class Inherited(NamedTuple):
    """The dimensions that a thread gives to its requests."""

    account: str = ""
    project: str = ""
    """For those that name none themselves."""
    agent_type: str = ""
    turn: str = ""
    """The one that launched it. A main thread's requests have their own."""


class Thread(Struct):
    """Each field is a column of `threads`, and `store/schema.sql` says what each means."""

    key: str
    session: str = ""
    parent: str = ""
    role: Role = ""
    name: str = ""
    chosen_name: str = ""
    default_name: str = ""
    has_withheld_name: bool = False
    team: str = ""
    teammate: str = ""
    conversation: str = ""
    conversation_at: int = 0
    task: str = ""
    client: str = CLAUDE_CODE
    account: str = ""
    project: str = ""
    project_at: int = 0
    agent_type: str = ""
    reported_type: str = ""
    turn: str = ""
    turn_at: int = 0
    first_at: int = 0
    last_at: int = 0
    joined_at: int = 0
    last_reported: int = 0
    finished_at: int = 0
    revision: int = 0
    inherited: Inherited = Inherited()
    doing: Activity | None = None
    verdict: Activity | None = None
    stop: Stop | None = None
    schedule: Schedule | None = None
    commands: Commands | None = None

    @property
    def is_main(self) -> bool:
        return self.key == self.session

    @property
    def is_remainder(self) -> bool:
        return self.key.endswith((UNATTRIBUTED, UNITEMISED))

    @property
    def is_agent(self) -> bool:
        return not (self.is_main or self.is_remainder) and self.role in ("", "teammate")

    @property
    def address(self) -> str:
        return f"{self.teammate}@{self.team}" if self.teammate else ""

    @property
    def title(self) -> str:
        name = self.chosen_name or self.name
        if self.teammate and name not in ("", self.teammate):
            return f"{self.teammate}: {name}"
        if known := name or self.teammate or self.default_name or _UNNAMED.get(self.key.removeprefix(self.session)):
            return known
        if self.last_reported and not self.session:  # such as a title, which its client ties to no session
            return f"side request {short_id(self.key)}"
        what = "session" if self.is_main else self.role or "agent"
        return f"{what} {short_id(self.key)}"

    @property
    def latest_news(self) -> int:
        news = (self.doing, self.verdict, self.stop, self.schedule)
        return max([self.last_at, self.finished_at, *(each.at for each in news if each)])

    def label(self, label: Label) -> None:
        self.join(label.session, label.at)
        if label.withheld:
            self._withhold(label.withheld)
        self.name = label.name or self.name
        self.chosen_name = label.chosen_name or self.chosen_name
        self.parent = label.parent or self.parent
        self.default_name = self.default_name or label.default_name
        self.client = label.client or self.client
        self.account = self.account or label.account
        self.agent_type = label.agent_type or self.agent_type
        if label.reported_type and self.reported_type in ("", _HIDDEN_TYPE):
            self.reported_type = label.reported_type
        if label.project and label.at >= self.project_at:
            self.project, self.project_at = label.project, label.at
        if label.turn and (not self.turn or label.turn_at < self.turn_at):
            self.turn, self.turn_at = label.turn, label.turn_at
        self.role = label.role or self.role
        self.team = label.team or self.team
        self.teammate = label.teammate or self.teammate
        self.task = label.task or self.task
        if label.conversation and label.at >= self.conversation_at:  # a name can be given to a new teammate
            self.conversation, self.conversation_at = label.conversation, label.at

    def join(self, session: str, at: int) -> None:
        if session and at >= self.joined_at:
            self.session, self.joined_at = session, at

    def observe(self, activity: Activity) -> None:
        if activity.verdict:
            self.verdict = later(self.verdict, activity)
        else:
            self.doing = later(self.doing, activity)

    def note_requests(self, oldest_first: Sequence[Request]) -> None:
        self.cover(oldest_first[0].at, oldest_first[-1].at)
        self.client = oldest_first[-1].client
        for request in reversed(oldest_first):
            if request.session:  # a debug log names none
                self.join(request.session, request.at)
                break
        reported = [request.at for request in oldest_first if request.source == "otlp" or request.observations]
        self.last_reported = max([self.last_reported, *reported])

    def cover(self, first: int, last: int) -> None:
        self.first_at, self.last_at = min(self.first_at or first, first), max(self.last_at, last)

    def _withhold(self, name: str) -> None:
        self.has_withheld_name = True
        if self.name == name:
            self.name = ""
        if self.chosen_name == name:
            self.chosen_name = ""


def full_title(thread: Thread, others: Mapping[str, Thread]) -> str:
    """Its name where it does not stand under its session."""
    if thread.is_remainder and (session := others.get(thread.session)):
        return f"{session.title} ({thread.title})"
    address = others.get(thread.address) if thread.is_main else None
    return address.title if address and address.name else thread.title


def inheritance(thread: Thread, find: Callable[[str], Thread | None]) -> Inherited:
    """An agent belongs to the turn that launched its outermost ancestor, and to its session's folder and project."""
    turn, ancestor = thread.turn, thread
    for _ in range(_DEEPEST_NESTING):
        parent = find(ancestor.parent) if ancestor.parent else None
        if parent is None or parent.is_main:
            break
        turn, ancestor = parent.turn or turn, parent
    session = find(thread.session) or thread
    return Inherited(
        account=session.account or thread.account,
        project=thread.project or session.project,
        agent_type=thread.agent_type or thread.reported_type,
        turn=turn,
    )


def later(known: News | None, news: News) -> News:
    # Lines of one transcript can share a millisecond, and are read in order.
    return known if known and known.at > news.at else news
