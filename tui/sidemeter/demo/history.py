"""Two weeks of earlier sessions. One day stands out, for reasons that the explorer can find."""

import random
import uuid
from pathlib import Path
from typing import NamedTuple

from sidemeter.demo.client import HAIKU, OPUS, Client
from sidemeter.request import SHORT_LIFETIME, Usage
from sidemeter.units import DAY, HOUR, MINUTE, SECOND, day_of

_DAYS, _DEAR_DAY = 14, 7
_SEARCH = "mcp__tracker__search"
_RESULT_SIZES = {"Read": 4000, "Bash": 900, "Grep": 600, "Edit": 150}


class _Work(NamedTuple):
    title: str
    project: str
    branch: str


_USUAL = (
    _Work("Fix the cart totals", "shop", "fix-cart"),
    _Work("Add gift cards", "shop", "gift-cards"),
    _Work("Paginate the orders API", "api", "paging"),
    _Work("Upgrade the database driver", "api", "main"),
    _Work("Tidy the deploy scripts", "infra", "main"),
)
_DEAR = _Work("Triage the backlog", "shop", "main")
_AGENTS = (("Map the call sites", "Explore", HAIKU), ("Review the diff", "reviewer", OPUS))


def write_history(claude: Path, start: int) -> None:
    chance = random.Random(11)
    for days_ago in range(1, _DAYS + 1):
        morning = day_of(start - days_ago * DAY).start + 9 * HOUR
        for number, work in enumerate(chance.sample(_USUAL, 2)):
            _Session(claude, work, morning + number * 4 * HOUR, chance).play(turns=chance.randrange(2, 5))
        if days_ago == _DEAR_DAY:
            _Session(claude, _DEAR, morning + 5 * HOUR, chance).play(turns=9, first_tool=_SEARCH)


class _Session:
    def __init__(self, claude: Path, work: _Work, at: int, chance: random.Random) -> None:
        self._client = Client(claude, str(uuid.UUID(int=chance.getrandbits(128))), work.project, work.title, at)
        self._client.branch = work.branch
        self._at, self._chance = at, chance
        self._sizes: dict[str, int] = {}
        """Of each thread's context."""

    def play(self, turns: int, first_tool: str = "") -> None:
        for turn in range(turns):
            pause = self._chance.choice((1, 2, 3, 3, 12) if not first_tool else (2, 14, 25)) * MINUTE
            self._at += pause
            self._run("", OPUS, is_cold=pause > SHORT_LIFETIME, first_tool=first_tool if turn < 3 else "")
            if turn == 1:
                task, kind, model = self._chance.choice(_AGENTS)
                agent = f"a{self._chance.getrandbits(64):016x}"
                self._client.launch(agent, task, "", self._at, kind)
                self._run(agent, model, is_cold=True, first_tool="")

    def _run(self, agent: str, model: str, is_cold: bool, first_tool: str) -> None:
        tools = self._chance.choices(list(_RESULT_SIZES), k=self._chance.randrange(2, 7))
        growth = 800 if agent in self._sizes else 28_000
        for tool in (first_tool or "Read", *tools, ""):
            cached, output = self._sizes.get(agent, 0), self._chance.randrange(200, 1400)
            read, is_cold = 0 if is_cold else cached, False
            self._client.ask(agent, self._at)
            self._at += self._chance.randrange(4, 14) * SECOND
            self._client.reply(agent, self._at, Usage(model, 4, output, read, cached + growth - read), tool)
            self._sizes[agent] = cached + growth
            growth = output + (24_000 if tool == _SEARCH else _RESULT_SIZES.get(tool, 0))
