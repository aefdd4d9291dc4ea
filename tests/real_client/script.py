"""The scripted model behind the Codex, OpenCode and Gemini CLI rigs, which each put it into their own API.

An agent of a scenario has a `name`, a `task` and a `context` in tokens. It launches its `agents`, runs `command` for
each of its `steps`, and is done. `misses` lists the turns that miss the cache, and `reply_s` makes the model slow.
"""

import asyncio
import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aiohttp import web
from model import GROWTH_PER_STEP, SHARED_PREFIX, Json, flatten
from stage import HOME, PORT

COMPACTED = SHARED_PREFIX + 2_000


class Script:
    def __init__(self, scenario: Path) -> None:
        self.agents = {a["name"]: a for a in flatten([{"name": "main", **json.loads(scenario.read_text())}])}
        self.turns: Counter[str] = Counter()
        self.cached: Counter[str] = Counter()
        self.compacted: set[str] = set()
        self.done: set[str] = set()

    def has_launched(self) -> bool:
        return all(self.turns[name] for name in self.agents)

    def next_move(self, name: str) -> tuple[list[Json], str]:
        """The agents to launch, or the command to run, or neither once there is nothing left to do."""
        agent, turn = self.agents[name], self.turns[name]
        children = agent.get("agents", [])
        if children and turn == 0:
            return children, ""
        return [], agent["command"] if turn - bool(children) < agent.get("steps", 0) else ""

    def _tokens(self, name: str, kind: str) -> Json:
        fresh, cached = 600 + secrets.randbelow(200), self.cached[name]
        if kind == "compaction":
            self.compacted.add(name)
            return {"input": cached + fresh, "cache_read": 0, "cache_write": 0, "output": 900}
        if kind != "work":
            return {"input": fresh, "cache_read": 0, "cache_write": 0, "output": 0 if kind == "warmup" else 22}
        context = cached + GROWTH_PER_STEP if cached else self.agents[name]["context"]
        miss = self.turns[name] in self.agents[name].get("misses", [])
        read = 0 if miss else cached
        if name in self.compacted:
            self.compacted.remove(name)
            context, read = COMPACTED, SHARED_PREFIX
        self.turns[name] += 1
        self.cached[name] = context
        output = 150 + secrets.randbelow(400)
        return {"input": 5, "cache_read": read, "cache_write": context - read, "output": output, "miss": miss}

    async def bill(self, name: str, kind: str, model: str, *, writes_cache: bool = True) -> Json:
        """Writes the request down as it arrives, and returns when its reply is due.

        `input` leaves out the cache, and `output` includes `reasoning`.
        """
        row = {"at": time.time(), "request_id": secrets.token_hex(12), "agent": name, "kind": kind, "model": model}
        row |= {"miss": False, **self._tokens(name, kind)}
        row["reasoning"] = row["output"] // 3
        if not writes_cache:
            row |= {"input": row["input"] + row["cache_write"], "cache_write": 0}
        with (HOME / "truth.jsonl").open("a") as truth:
            truth.write(json.dumps(row) + "\n")
        usual = 0.3 + secrets.randbelow(700) / 1000  # so that replies overtake each other
        await asyncio.sleep(self.agents[name].get("reply_s", usual) if kind == "work" else usual)
        return row


def event_stream(events: Iterable[Json]) -> web.Response:
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


def serve(route: web.RouteDef) -> None:
    """On loopback, from a thread of its own."""
    app, loop = web.Application(client_max_size=2**26), asyncio.new_event_loop()
    app.add_routes([route])
    runner = web.AppRunner(app, handler_cancellation=True)  # a stopped agent hangs up
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", PORT).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
