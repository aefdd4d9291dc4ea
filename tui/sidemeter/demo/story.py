"""What the simulated fleet does. It began nine minutes ago, so that the graphs are full from the first frame.

A limit is forecast to fill, and a forgotten loop runs. Within twenty seconds an agent misses the cache, and then an
idle agent's cache goes cold.
"""

import heapq
import random
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sidemeter.demo.client import HAIKU, OPUS, Client, iso
from sidemeter.events import Limit
from sidemeter.request import Usage
from sidemeter.units import HOUR, MINUTE, SECOND

Script = Iterator[int]
"""Yields the time of its next step, and takes that step when it is resumed."""

_TOOLS = ("Bash", "Read", "Edit", "Grep", "Bash")
_SHARED_PREFIX = 12_000
_LOOP_RUNS = 41
_SUMMARY_TIMER = 31 * SECOND


class Role(NamedTuple):
    """Times are seconds from the start of the demo."""

    task: str
    context: int
    begins: int
    step: int = 7
    model: str = OPUS
    parent: str = ""
    ends: int = 10**6
    blocks: int = 10**6
    misses: tuple[int, ...] = ()
    summary_misses: int | None = None
    label: str = ""


CAST = {
    ("Checkout clean-up", "shop"): (
        Role(
            "Refactor payment retries", 150_000, -525, misses=(0,), summary_misses=-400, label="Editing retry_policy.py"
        ),
        Role("Migrate order tables", 70_000, -515, 5, misses=(-200, 45), label="Running the migration"),
        Role("Check the indexes", 30_000, -200, 9, parent="Migrate order tables", label="Reading schema.sql"),
        Role("Wait for release build", 180_000, -315, blocks=-290, label="Watching the build"),
        Role("ドキュメントを更新", 30_000, -420, 9, HAIKU, label="Writing checkout.md"),
    ),
    ("Search latency", "api"): (
        Role("Profile the ranker", 90_000, -380, 11, label="Timing rank()"),
        Role("캐시 계층 조사", 40_000, -480, 8, HAIKU, ends=-260),
        Role("Find slow queries", 45_000, -470, 8, ends=-300),
    ),
}


