"""What is known of one thread, folded from its events."""

from typing import TypeVar

from msgspec import Struct

from sidemeter.events import UNATTRIBUTED, UNITEMISED, Activity, Commands, Label, Role, Schedule, Stop

News = TypeVar("News", Activity, Schedule, Commands, Stop)

_UNNAMED = {UNATTRIBUTED: "unattributed", UNITEMISED: "unitemised"}


class Thread(Struct, omit_defaults=True):
    key: str
    session: str = ""
    name: str = ""
    chosen_name: str = ""
    parent: str = ""
    project: str = ""
    first_at: int = 0
    last_at: int = 0
    """With `first_at`, bounds the thread's requests and summary ticks."""
    joined_at: int = 0
    last_reported: int = 0
    """When telemetry last had a request of it."""
    doing: Activity | None = None
    verdict: Activity | None = None
    stop: Stop | None = None
    role: Role = ""
    team: str = ""
    teammate: str = ""
    conversation: str = ""
    conversation_at: int = 0
    task: str = ""
    has_withheld_name: bool = False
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
        if known := name or self.teammate or _UNNAMED.get(self.key.removeprefix(self.session)):
            return known
        what = "session" if self.is_main else self.role or "agent"
        return f"{what} {self.key[:8]}"

    @property
    def project_name(self) -> str:
        return self.project.replace("\\", "/").rstrip("/").rpartition("/")[2]

    @property
    def latest_news(self) -> int:
        news = (self.doing, self.verdict, self.stop, self.schedule)
        return max([self.last_at, *(each.at for each in news if each)])

    def label(self, label: Label) -> None:
        self.join(label.session, label.at)
        if label.withheld:
            self._withhold(label.withheld)
        self.name = label.name or self.name
        self.chosen_name = label.chosen_name or self.chosen_name
        self.parent = label.parent or self.parent
        self.project = label.project or self.project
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

    def cover(self, first: int, last: int) -> None:
        self.first_at, self.last_at = min(self.first_at or first, first), max(self.last_at, last)

    def _withhold(self, name: str) -> None:
        self.has_withheld_name = True
        if self.name == name:
            self.name = ""
        if self.chosen_name == name:
            self.chosen_name = ""


def later(known: News | None, news: News) -> News:
    # Lines of one transcript can share a millisecond, and are read in order.
    return known if known and known.at > news.at else news
