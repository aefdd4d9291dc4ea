"""What is known of one thread, folded from its events."""

from msgspec import Struct

from sidemeter.events import UNATTRIBUTED, UNITEMISED, Activity, Label, Stop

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

    @property
    def is_main(self) -> bool:
        return self.key == self.session

    @property
    def is_agent(self) -> bool:
        return not self.is_main and not self.key.endswith((UNATTRIBUTED, UNITEMISED))

    @property
    def title(self) -> str:
        unnamed = _UNNAMED.get(self.key.removeprefix(self.session))
        return self.chosen_name or self.name or unnamed or f"{'session' if self.is_main else 'agent'} {self.key[:8]}"

    @property
    def project_name(self) -> str:
        return self.project.replace("\\", "/").rstrip("/").rpartition("/")[2]

    @property
    def latest_news(self) -> int:
        return max(self.last_at, *(news.at if news else 0 for news in (self.doing, self.verdict, self.stop)))

    def label(self, label: Label) -> None:
        self.join(label.session, label.at)
        self.name = label.name or self.name
        self.chosen_name = label.chosen_name or self.chosen_name
        self.parent = label.parent or self.parent
        self.project = label.project or self.project

    def join(self, session: str, at: int) -> None:
        if session and at >= self.joined_at:
            self.session, self.joined_at = session, at

    def observe(self, activity: Activity) -> None:
        if activity.verdict:
            self.verdict = _later(self.verdict, activity)
        else:
            self.doing = _later(self.doing, activity)

    def cover(self, first: int, last: int) -> None:
        self.first_at, self.last_at = min(self.first_at or first, first), max(self.last_at, last)


def _later(known: Activity | None, news: Activity) -> Activity:
    # Lines of one transcript can share a millisecond, and are read in order.
    return known if known and known.at > news.at else news