class Story:
    def __init__(self, claude: Path, start: int, cast: Mapping[tuple[str, str], Sequence[Role]] = CAST) -> None:
        self._claude, self._start, self._random = claude, start, random.Random(7)
        self._due: list[tuple[int, int, Script]] = []
        self.clients: list[Client] = []
        for (title, project), roles in cast.items():
            client = self._client(title, project, self._at(-540) - len(self.clients))  # forks alone share a start
            client.register()
            self.clients.append(client)
            ids = {role.task: f"a{self._random.getrandbits(64):016x}" for role in roles}
            self._add(self._lead(client, self._at(-540 - 20 * len(self.clients))))
            for role in roles:
                cache = [0]  # shared by the agent's work and its summaries
                self._add(self._work(client, ids[role.task], ids.get(role.parent, ""), role, cache))
                self._add(self._summarise(client, ids[role.task], role, cache))

    def add_a_plan(self) -> list[Limit]:
        """Returns the readings that a monitor would have seen before the start."""
        hour = self._start // HOUR * HOUR
        resets = {"five_hour": hour + 3 * HOUR, "seven_day": hour + 75 * HOUR}
        self.clients[0].limits = [
            {"kind": window, "percentUsed": percent, "resetsAt": iso(resets[window])}
            for window, percent in (("five_hour", 62), ("seven_day", 31))
        ]
        account = str(self._claude.resolve())
        readings = [
            Limit("five_hour", self._at(-60 * minutes), 62 - minutes * 3 // 4, resets["five_hour"], account)
            for minutes in range(1, 30)
        ]
        readings += [
            Limit("seven_day", self._at(-3600 * hours), 31 - hours // 3, resets["seven_day"], account)
            for hours in range(1, 92)
        ]
        return sorted(readings, key=lambda reading: reading.at)

    def add_a_loop(self) -> None:
        began = self._at(-120 * _LOOP_RUNS + 30)
        client = self._client("Watch the deploy", "infra", began)
        client.register()
        self.clients.append(client)
        self._add(self._loop(client, began))

    def advance(self, now: int) -> None:
        while self._due and self._due[0][0] <= now:
            _, number, script = heapq.heappop(self._due)
            if (following := next(script, None)) is not None:
                heapq.heappush(self._due, (following, number, script))
        for client in self.clients:
            client.act_as_plugin(now)

    def _at(self, seconds: int) -> int:
        return self._start + seconds * SECOND

    def _client(self, title: str, project: str, started: int) -> Client:
        return Client(self._claude, str(uuid.UUID(int=self._random.getrandbits(128))), project, title, started)

    def _add(self, script: Script) -> None:
        heapq.heappush(self._due, (next(script), len(self._due), script))

    def _lead(self, client: Client, at: int) -> Script:
        yield at
        memory = "- a note\n" * 200 + "\n> WARNING: MEMORY.md is 260 lines (limit: 200). Only part of it was loaded"
        files = [
            {"path": "/home/dev/shop/CLAUDE.md", "content": "A rule that is read with every request.\n" * 340},
            {"path": "/home/dev/.claude/memory/MEMORY.md", "content": memory},
        ]
        client.line("", at, attachment={"type": "instructions", "files": files})
        client.line("", at, attachment={"type": "prompt_snapshot", "systemPrompt": "x" * 9600, "tools": "x" * 45_000})
        client.line("", at, attachment={"type": "skill_listing", "content": "x" * 8400})
        context = 0
        while True:
            client.ask("", at)
            client.reply("", at + SECOND, Usage(OPUS, 6, 420, context, growth := 1500 if context else 24_000))
            context += growth
            yield (at := at + 130 * SECOND)

    def _loop(self, client: Client, at: int) -> Script:
        yield at
        client.schedule(at, "f04907e1", "*/2 * * * *", "Every 2 minutes")
        context = 0
        while client.jobs:
            client.fire(at, "f04907e1", at + 2 * MINUTE)
            client.reply("", at + SECOND, Usage(OPUS, 6, 380, context, growth := 900 if context else 60_000))
            context += growth
            yield (at := at + 2 * MINUTE)

    def _work(self, client: Client, agent: str, parent: str, role: Role, cache: list[int]) -> Script:
        yield (at := self._at(role.begins))
        client.launch(agent, role.task, parent, at)
        client.agents[agent]["label"] = role.label
        misses = [self._at(seconds) for seconds in role.misses]
        while client.agents[agent]["status"] == "running":
            client.ask(agent, at)
            yield (at := at + self._random.randrange(1200, 2600))
            if client.agents[agent]["status"] != "running":
                return
            context = cache[0] + 700 if cache[0] else role.context
            read = _SHARED_PREFIX if misses and at > misses[0] and misses.pop(0) else cache[0]
            ends, blocks = at >= self._at(role.ends), at + role.step * SECOND >= self._at(role.blocks)
            tool = "" if ends else "Bash" if blocks else self._random.choice(_TOOLS)
            usage = Usage(role.model, 5, self._random.randrange(150, 550), read, context - read)
            client.reply(agent, at, usage, tool, diagnosis="tools_changed" * (read < cache[0]))
            cache[0] = context
            if ends:
                client.end(agent, at, "completed")
            if blocks:
                return
            yield (at := at + role.step * SECOND - 1900)

    def _summarise(self, client: Client, agent: str, role: Role, cache: list[int]) -> Script:
        at, summarised = self._at(role.begins), 0
        while True:
            yield (at := at + _SUMMARY_TIMER)
            if client.agents[agent]["status"] != "running":
                return
            client.debug(at - 900, f"[AgentSummary] Timer fired for agent {agent}")
            if cache[0] == summarised:
                client.debug(at - 900, f"[AgentSummary] Skipping summary for {agent}: transcript unchanged")
                continue
            client.debug(at - 900, "[AgentSummary] Forking for summary, 40 messages in context")
            summarised = cache[0]
            missed = role.summary_misses is not None and abs(at - self._at(role.summary_misses)) < _SUMMARY_TIMER // 2
            usage = Usage(role.model, 6, 22, 0 if missed else summarised, summarised * missed)
            client.bill(agent, at, usage, "agent_summary")
            figures = f"input={usage.input} output={usage.output} cacheRead={usage.read} cacheCreate={usage.write}"
            client.debug(at, f"Forked agent [agent_summary] finished: 1 messages, totalUsage: {figures}")
            client.debug(at, f"[AgentSummary] Summary result for {agent}: {role.label}")
